"""scikit-learn's linear regressors: at their optimum whatever the columns' units, and added up as one."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import diags_array, issparse
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeCV
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from fairkernel.arrays import Array
from fairkernel.linear.normal_equations import WEAKEST_DIRECTION, least_squares
from fairkernel.support.arguments import flag

# The solvers drop directions a million times weaker than the strongest. Columns nearer than this lose nothing.
_HARMLESS_RATIO = 100.0
_SAMPLE_ROWS = 1024


def is_least_squares(estimator: Any) -> bool:
    return type(estimator) is LinearRegression


def is_linear(estimator: Any) -> bool:
    """Whether any weighted sum of its fits is a model of its own kind."""
    keeps_signs = getattr(estimator, "positive", False)
    return type(estimator) in (LinearRegression, Ridge, RidgeCV, Lasso, ElasticNet) and not keeps_signs


def summed(models: Sequence[Any], weights: Array, constant: float) -> Any:
    """One linear model that predicts the weighted sum of these, plus the constant."""
    total = copy.copy(models[0])
    total.coef_ = weights @ np.array([model.coef_ for model in models], float)
    total.intercept_ = float(weights @ np.ravel([model.intercept_ for model in models]) + constant)
    return total


def _spreads(matrix: Any, centred: bool) -> Array:
    if issparse(matrix):
        return np.asarray(abs(matrix).max(axis=0).toarray(), float).ravel()
    return np.asarray(np.ptp(matrix, axis=0) if centred else np.abs(matrix).max(axis=0), float)


def _fit(model: Any, matrix: Any, target: Array, weights: Array | None) -> None:
    """The normal equations are several times quicker than the model's own solver, where they give its answer."""
    n_rows, n_columns = matrix.shape
    is_ordinary = model.positive is False and getattr(model, "tol", WEAKEST_DIRECTION) == WEAKEST_DIRECTION
    if issparse(matrix) or n_rows <= n_columns or not is_ordinary:
        model.fit(matrix, target, sample_weight=weights)
        return
    fit_intercept = flag("fit_intercept", model.fit_intercept)
    model.coef_, model.intercept_, model.rank_, model.singular_ = least_squares(matrix, target, weights, fit_intercept)


def fit_least_squares(model: Any, X: Any, target: Array, weights: Array | None) -> Any:
    """Fit on columns of like size, and give the coefficients back in the user's units."""
    matrix = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
    sampled = _spreads(matrix[:: matrix.shape[0] // _SAMPLE_ROWS + 1], model.fit_intercept)
    if sampled.max() <= _HARMLESS_RATIO * sampled.min():
        _fit(model, matrix, target, weights)
    else:
        spreads = _spreads(matrix, model.fit_intercept)
        factors = 1 / np.where(spreads > 0, spreads, 1.0)
        scaled = matrix @ diags_array(factors) if issparse(matrix) else matrix * factors
        _fit(model, scaled, target, weights)
        model.coef_ = model.coef_ * factors
    validate_data(model, X, skip_check_array=True)  # records the columns' names
    return model
