"""Measuring bias: tables of sums, the metrics on them, and reports."""
