"""Sampling noise in compared rates: margins to tighten their limits by, and the largest gap's interval.

`rates`, `sizes`, `shares` and `events` are (m,) arrays: the rates, their effective numbers of rows, their parts of
their event's weight, and ascending event numbers from 0. Each event has at least two rates.
"""

from collections.abc import Callable

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.estimates import Rates
from fairkernel.fairness.gaps import largest_gap_interval

_TAIL_RESAMPLES = 200  # beyond the quantile that sizes the margins, which fixes its tail's chance to about 7%
_MOST_RESAMPLES = 200_000  # enough for a level of 0.999
_MOST_DRAWS = 4_000_000  # rates times resamples held at once: 32 MB
_SEED = 0  # the same rates always get the same margins
_ADDED_OUTCOMES = 2  # of each kind (Agresti and Coull), so that a rate of 0 or 1 in a small cell still has noise
_MOST_TRIALS = 1e15  # more leave no noise, and may overflow an integer
_BISECTIONS = 8  # they overstate a resample's statistic by under 0.4% of its largest standardised noise


class _BinomialNoise:
    """How far each rate may lie from its population's."""

    def __init__(self, rates: Array, sizes: Array) -> None:
        self._chances = ((rates * sizes + _ADDED_OUTCOMES) / (sizes + 2 * _ADDED_OUTCOMES))[:, None]
        self._trials = np.clip(np.rint(sizes), 1, _MOST_TRIALS).astype(np.int64)[:, None]
        self.standard_errors = np.sqrt(self._chances * (1 - self._chances) / self._trials)[:, 0]

    def quantile(self, statistic: Callable[[Array], Array], level: float) -> float:
        """Of a statistic that takes noise (m, k) and gives (k,)."""
        n_rates = len(self._trials)
        n_resamples = min(int(_TAIL_RESAMPLES / (1 - level)), _MOST_RESAMPLES)
        batch = max(_MOST_DRAWS // n_rates, 1)
        rng = np.random.default_rng(_SEED)
        statistics = []
        for done in range(0, n_resamples, batch):
            hits = rng.binomial(self._trials, self._chances, (n_rates, min(batch, n_resamples - done)))
            statistics.append(statistic(hits / self._trials - self._chances))
        rank = min(int(np.ceil(level * (n_resamples + 1))), n_resamples) - 1
        return float(np.partition(np.concatenate(statistics), rank)[rank])


def pairwise_margins(rates: Array, sizes: Array, events: Array, level: float) -> Array:
    """(m,): with probability `level`, no difference of two rates is off by more than their two margins."""
    noise = _BinomialNoise(rates, sizes)
    errors = noise.standard_errors
    multiple = noise.quantile(lambda draws: _least_pairwise_multiple(draws, errors[:, None], events), level)
    return np.asarray(multiple * errors)


def margins_against_overall(rates: Array, sizes: Array, shares: Array, events: Array, level: float) -> Array:
    """(m,): with probability `level`, no rate's difference from its overall rate is off by more than its margin."""
    noise = _BinomialNoise(rates, sizes)
    starts = _starts(events)
    overall_variances = np.add.reduceat((shares * noise.standard_errors) ** 2, starts)[events]
    variances = (1 - 2 * shares) * noise.standard_errors**2 + overall_variances
    errors = np.sqrt(np.maximum(variances, np.finfo(float).tiny))

    def least_multiple(draws: Array) -> Array:
        overall = np.add.reduceat(shares[:, None] * draws, starts)[events]
        return np.asarray(np.abs((draws - overall) / errors[:, None]).max(axis=0))

    return np.asarray(noise.quantile(least_multiple, level) * errors)


def _starts(events: Array) -> Array:
    return np.flatnonzero(np.diff(events, prepend=-1))


def _least_pairwise_multiple(noise: Array, errors: Array, events: Array) -> Array:
    """Per resample, the least c with `noise[a] - noise[b] <= c * (errors[a] + errors[b])` in every event."""
    starts = _starts(events)
    if len(noise) == 2 * len(starts):  # every event is one pair
        return np.asarray(np.max(np.abs(noise[::2] - noise[1::2]) / (errors[::2] + errors[1::2]), axis=0))
    too_small = np.zeros(noise.shape[1])
    enough = np.abs(noise / errors).max(axis=0)
    for _ in range(_BISECTIONS):
        middle = (too_small + enough) / 2
        slack = middle * errors
        apart = (noise - slack > np.minimum.reduceat(noise + slack, starts)[events]).any(axis=0)
        too_small = np.where(apart, middle, too_small)
        enough = np.where(apart, enough, middle)
    return np.asarray(enough)


def gap_interval(
    rates: Array, sizes: Array, shares: Array, events: Array, compare: str, level: float, ratio: float = 1.0
) -> tuple[float, float]:
    """An interval for the largest gap within any event. With a `ratio`, for `ratio * higher - lower`."""
    low, high = largest_gap_interval(Rates(rates, sizes), shares, events, compare, level, ratio)
    return min(low, 1.0), min(high, 1.0)
