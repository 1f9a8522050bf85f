"""scikit-learn's LogisticRegression on our own solver."""

import copy
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from fairkernel.arrays import Array
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.fitted_columns import record_columns
from fairkernel.linear.newton import LogisticSettings
from fairkernel.support.arguments import number
from fairkernel.support.versions import inverse_strength


def logistic_settings(estimator: Any) -> LogisticSettings | None:
    """Its settings, if the compiled solver reaches the same optimum as this estimator would."""
    if type(estimator) is not LogisticRegression:
        return None
    is_l2 = getattr(estimator, "penalty", "l2") in ("l2", "deprecated") and not estimator.l1_ratio
    penalises_intercept = estimator.solver == "liblinear"
    if not is_l2 or penalises_intercept:
        return None
    C = inverse_strength(estimator)
    if C is None or np.inf == C:
        return None
    return LogisticSettings(number("C", C, 0, ends="()"), bool(estimator.fit_intercept))


def fitted_logistic(template: Any, coef: Array, columns: FeatureColumns, classes: Array) -> Any:
    """`coef` holds the weights and then the intercept, for the log-odds of the last class, or in a row per class."""
    table = np.atleast_2d(coef)
    model = copy.copy(template)
    record_columns(model, columns)
    model.coef_ = table[:, :-1]
    model.intercept_ = table[:, -1]
    model.classes_ = classes
    model.n_features_in_ = table.shape[1] - 1
    model.n_iter_ = np.ones(1, np.int32)
    return model
