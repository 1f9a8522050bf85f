"""How many parameters a learner can spend on its rows. It is infinite wherever that is not known."""

import math
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from fairkernel.learners.copies import estimators_within

# Per column, with the intercept as one more.
_PER_COLUMN = {
    "LogisticRegression": 1,
    "LinearRegression": 1,
    "Ridge": 1,
    "RidgeClassifier": 1,
    "Lasso": 1,
    "ElasticNet": 1,
    "LinearSVC": 1,
    "LinearSVR": 1,
    "SGDClassifier": 1,
    "SGDRegressor": 1,
    "LinearDiscriminantAnalysis": 2,
    "GaussianNB": 4,
}


def n_parameters(estimator: Any, n_columns: float, n_classes: int = 2) -> float:
    """Only scikit-learn's own classes are known: a subclass may do anything.

    Even a shallow tree is not among them, since each of its splits is the best of thousands tried.
    """
    kind = type(estimator)
    if not kind.__module__.startswith("sklearn.") or kind.__name__ not in _PER_COLUMN:
        return math.inf
    return _PER_COLUMN[kind.__name__] * (n_columns + 1) * max(n_classes - 1, 1)


def ignores_targets(transformer: Any) -> bool:
    """Whether a Pipeline's step is known to learn nothing from y, as scalers and one-hot encoders do."""
    if transformer is None or isinstance(transformer, str):
        return True
    return all(map(_is_unsupervised, estimators_within(transformer)))


def _is_unsupervised(part: Any) -> bool:
    module = type(part).__module__
    if not (module.startswith("sklearn.") and isinstance(part, BaseEstimator)):
        return False
    selects_by_target = module.startswith("sklearn.feature_selection") and type(part).__name__ != "VarianceThreshold"
    return not (selects_by_target or get_tags(part).target_tags.required)
