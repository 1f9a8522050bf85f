"""The instance-weight LP at any size.

It has a few rows and a column per training row, so its duals settle nearly every column. Samples estimate the
duals; then HiGHS gets the columns near the boundary one by one and the rest as a few bundles. Bundles are split
until the duals agree with every column in them, which proves the optimum of the whole LP.
"""

from typing import Any

import numpy as np
from scipy.linalg.blas import dasum

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen, row_count
from fairkernel.kernels.pricing import draw_columns, price_columns, split_bundles
from fairkernel.lp.highs import InfeasibleError
from fairkernel.lp.weights import Removal, least_removal
from fairkernel.support.errors import checked
from fairkernel.support.threads import serial_blas

_MOST_ESTIMATES = 8  # the duals usually settle in two or three; the bundles mend whatever is left
_TIE = 1e-9  # a price this near 0 is on the boundary
_ALL_ZERO = 1e-290  # the scale for a smaller total could overflow
_LARGEST_LIMIT = 4  # per column. A scaled row sums to under 2 per column, so clipping there changes nothing
_PRICING_CHUNK = 1024  # prices worked on at a time, which fit in the first-level cache
_PROOF_MARGIN = 1e-7  # per column: HiGHS's feasibility tolerance, which a proof of infeasibility must exceed

# HiGHS gets sqrt(k n) columns, which balances the sample's error against its size, and these for small problems.
_EXTRA_COLUMNS = 200
_EXTRA_COLUMNS_PER_ROW = 30
_SAMPLE_ROOM = 3  # a random sample never reaches this many times its expected size
_QUANTILE_RANK = 100  # a quantile at this rank of a subsample is right to a tenth
_GOLDEN_HASH = 2654435761  # Knuth's multiplicative hash


def _scale(values: Array) -> float:
    """The power of two that brings the mean size near 1, or 0 if all are zero."""
    total = dasum(values)
    if not np.isfinite(total):
        raise ValueError("influence holds NaN or infinity.")
    return float(2.0 ** -np.rint(np.log2(total / len(values)))) if total > _ALL_ZERO else 0.0


class _Problem:
    """The LP with its rows and costs scaled. The matrix itself is read in place."""

    def __init__(self, matrix: Array, costs: Array, limits: Array) -> None:
        self.matrix = frozen(matrix)
        self.costs = frozen(costs)
        self.k, self.n = matrix.shape
        self.scales = np.array([_scale(row) for row in self.matrix])
        self.cost_scale = _scale(self.costs)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.where(self.scales > 0, limits * self.scales, np.sign(limits))
        self.limits = np.clip(scaled, -_LARGEST_LIMIT * self.n, _LARGEST_LIMIT * self.n)
        self.prices = np.empty(self.n)

    def solve(self) -> Removal:
        n_columns = int(np.sqrt(self.k * self.n)) + _EXTRA_COLUMNS + _EXTRA_COLUMNS_PER_ROW * self.k
        if self.n <= _SAMPLE_ROOM * n_columns:
            columns = self.matrix.T * self.scales
            return least_removal(columns, self.costs * self.cost_scale, np.ones(self.n), self.limits)
        return self._solve_by_bundles(self._estimate_duals(n_columns), n_columns)

    def _price(self, guess: Removal) -> Array:
        """Update `prices`, and return what the columns that they would remove add up to."""
        activity = np.zeros(self.k)
        cost_factor = self.cost_scale * guess.feasible
        scratch = np.empty(_PRICING_CHUNK)
        status = price_columns(
            self.matrix, self.costs, cost_factor, guess.duals, self.scales, scratch, self.prices, activity
        )
        checked(-status)
        return activity

    def _subsample_distances(self, rank: int) -> tuple[Array, int]:
        """Some columns' distances from the boundary, and the rank among them that matches `rank` among all."""
        stride = max(rank // _QUANTILE_RANK, 1)
        steps = np.arange(self.n // stride)
        jitter = ((steps * _GOLDEN_HASH) >> 16) % stride  # in case the columns' order is periodic
        return np.abs(self.prices[steps * stride + jitter]), min(rank // stride, len(steps) - 1)

    def _estimate_duals(self, n_columns: int) -> Removal:
        """Solve on a sample that favours the boundary, correct for what it leaves out, and repeat until settled."""
        guess = Removal(True, np.empty(0), np.zeros(self.k))
        rng = np.random.default_rng(0)
        activity = self._price(guess)
        for _ in range(_MOST_ESTIMATES):
            drawn, sizes = self._draw_sample(n_columns, rng)
            before = self.prices[drawn]
            columns = self.matrix[:, drawn].T * self.scales
            limits = self.limits - activity + (sizes * (before < 0)) @ columns
            guess = least_removal(columns, self.costs[drawn] * self.cost_scale, sizes, limits, guess)
            activity = self._price(guess)
            if not guess.feasible and guess.duals @ (activity - self.limits) > _PROOF_MARGIN * self.n:
                raise _infeasible(guess)
            changed_side = (before * self.prices[drawn] < 0) & (np.abs(before) > _TIE)
            if sizes @ changed_side < n_columns / 2:
                break
        return guess

    def _draw_sample(self, n_columns: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """About `n_columns` column numbers, and how many columns each stands for."""
        distances, rank = self._subsample_distances(n_columns)
        reach = np.partition(np.maximum(distances, _TIE) * rng.random(len(distances)), rank)[rank]
        drawn = np.empty(_SAMPLE_ROOM * n_columns, np.int64)
        drawn = drawn[: draw_columns(self.prices, reach, _TIE, drawn)]
        return drawn, np.clip(np.maximum(np.abs(self.prices[drawn]), _TIE) / reach, 1.0, self.n)

    def _solve_by_bundles(self, result: Removal, n_columns: int) -> Removal:
        bundles = np.zeros(self.n, np.int32)
        n_bundles = 0
        while True:
            sums = self._split_bundles(bundles, n_bundles, n_columns)
            if len(sums) == n_bundles:  # what still disagrees is HiGHS's own rounding
                return result
            n_bundles = len(sums)
            sizes = sums[:, -1]
            means = sums / sizes[:, None]
            columns = means[:, : self.k] * self.scales
            result = least_removal(columns, means[:, self.k] * self.cost_scale, sizes, self.limits, result)
            result = result._replace(amounts=(result.amounts / sizes).take(bundles))
            self._price(result)
            if self._prices_agree_with(result.amounts):
                return result

    def _split_bundles(self, bundles: Array, n_bundles: int, n_columns: int) -> Array:
        """Renumber `bundles` by the prices. (n_bundles, k + 2): each one's summed column, cost and size."""
        distances, rank = self._subsample_distances(n_columns)
        near = np.partition(distances, rank)[rank]
        n_near = np.count_nonzero((self.prices < near) & (self.prices > -near))
        children = np.full((n_bundles + 1, 2), -1)
        sums = np.zeros((children.size + n_near, self.k + 2))
        return sums[: checked(split_bundles(self.matrix, self.costs, self.prices, near, bundles, children, sums))]

    def _prices_agree_with(self, removed: Array) -> bool:
        should_go = (self.prices < -_TIE) & (removed < 1)
        should_stay = (self.prices > _TIE) & (removed > 0)
        return not (should_go | should_stay).any()


def _infeasible(proof: Removal) -> InfeasibleError:
    rows = np.flatnonzero(proof.duals > _TIE).tolist()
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
    removed = cheapest_removal(np.ascontiguousarray(matrix), np.ones(matrix.shape[1]), bounds)
    return np.subtract(1.0, removed, out=removed)
