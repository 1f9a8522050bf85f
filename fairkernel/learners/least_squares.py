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
from fairkernel.linear.normal_equations import ROUNDING, WEAK, least_squares
from fairkernel.support.arguments import flag

# Its own solver drops directions a million times weaker than the strongest. Columns nearer than this lose nothing.
_HARMLESS_RATIO = 100.0
_PRODUCTS_PER_ENTRY = 1000  # of a sparse matrix: about what the model's own iterations cost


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


def _factors(matrix: Any, centred: bool) -> Array:
    """(d,): they bring the columns to a like spread, and those that vary only by rounding to 0."""
    columns = matrix.tocsc() if issparse(matrix) else matrix
    ends = columns.min(axis=0), columns.max(axis=0)
    lowest, highest = (np.ravel(end.toarray() if issparse(end) else end).astype(float) for end in ends)
    sizes = np.maximum(-lowest, highest)
    spreads = highest - lowest if centred else sizes
    varies = spreads > ROUNDING * sizes
    if spreads.max() <= _HARMLESS_RATIO * spreads.min(where=varies, initial=np.inf):
        return np.asarray(varies, float)
    return np.asarray(varies / np.where(varies, spreads, 1.0))


def _fit_rescaled(model: Any, matrix: Any, target: Array, weights: Array | None) -> None:
    """By the model's own solver on columns of like size, with the coefficients given back in the user's units."""
    counted = matrix if weights is None or weights.all() else matrix[np.flatnonzero(weights)]
    factors = _factors(counted, model.fit_intercept)
    model.fit(matrix @ diags_array(factors) if issparse(matrix) else matrix * factors, target, sample_weight=weights)
    model.coef_ = model.coef_ * factors


def _suits_normal_equations(model: Any, matrix: Any) -> bool:
    n_rows, n_columns = matrix.shape
    is_ordinary = model.positive is False and getattr(model, "tol", WEAK) == WEAK
    is_too_sparse = issparse(matrix) and n_rows * n_columns**2 > _PRODUCTS_PER_ENTRY * matrix.nnz
    return is_ordinary and n_rows > n_columns and not is_too_sparse


def fit_least_squares(model: Any, X: Any, target: Array, weights: Array | None) -> Any:
    """The normal equations are several times quicker than the model's own solver, which takes what they cannot."""
    matrix = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
    fit_intercept = flag("fit_intercept", model.fit_intercept)
    found = least_squares(matrix, target, weights, fit_intercept) if _suits_normal_equations(model, matrix) else None
    if found is None:
        _fit_rescaled(model, matrix, target, weights)
    else:
        model.coef_, model.intercept_, model.rank_, model.singular_ = found
    validate_data(model, X, skip_check_array=True)  # records the columns' names
    return model
