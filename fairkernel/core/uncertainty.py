"""Sampling noise in rates, and intervals for the largest of many gaps.

The largest observed gap is biased upward, so resampling the gap itself misses a true gap of zero. Instead each
rate gets a margin, sized by resampling so that all comparisons hold at once; the gap's interval follows.
"""

from statistics import NormalDist

import numpy as np

from fairkernel.arrays import Array

_MOST_DRAWS = 4_000_000  # rates times resamples held at once


def wilson_interval(rates: Array, sizes: Array, level: float) -> tuple[Array, Array]:
    z = NormalDist().inv_cdf(0.5 + level / 2)
    centre = (rates * sizes + z * z / 2) / (sizes + z * z)
    half = z * np.sqrt(sizes * rates * (1 - rates) + z * z / 4) / (sizes + z * z)
    return np.clip(centre - half, 0, rates), np.clip(centre + half, rates, 1)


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
    starts = np.flatnonzero(np.diff(events, prepend=-1))
    if compare == "overall":
        pooled = np.add.reduceat((shares * errors) ** 2, starts)[events]
        errors = np.sqrt(np.maximum((1 - 2 * shares) * errors**2 + pooled, 1e-300))
    rng, batch, statistics = np.random.default_rng(seed), max(_MOST_DRAWS // len(rates), 1), []
    for done in range(0, n_resamples, batch):
        shape = len(rates), min(batch, n_resamples - done)
        noise = rng.binomial(trials, padded[:, None], shape) / trials - padded[:, None]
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
    """An interval for the largest gap within any event. With a `ratio`, for `ratio * higher - lower`."""
    if not len(rates):
        return 0.0, 0.0
    margins = joint_margins(rates, sizes, shares, events, compare, level, n_resamples, seed)
    starts = np.flatnonzero(np.diff(events, prepend=-1))

    def gap(margins: Array) -> float:
        if compare == "overall":
            overall = np.add.reduceat(shares * rates, starts)[events]
            widest = np.maximum(ratio * rates - overall, ratio * overall - rates) + margins
        else:
            widest = np.maximum.reduceat(ratio * rates + margins, starts) - np.minimum.reduceat(rates - margins, starts)
        return float(np.clip(widest.max(), 0, 1))

    return gap(-margins), gap(margins)
