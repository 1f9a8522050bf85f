"""The instance-weight LP for the user's own influence scores."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import row_count
from fairkernel.data.shards import InMemory
from fairkernel.influence.removal import Columns, RemovalProblem, infeasible
from fairkernel.lp.weights import removal_by_highs

_ROUNDING = 1e-6  # a limit that is missed by this share of the scores' size is met


def solve_weights(influence: Any, limits: Any) -> Array:
    """The weights `1 - x` of least total removal x in [0, 1] with `influence @ x <= limits`.

    Parameters
    ----------
    influence : array of shape (k, n)
        The change in each of k quantities when a row is removed.
    limits : array of shape (k,)
        The largest change allowed in each. A negative limit demands a fall.

    Returns
    -------
    array of shape (n,)
        Weights between 0 and 1.

    Raises
    ------
    InfeasibleError
        If no weights meet the limits.
    """
    row_count(influence, "influence")
    matrix = np.atleast_2d(np.asarray(influence, float))
    bounds = np.atleast_1d(np.asarray(limits, float))
    if matrix.ndim != 2 or not matrix.size or bounds.shape != matrix.shape[:1]:
        raise ValueError(
            f"influence must be (k, n) and limits (k,), neither empty; got {matrix.shape} and {bounds.shape}."
        )
    if np.isnan(bounds).any():
        raise ValueError("limits holds NaN.")
    columns = Columns(np.ascontiguousarray(matrix), np.ones(matrix.shape[1]))
    removed = RemovalProblem(InMemory(columns)).solve(bounds).only()
    removed = _mended(columns, bounds, removed)
    return np.subtract(1.0, removed, out=removed)


def _mended(columns: Columns, limits: Array, removed: Array) -> Array:
    """The solver's tolerance follows a row's mean score, so beside one vast score it can overlook a whole limit."""
    rows = np.flatnonzero(removed > 0)
    scores = columns.matrix.take(rows, axis=1)
    excess = np.einsum("kn,n->k", scores, removed[rows]) - limits
    if (excess <= _ROUNDING * np.einsum("kn,n->k", np.abs(scores), removed[rows])).all():
        return removed
    can_bind = np.isfinite(limits)
    matrix = columns.matrix[can_bind]
    units = np.abs(limits[can_bind]) + list(map(_usual_size, matrix))
    if (excess[can_bind] <= _ROUNDING * units).all():
        return removed
    result = removal_by_highs(matrix.T / units, columns.costs, np.ones(len(removed)), limits[can_bind] / units)
    if not result.feasible:
        raise infeasible(result)
    return np.clip(result.amounts, 0.0, 1.0)


def _usual_size(scores: Array) -> float:
    return float(np.quantile(np.abs(scores[scores != 0]), 0.5, method="lower")) if scores.any() else 1.0
