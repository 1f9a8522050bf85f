"""Logistic regression: the design matrix, its objective, and Newton's method."""
