"""The instance-weight LP for the user's own influence scores."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import row_count
from fairkernel.data.shards import InMemory
from fairkernel.influence.removal import Columns, RemovalProblem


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
    return np.subtract(1.0, removed, out=removed)
