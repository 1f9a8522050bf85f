"""The log-odds of an ordinary model, as its own library computes them."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from fairkernel.arrays import Array
from fairkernel.rules.cutoff_classifier import CutoffClassifier, transformed


def last_class_log_odds(model: Any, X: Any) -> Array:
    """Toward the last of its sorted classes, for a logistic regression, a booster, or a Pipeline that ends in one."""
    if isinstance(model, Pipeline):
        *front, last = (step for _, step in model.steps)
        return last_class_log_odds(last, transformed(front, X))
    if isinstance(model, LogisticRegression):
        return CutoffClassifier(model, "linear", 0.0).scores(X)  # the same numbers, without the slow input checks
    raw = {"output_margin": True} if type(model).__module__.startswith("xgboost") else {"raw_score": True}
    return np.asarray(model.predict(X, **raw), float)
