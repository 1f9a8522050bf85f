"""Kolmogorov-Smirnov distances between the groups' distributions of scores, and intervals for the largest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import exact
from fairkernel.assessment.scores import ScoredRows
from fairkernel.data.columns import frozen
from fairkernel.fairness.criteria import divide
from fairkernel.kernels import continuous
from fairkernel.kernels.continuous import BEHIND_ALL, BEHIND_LEADER, LEADER, VARIANCE
from fairkernel.support.errors import checked

SCORE_DISTRIBUTION = "score_distribution"

_LARGEST_VARIANCE = 0.25  # of one unweighted row's being below a cut-off
_SIZE_STEP = 4  # groups within this factor in size have margins within a factor of 2, and are searched together


def refuse_distribution(name: object) -> None:
    """For the calls that need a value per group."""
    if isinstance(name, str) and name == SCORE_DISTRIBUTION:
        raise ValueError(
            f"{SCORE_DISTRIBUTION} is a distance between groups, so a group has no value of its own and there is no "
            "ratio. Use gap, interval or extremes."
        )


class SortedRows(NamedTuple):
    scores: Array
    slots: Array
    weights: Array | None

    @classmethod
    def of(cls, rows: ScoredRows) -> "SortedRows":
        slots = rows.cells.slots.astype(np.int32, copy=False)
        return cls(rows.scores.values, slots, rows.cells.weights).take(rows.scores.values.argsort())

    def take(self, order: Array) -> "SortedRows":
        weights = None if self.weights is None else frozen(self.weights.take(order))
        return SortedRows(frozen(self.scores.take(order)), frozen(self.slots.take(order)), weights)

    def reversed(self) -> "SortedRows":
        return self.take(np.arange(len(self.scores))[::-1])


class FurthestPair(NamedTuple):
    """The positions of two groups. At the cut-off that parts them most, `highest` has the larger share above."""

    distance: float
    stratum: int
    lowest: int
    highest: int


@dataclass(frozen=True)
class Distributions:
    """The compared groups' scores."""

    rows: SortedRows
    weight: Array  # (stratum, group); 0 for those left out
    squares: Array  # the summed squared weights

    def _lags(self, rows: SortedRows, included: Array | bool = True) -> Array:
        """`cumulative_lags`'s table, with the axes (figure, stratum, group)."""
        n_strata, n_groups = self.weight.shape
        totals = np.column_stack([(self.weight * included).ravel(), self.squares.ravel()])
        strata = np.arange(n_strata, dtype=np.int64).repeat(n_groups)
        work = np.empty((n_strata, continuous.N_LAG_WORK))
        out = np.empty((len(totals), continuous.N_LAG_FIGURES))
        checked(continuous.cumulative_lags(*rows, totals, strata, work, out))
        return out.T.reshape(-1, n_strata, n_groups)

    def _from_everyone(self, lags: Array) -> Array:
        """Each group's distance from its stratum. To be ahead from below is to be behind from above."""
        return np.asarray(np.maximum(lags[BEHIND_ALL], self._lags(self.rows.reversed())[BEHIND_ALL]))

    def furthest_pair(self) -> FurthestPair:
        lags = self._lags(self.rows)
        distances = np.where(self.weight > 0, lags[BEHIND_LEADER], -1)
        stratum, highest = divmod(int(distances.argmax()), self.weight.shape[1])
        lowest = int(lags[LEADER, stratum, highest]) % self.weight.shape[1]
        return FurthestPair(exact.snapped(float(distances.max()), scale=1.0), stratum, lowest, highest)

    def gap(self, compare: str) -> float:
        if compare == "pairwise":
            return self.furthest_pair().distance
        return exact.snapped(float(self._from_everyone(self._lags(self.rows)).max()), scale=1.0)

    def interval(
        self, compare: str, level: float, design_effects: Array, *, are_frequencies: bool
    ) -> tuple[float, float]:
        """The sample's distance is the largest over all cut-offs and comparisons, so it is biased upward.

        The lower limit therefore takes Kolmogorov's bound for all of them. The upper one concerns only the
        population's best cut-off and comparison, and takes Hoeffding's.
        """
        counts = np.count_nonzero(self.weight, axis=1)
        used = (self.weight > 0) & (counts > 1)[:, None]
        if not used.any():
            return 0.0, 0.0
        lags = self._lags(self.rows)
        # One over the effective rows. Those are fewer than Kish's where the heavy rows have extreme scores.
        if are_frequencies:
            noise = divide(np.ones(used.shape), self.weight)
        else:
            noise = np.maximum(divide(self.squares, self.weight**2), lags[VARIANCE] / _LARGEST_VARIANCE)
        noise = np.where(used, noise * design_effects, 0.0)
        tail = (1 - level) / 2
        n_pairs = counts * (counts - 1) // 2
        n_comparisons = (n_pairs if compare == "pairwise" else np.minimum(n_pairs, counts)).sum()
        down, up = np.sqrt(np.log([2 * n_comparisons / tail, 1 / tail]) / 2)
        if compare == "pairwise":
            low = self._surest_distance(lags, noise, down)
            high = (lags[BEHIND_LEADER] + up * np.sqrt(noise + _largest_other(noise)))[used].max()
        else:
            distances = self._from_everyone(lags)
            scales = self._scales_against_everyone(distances, noise)
            low = (distances - down * scales)[used].max()
            high = (distances + up * scales)[used].max()
        return max(float(low), 0.0), min(float(high), 1.0)

    def _surest_distance(self, lags: Array, noise: Array, multiple: float) -> float:
        """The largest lower limit found. Small groups are dropped by steps, or their noise would hide a real gap."""
        best = 0.0
        included = noise > 0
        while True:
            margins = multiple * np.sqrt(noise + noise.take(lags[LEADER].astype(np.int64)))
            best = max(best, float((lags[BEHIND_LEADER] - margins).max()))
            included &= noise < noise[included].max() / _SIZE_STEP
            if included.sum(axis=1).max() < 2:
                return best
            lags = self._lags(self.rows, included)

    def _scales_against_everyone(self, distances: Array, noise: Array) -> Array:
        """A group's distance from everyone is that from the rest, times the rest's share, which is measured too."""
        shares = np.nan_to_num(divide(self.weight, self.weight.sum(axis=1, keepdims=True)))
        parts = shares**2 * noise
        of_rest = np.maximum(parts.sum(axis=1, keepdims=True) - parts, 0)
        from_rest = np.fmin(divide(distances, 1 - shares), 1)
        of_shares = (shares * from_rest) ** 2 / _LARGEST_VARIANCE
        return np.asarray(np.sqrt(((1 - shares) ** 2 * noise + of_rest) * (1 + of_shares)))


def _largest_other(values: Array) -> Array:
    """For each entry, the largest of the others in its row."""
    second, first = np.sort(values, axis=1)[:, -2:].T[..., None]
    return np.asarray(np.where(values == first, second, first))
