"""Sampling noise in the rates that a fit constrains: margins to tighten them by, and the largest gap's interval."""

from collections.abc import Callable

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.estimates import Rates
from fairkernel.fairness.gaps import largest_gap_interval

_MOST_DRAWS = 4_000_000  # rates times resamples held at once


def _pairwise_statistic(noise: Array, errors: Array, starts: Array, events: Array) -> Array:
    """Per resample, the least c with `noise[a] - noise[b] <= c * (errors[a] + errors[b])` in every event."""
    low, high = np.zeros(noise.shape[1]), np.abs(noise / errors).max(axis=0)
    if len(noise) == 2 * len(starts):
        return np.asarray(np.max(np.abs(noise[::2] - noise[1::2]) / (errors[::2] + errors[1::2]), axis=0))
    for _ in range(8):
        middle = (low + high) / 2
        slack = middle * errors
        apart = (noise - slack > np.minimum.reduceat(noise + slack, starts)[events]).any(axis=0)
        low, high = np.where(apart, middle, low), np.where(apart, high, middle)
    return np.asarray(high)


def joint_margins(
    rates: Array, sizes: Array, shares: Array, events: Array, compare: str, level: float, n_resamples: int, seed: int
) -> Array:
    """A margin per rate such that, with probability `level`, no comparison is off by more than its margins.

    `sizes` are effective numbers of rows, `shares` each rate's part of its event's weight, and `events` ascending
    numbers from 0, each of which has at least two rates.
    """
    padded = (rates * sizes + 2) / (sizes + 4)  # so that a rate of 0 or 1 in a small cell still has noise
    trials = np.clip(np.rint(sizes), 1, 1e15).astype(np.int64)[:, None]
    errors = np.sqrt(padded * (1 - padded) / trials[:, 0])
    rng = np.random.default_rng(seed)

    def draw_noise(count: int) -> Array:
        return np.asarray(rng.binomial(trials, padded[:, None], (len(rates), count)) / trials - padded[:, None])

    return _resampled_margins(draw_noise, errors, shares, events, compare, level, n_resamples)


def _resampled_margins(
    draw_noise: Callable[[int], Array],
    errors: Array,
    shares: Array,
    events: Array,
    compare: str,
    level: float,
    n_resamples: int,
) -> Array:
    """The least multiple of the standard errors that covers every comparison in `level` of the resamples."""
    starts = np.flatnonzero(np.diff(events, prepend=-1))
    if compare == "overall":
        pooled = np.add.reduceat((shares * errors) ** 2, starts)[events]
        errors = np.sqrt(np.maximum((1 - 2 * shares) * errors**2 + pooled, 1e-300))
    batch = max(_MOST_DRAWS // len(errors), 1)
    statistics = []
    for done in range(0, n_resamples, batch):
        noise = draw_noise(min(batch, n_resamples - done))
        if compare == "overall":
            noise -= np.add.reduceat(shares[:, None] * noise, starts)[events]
            statistics.append(np.abs(noise / errors[:, None]).max(axis=0))
        else:
            statistics.append(_pairwise_statistic(noise, errors[:, None], starts, events))
    rank = min(int(np.ceil(level * (n_resamples + 1))), n_resamples) - 1
    return np.asarray(np.partition(np.concatenate(statistics), rank)[rank] * errors)


def gap_interval(
    rates: Array,
    sizes: Array,
    shares: Array,
    events: Array,
    compare: str,
    level: float,
    n_resamples: int = 1000,
    seed: int = 0,
    ratio: float = 1.0,
) -> tuple[float, float]:
    """An interval for the largest gap within any event. With a `ratio`, for `ratio * higher - lower`.

    It draws nothing, so `n_resamples` and `seed` have no effect.
    """
    low, high = largest_gap_interval(Rates(rates, sizes), shares, events, compare, level, ratio)
    return min(low, 1.0), min(high, 1.0)
