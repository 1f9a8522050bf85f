"""Regression with equal mean predictions: fits on shifted targets, and their best average."""
