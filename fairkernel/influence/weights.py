"""The instance-weight LP at any size.

It has a few rows and a column per training row, so its duals settle nearly every column. HiGHS gets the columns
near the boundary one by one and the rest as a few bundles. Bundles are split until the duals agree with every
column in them, which proves the optimum of the whole LP.
"""

from typing import Any

import numpy as np
from scipy.linalg.blas import dasum

from fairkernel.core.columns import frozen, row_count
from fairkernel.core.errors import checked
from fairkernel.core.threads import serial_blas
from fairkernel.kernels._compile import Array
from fairkernel.kernels.pricing import price_columns, split_bundles
from fairkernel.lp.highs import InfeasibleError
from fairkernel.lp.weights import Removal, least_removal

_THINNING = 16  # the duals start from a sample this many times smaller
_ROUNDING = 1e-9


def _scale(values: Array) -> float:
    """The power of two that brings the mean size near 1, or 0 if all are zero."""
    total = dasum(values)
    if not np.isfinite(total):
        raise ValueError("influence holds NaN or infinity.")
    return float(2.0 ** -np.rint(np.log2(total / len(values)))) if total > 1e-290 else 0.0


def _solve(matrix: Array, costs: Array, cost_scale: float, scales: Array, limits: Array) -> Removal:
    k, n = matrix.shape
    if n <= 400 + 40 * k:
        return least_removal(matrix.T * scales, costs * cost_scale, np.ones(n), limits)
    steps = np.arange(n // _THINNING)
    sample = (
        steps * _THINNING + ((steps * 2654435761) >> 16) % _THINNING
    )  # uneven, in case the order is periodic
    result = _solve(
        frozen(matrix[:, sample]), frozen(costs[sample]), cost_scale, scales, limits * len(sample) / n
    )
    prices, bundles, n_bundles = np.empty(n), np.zeros(n, np.int32), 1
    rank = min(int(2 * np.sqrt(k * n)), n // 2) // _THINNING
    removed = None
    while True:
        checked(-price_columns(matrix, costs, cost_scale * result.feasible, result.duals, scales, prices))
        if (
            removed is not None
            and not ((prices < -_ROUNDING) & (removed < 1) | (prices > _ROUNDING) & (removed > 0)).any()
        ):
            break
        near = np.partition(np.abs(prices[sample]), rank)[rank]
        n_near = np.count_nonzero((prices < near) & (prices > -near))
        sums = np.zeros((2 * n_bundles + n_near, k + 2))
        n_before = n_bundles
        n_bundles = checked(
            split_bundles(matrix, costs, prices, near, bundles, np.full((n_bundles, 2), -1), sums)
        )
        if removed is not None and n_bundles == n_before:  # what still disagrees is HiGHS's own rounding
            break
        sizes = sums[:n_bundles, -1]
        means = sums[:n_bundles] / sizes[:, None]
        result = least_removal(means[:, :k] * scales, means[:, k] * cost_scale, sizes, limits)
        removed = (result.amounts / sizes).take(bundles)
    return Removal(result.feasible, removed, result.duals)


def cheapest_removal(matrix: Array, costs: Array, limits: Array) -> Array:
    """The x in [0, 1] of least `costs @ x` with `matrix @ x <= limits`. Raises InfeasibleError."""
    with serial_blas():
        scales, cost_scale = np.array([_scale(row) for row in matrix]), _scale(costs)
    n = matrix.shape[1]
    # A scaled row sums to under 2 n in size, so clipping its limit there changes nothing.
    scaled_limits = np.clip(
        np.where(scales > 0, scales, np.inf) * np.where(limits == 0, 1.0, limits), -4 * n, 4 * n
    ) * (limits != 0)
    if (limits >= 0).all() and costs.min() >= 0:
        return np.zeros(n)
    result = _solve(frozen(matrix), frozen(costs), cost_scale, scales, scaled_limits)
    if not result.feasible:
        rows = np.flatnonzero(result.duals > 1e-9).tolist()
        raise InfeasibleError(f"No weights between 0 and 1 meet the limits of influence rows {rows}.")
    return np.clip(result.amounts, 0.0, 1.0, out=result.amounts)


def solve_weights(influence: Any, limits: Any) -> Array:
    """The weights `1 - x` of least total removal x in [0, 1] with `influence @ x <= limits`.

    `influence` is (k, n): the change in each of k quantities when a row is removed. `limits` is (k,).
    Raises `InfeasibleError` if no weights meet them.
    """
    row_count(influence, "influence")
    matrix, bounds = np.atleast_2d(np.asarray(influence, float)), np.atleast_1d(np.asarray(limits, float))
    if matrix.ndim != 2 or not matrix.size or bounds.shape != matrix.shape[:1]:
        raise ValueError(
            f"influence must be (k, n) and limits (k,), neither empty; got {matrix.shape} and {bounds.shape}."
        )
    if np.isnan(bounds).any():
        raise ValueError("limits holds NaN.")
    removed = cheapest_removal(np.ascontiguousarray(matrix), np.ones(matrix.shape[1]), bounds)
    return np.subtract(1.0, removed, out=removed)
