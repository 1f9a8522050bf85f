"""For the sweep: the nearest thing to each call that NumPy or scikit-learn offers. None of it checks its input."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier


def sums_by(codes: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
    counts = np.bincount(codes)
    return [np.bincount(codes, column) / np.maximum(counts, 1) for column in values]


def log_losses(y: np.ndarray, chances: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    return sums_by(groups, -np.log(np.where(y, chances, 1 - chances)))


def running_counts(marks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """One sort and one pass: the least that an AUC, a distance between distributions or a best cut-off needs."""
    return marks.take(scores.argsort()).cumsum()


def counts_by_cutoff(cells: np.ndarray, scores: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    return np.bincount(cells * (len(cutoffs) + 1) + cutoffs.searchsorted(scores))


def small_tree(X: np.ndarray, y: np.ndarray) -> DecisionTreeClassifier:
    return DecisionTreeClassifier(max_depth=3).fit(X, y)


def plain_fit(X: np.ndarray, y: np.ndarray) -> LogisticRegression:
    """L-BFGS is its quickest solver on these standardised columns."""
    return LogisticRegression().fit(X, y)


def influence(X: np.ndarray, y: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    chances = plain_fit(X, y).predict_proba(X)[:, 1]
    curved = X * np.sqrt(chances * (1 - chances))[:, None]
    return X @ np.linalg.solve(curved.T @ curved + np.eye(X.shape[1]), gradient) * (chances - y)
