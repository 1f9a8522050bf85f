"""The instance-weight LP at any size, on columns that lie in shards.

It has a few rows and a column per training row, so its duals settle nearly every column. Samples estimate the
duals; then a small LP gets the columns near the boundary one by one and the rest as a few bundles. Bundles are split
until the duals agree with every column in them, which proves the optimum of the whole LP. Only the samples, the
columns near the boundary and the bundles' sums leave a shard.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dasum

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.shards import SHARD_NUMBER, Shards
from fairkernel.influence.small_removal import least_removal
from fairkernel.kernels.pricing import draw_columns, price_columns, split_bundles
from fairkernel.lp.highs import InfeasibleError
from fairkernel.lp.weights import Removal
from fairkernel.support.errors import checked
from fairkernel.support.threads import serial_blas

_MOST_ESTIMATES = 8  # the duals usually settle in two or three; the bundles mend whatever is left
_TIE = 1e-9  # a price this near 0 is on the boundary
_ALL_ZERO = 1e-290  # the scale for a smaller total could overflow
_LARGEST_LIMIT = 4  # per column. A scaled row sums to under 2 per column, so clipping there changes nothing
_PRICING_CHUNK = 1024  # prices worked on at a time, which fit in the first-level cache
_PROOF_MARGIN = 1e-7  # per column: HiGHS's feasibility tolerance, which a proof of infeasibility must exceed

# The small LP's columns grow as sqrt(k n), which balances the sample's error against its size.
_COLUMNS_PER_ROOT = 2  # with 1, more rounds of pricing are needed; past 2, the small LP itself costs more
_EXTRA_COLUMNS = 200
_EXTRA_COLUMNS_PER_ROW = 30
_MOST_COLUMNS = 20_000  # in one round, however many rows there are. It takes tens of millions to reach it
_FEW_ENTRIES = 6000  # an LP of so few is solved whole in less time than sampling takes
_SAMPLE_ROOM = 3  # a random sample never reaches this many times its expected size
_QUANTILE_RANK = 100  # a quantile at this rank of a subsample is right to a tenth
_GOLDEN_HASH = 2654435761  # Knuth's multiplicative hash


class Columns(NamedTuple):
    """One shard's part of the LP. It is read in place."""

    matrix: Array  # (k, n)
    costs: Array  # (n,)


class _Priced(NamedTuple):
    """One shard's columns under some duals."""

    prices: Array  # (n,): negative where the duals would remove the row
    activity: Array  # (k,): what those columns add up to, scaled


class _Sample(NamedTuple):
    columns: Array  # (m, k)
    costs: Array  # (m,)
    prices: Array  # (m,)


class _Bundles(NamedTuple):
    """One shard's columns in bundles."""

    numbers: Array  # (n,): each column's bundle
    sums: Array  # (n_bundles, k + 2): each one's summed column, cost and size


