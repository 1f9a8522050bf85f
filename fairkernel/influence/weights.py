"""The instance-weight LP at any size.

It has a few rows and a column per training row, so its duals settle nearly every column. Samples estimate the
duals; then HiGHS gets the columns near the boundary one by one and the rest as a few bundles. Bundles are split
until the duals agree with every column in them, which proves the optimum of the whole LP.
"""

from typing import Any

import numpy as np
from scipy.linalg.blas import dasum

from fairkernel.arrays import Array
from fairkernel.core.columns import frozen, row_count
from fairkernel.core.errors import checked
from fairkernel.core.threads import serial_blas
from fairkernel.kernels.pricing import draw_columns, price_columns, split_bundles
from fairkernel.lp.highs import InfeasibleError
from fairkernel.lp.weights import Removal, least_removal

_MOST_ESTIMATES = 8
_TIE = 1e-9  # a price this near 0 is on the boundary


def _scale(values: Array) -> float:
    """The power of two that brings the mean size near 1, or 0 if all are zero."""
    total = dasum(values)
    if not np.isfinite(total):
        raise ValueError("influence holds NaN or infinity.")
    return float(2.0 ** -np.rint(np.log2(total / len(values)))) if total > 1e-290 else 0.0


class _Problem:
    """The LP with its rows and costs scaled. The matrix itself is read in place."""

    def __init__(self, matrix: Array, costs: Array, limits: Array) -> None:
        self.matrix, self.costs, (self.k, self.n) = frozen(matrix), frozen(costs), matrix.shape
        self.scales, self.cost_scale = np.array([_scale(row) for row in self.matrix]), _scale(self.costs)
        # A scaled row sums to under 2 n in size, so clipping its limit there changes nothing.
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.where(self.scales > 0, limits * self.scales, np.sign(limits))
        self.limits = np.clip(scaled, -4 * self.n, 4 * self.n)
        self.prices = np.empty(self.n)

    def price(self, guess: Removal) -> Array:
        """Update `prices`, and return what the columns that they would remove add up to."""
        activity, cost_factor = np.zeros(self.k), self.cost_scale * guess.feasible
        checked(
            -price_columns(
                self.matrix, self.costs, cost_factor, guess.duals, self.scales, np.empty(1024), self.prices, activity
            )
        )
        return activity

    def _glimpse(self, n_wanted: int) -> tuple[Array, int]:
        """Some of the prices, at uneven steps in case their order is periodic, and `n_wanted` scaled to match."""
        stride = max(n_wanted // 100, 1)
        steps = np.arange(self.n // stride)
        return np.abs(self.prices[steps * stride + ((steps * 2654435761) >> 16) % stride]), min(
            n_wanted // stride, len(steps) - 1
        )

    def estimate_duals(self, n_columns: int) -> Removal:
        """Solve on a sample that favours the boundary, correct for what it leaves out, and repeat until settled."""
        guess, rng = Removal(True, np.empty(0), np.zeros(self.k)), np.random.default_rng(0)
        activity = self.price(guess)
        for _ in range(_MOST_ESTIMATES):
            distances, rank = self._glimpse(n_columns)
            reach = np.partition(np.maximum(distances, _TIE) * rng.random(len(distances)), rank)[rank]
            drawn = np.empty(3 * n_columns, np.int64)
            drawn = drawn[: draw_columns(self.prices, reach, _TIE, drawn)]
            before, columns = self.prices[drawn], self.matrix[:, drawn].T * self.scales
            sizes = np.clip(np.maximum(np.abs(before), _TIE) / reach, 1.0, self.n)
            limits = self.limits - activity + (sizes * (before < 0)) @ columns
            guess = least_removal(columns, self.costs[drawn] * self.cost_scale, sizes, limits, guess)
            activity = self.price(guess)
            if not guess.feasible and guess.duals @ (activity - self.limits) > 1e-7 * self.n:
                raise _infeasible(guess)
            if sizes @ ((before * self.prices[drawn] < 0) & (np.abs(before) > _TIE)) < n_columns / 2:
                break
        return guess

    def solve(self) -> Removal:
        k, n = self.k, self.n
        n_columns = int(np.sqrt(k * n)) + 200 + 30 * k
        if n <= 3 * n_columns:
            return least_removal(self.matrix.T * self.scales, self.costs * self.cost_scale, np.ones(n), self.limits)
        result, prices = self.estimate_duals(n_columns), self.prices
        bundles, n_bundles = np.zeros(n, np.int32), 0
        while True:
            distances, rank = self._glimpse(n_columns)
            near = np.partition(distances, rank)[rank]
            n_before, children = n_bundles, np.full((n_bundles + 1, 2), -1)
            sums = np.zeros((children.size + np.count_nonzero((prices < near) & (prices > -near)), k + 2))
            n_bundles = checked(split_bundles(self.matrix, self.costs, prices, near, bundles, children, sums))
            if n_bundles == n_before:  # what still disagrees is HiGHS's own rounding
                return result
            sizes = sums[:n_bundles, -1]
            means = sums[:n_bundles] / sizes[:, None]
            result = least_removal(
                means[:, :k] * self.scales, means[:, k] * self.cost_scale, sizes, self.limits, result
            )
            result = result._replace(amounts=(removed := (result.amounts / sizes).take(bundles)))
            self.price(result)
            if not ((prices < -_TIE) & (removed < 1) | (prices > _TIE) & (removed > 0)).any():
                return result


def _infeasible(proof: Removal) -> InfeasibleError:
    rows = np.flatnonzero(proof.duals > 1e-9).tolist()
    return InfeasibleError(f"No weights between 0 and 1 meet the limits of influence rows {rows}.")


def cheapest_removal(matrix: Array, costs: Array, limits: Array) -> Array:
    """The x in [0, 1] of least `costs @ x` with `matrix @ x <= limits`. Raises InfeasibleError."""
    with serial_blas():
        problem = _Problem(matrix, costs, limits)
        if (limits >= 0).all() and costs.min() >= 0:
            return np.zeros(problem.n)
        result = problem.solve()
    if not result.feasible:
        raise _infeasible(result)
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