class RemovalProblem:
    """The x in [0, 1] of least `costs @ x` with `matrix @ x <= limits`, for one set of limits after another."""

    def __init__(self, columns: Shards[Columns]) -> None:
        self._columns = columns.keep()
        *totals, cost_total, n_gainful, n_columns = self._columns.total(_sizes)
        self._k = len(totals)
        self._n = int(n_columns)
        self._scales = np.array([_scale(total, self._n) for total in totals])
        self._cost_scale = _scale(cost_total, self._n)
        self._removal_can_gain = n_gainful > 0
        balanced = (
            int(_COLUMNS_PER_ROOT * np.sqrt(self._k * self._n)) + _EXTRA_COLUMNS + _EXTRA_COLUMNS_PER_ROW * self._k
        )
        self._n_chosen = min(balanced, _MOST_COLUMNS)
        self._guess = Removal(True, np.empty(0), np.zeros(self._k))

    def solve(self, limits: Array) -> Shards[Array]:
        """Raises InfeasibleError."""
        if (limits >= 0).all() and not self._removal_can_gain:
            return self._columns.map(_nothing_removed)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.where(self._scales > 0, limits * self._scales, np.sign(limits))
        scaled = np.clip(scaled, -_LARGEST_LIMIT * self._n, _LARGEST_LIMIT * self._n)
        with serial_blas():
            if self._is_small:
                result, removed = self._solve_whole(scaled)
            else:
                result, removed = self._solve_by_bundles(scaled, self._estimate_duals(scaled))
        if not result.feasible:
            raise infeasible(result)
        self._guess = result  # the next limits are usually near these
        return removed

    @property
    def _is_small(self) -> bool:
        return self._n <= max(_SAMPLE_ROOM * self._n_chosen, _FEW_ENTRIES / self._k)

    def _solve_whole(self, limits: Array) -> tuple[Removal, Shards[Array]]:
        by_shard = self._columns.by_number()
        matrix, costs = (np.concatenate(parts, axis=-1) for parts in zip(*by_shard.values(), strict=True))
        result = least_removal(matrix.T * self._scales, costs * self._cost_scale, np.ones(self._n), limits)
        shares = _by_shard(result.amounts, {number: len(own.costs) for number, own in by_shard.items()})
        return result, self._columns.map(_own_shares, SHARD_NUMBER, shares)

    def _price(self, guess: Removal) -> Shards[_Priced]:
        return self._columns.map(_priced, self._cost_scale * guess.feasible, guess.duals, self._scales).keep()

    def _reach(self, priced: Shards[_Priced], seed: int | None = None) -> float:
        """The distance from the boundary within which `_n_chosen` columns lie; with a seed, each times a draw."""
        stride = max(self._n_chosen // _QUANTILE_RANK, 1)
        rank = self._n_chosen // stride
        nearest = np.sort(np.concatenate(priced.map(_nearest_distances, stride, rank + 1, seed).collect()))
        return float(nearest[min(rank, len(nearest) - 1)])

    def _estimate_duals(self, limits: Array) -> Shards[_Priced]:
        """Solve on a sample that favours the boundary, correct for what it leaves out, and repeat until settled."""
        guess = self._guess
        priced = self._price(guess)
        activity = priced.total(_activity)
        for seed in range(_MOST_ESTIMATES):
            reach = self._reach(priced, seed)
            samples = priced.map(_sample, self._columns, reach, _SAMPLE_ROOM * self._n_chosen).collect()
            columns, costs, before = map(np.concatenate, zip(*samples, strict=True))
            columns *= self._scales
            costs *= self._cost_scale
            sizes = np.clip(np.maximum(np.abs(before), _TIE) / reach, 1.0, self._n)  # the columns that each stands for
            guess = least_removal(columns, costs, sizes, limits - activity + (sizes * (before < 0)) @ columns)
            priced = self._price(guess)
            activity = priced.total(_activity)
            if not guess.feasible and guess.duals @ (activity - limits) > _PROOF_MARGIN * self._n:
                raise infeasible(guess)
            after = costs * guess.feasible + columns @ guess.duals
            changed_side = (np.sign(before) * after < 0) & (np.abs(before) > _TIE)
            if sizes @ changed_side < self._n_chosen / 2:
                break
        return priced

    def _solve_by_bundles(self, limits: Array, priced: Shards[_Priced]) -> tuple[Removal, Shards[Array]]:
        bundles = None
        n_bundles = 0
        while True:
            bundles = priced.map(_split, self._columns, self._reach(priced), bundles).keep()
            by_shard = bundles.map(_sums).by_number()
            sums = np.concatenate(list(by_shard.values()))
            sizes = sums[:, -1]
            means = sums / sizes[:, None]
            columns = means[:, : self._k] * self._scales
            result = least_removal(columns, means[:, self._k] * self._cost_scale, sizes, limits)
            shares = _by_shard(result.amounts / sizes, {number: len(own) for number, own in by_shard.items()})
            removed = bundles.map(_removed, SHARD_NUMBER, shares).keep()
            if len(sums) in (n_bundles, self._n):  # nothing is left to split: what disagrees is the solver's rounding
                return result, removed
            n_bundles = len(sums)
            priced = self._price(result)
            if not priced.total(_n_disagreeing, removed):
                return result, removed


def _by_shard(shares: Array, lengths: dict[int, int]) -> dict[int, Array]:
    ends = np.cumsum(list(lengths.values()))
    return dict(zip(lengths, np.split(np.clip(shares, 0.0, 1.0), ends[:-1]), strict=True))


def infeasible(proof: Removal) -> InfeasibleError:
    rows = np.flatnonzero(proof.duals > _TIE).tolist()
    return InfeasibleError(f"No weights between 0 and 1 meet the limits of influence rows {rows}.")


def _scale(total: float, n_columns: int) -> float:
    """The power of two that brings the mean size near 1, or 0 if all are zero."""
    if not np.isfinite(total):
        raise ValueError("influence holds NaN or infinity.")
    return float(2.0 ** -np.rint(np.log2(total / n_columns))) if total > _ALL_ZERO else 0.0


# The rest is the work within one shard.


def _sizes(columns: Columns) -> Array:
    """(k + 3,): the summed size of each row and of the costs; the number of negative costs; that of columns."""
    matrix, costs = columns
    with serial_blas():
        return np.array([*map(dasum, matrix), dasum(costs), np.count_nonzero(costs < 0), len(costs)])


def _nothing_removed(columns: Columns) -> Array:
    return np.zeros(len(columns.costs))


def _own_shares(columns: Columns, shard_number: int, shares: dict[int, Array]) -> Array:
    return shares[shard_number]


def _priced(columns: Columns, cost_factor: float, duals: Array, scales: Array) -> _Priced:
    matrix, costs = map(frozen, columns)
    priced = _Priced(np.empty(len(costs)), np.zeros(len(matrix)))
    checked(-price_columns(matrix, costs, cost_factor, duals, scales, np.empty(_PRICING_CHUNK), *priced))
    return priced


def _activity(priced: _Priced) -> Array:
    return priced.activity


def _nearest_distances(priced: _Priced, stride: int, count: int, seed: int | None) -> Array:
    """The `count` least distances from the boundary, among one column in every `stride`."""
    steps = np.arange(-(-len(priced.prices) // stride))
    jitter = ((steps * _GOLDEN_HASH) >> 16) % stride  # in case the columns' order is periodic
    distances = np.abs(priced.prices.take(steps * stride + jitter, mode="clip"))
    if seed is not None:
        distances = np.maximum(distances, _TIE) * np.random.default_rng(seed).random(len(distances))
    return np.partition(distances, min(count, len(distances)) - 1)[:count]


def _sample(priced: _Priced, columns: Columns, reach: float, most: int) -> _Sample:
    drawn = np.empty(most, np.int64)
    drawn = drawn[: draw_columns(priced.prices, reach, _TIE, drawn)]
    return _Sample(columns.matrix[:, drawn].T, columns.costs[drawn], priced.prices[drawn])


def _split(priced: _Priced, columns: Columns, near: float, earlier: _Bundles | None) -> _Bundles:
    """Split the earlier bundles by the sign of the prices. A column within `near` of the boundary goes alone."""
    prices = priced.prices
    numbers = np.zeros(len(prices), np.int32) if earlier is None else earlier.numbers.copy()
    children = np.full((1 if earlier is None else len(earlier.sums), 2), -1)
    n_near = np.count_nonzero((prices < near) & (prices > -near))
    sums = np.zeros((children.size + n_near, len(columns.matrix) + 2))
    matrix, costs = map(frozen, columns)
    n_bundles = checked(split_bundles(matrix, costs, prices, near, numbers, children, sums))
    return _Bundles(numbers, sums[:n_bundles])


def _sums(bundles: _Bundles) -> Array:
    return bundles.sums


def _removed(bundles: _Bundles, shard_number: int, shares: dict[int, Array]) -> Array:
    return shares[shard_number].take(bundles.numbers)


def _n_disagreeing(priced: _Priced, removed: Array) -> int:
    should_go = (priced.prices < -_TIE) & (removed < 1)
    should_stay = (priced.prices > _TIE) & (removed > 0)
    return int(np.count_nonzero(should_go | should_stay))
