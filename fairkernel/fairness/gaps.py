"""Intervals for the largest of many gaps, between rates or between means.

The largest observed gap is biased upward, so resampling it misses a true gap of zero. Instead every comparison gets
an interval, wide enough that all hold at once, and the largest gap lies between the largest lower end and the largest
upper end. A comparison's interval adds in squares the distances to its two sides' own limits (the method of variance
estimates recovery, MOVER), so it is as lopsided as they are.

An event is a set of estimates that are compared with each other. `events` are ascending numbers from 0.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.estimates import Bounds, Estimates, two_sided_multiple

_GRID = np.linspace(-9, 9, 361)  # normal values to integrate over; finer steps change the multiple by under 1e-6
_HALVINGS = 30  # of the search for the multiple
_MOST_PAIRED = 32  # in a larger event, it pays to drop the estimates that cannot give the largest gap

_Sides = tuple[Array, Array, Array, Array]  # a difference's first values and their margins, then its second ones


def largest_gap_interval(
    estimates: Estimates, shares: Array, events: Array, compare: str, level: float, ratio: float = 1.0
) -> tuple[float, float]:
    """An interval for the largest `ratio * higher - lower` in any event. `shares` are parts of an event's weight."""
    if not len(events):
        return 0.0, 0.0
    multiple = critical_multiple(events, compare, level)
    if compare == "overall":
        ends = _against_overall(estimates, shares, events, multiple, ratio)
    else:
        ends = _between_pairs(estimates, events, multiple, ratio)
    return float(ends.low.max(initial=0.0)), float(ends.high.max(initial=0.0))


def gap_interval_from_limits(
    values: Array,
    limits: Callable[[float], Bounds],
    overall_limits: Callable[[float], Bounds] | None,
    level: float,
    *,
    is_biased: bool,
) -> tuple[float, float]:
    """An interval for the largest gap between figures that are no means, and have only limits at any multiple.

    `values` has a row per event, and NaN for those left out. With `overall_limits`, each is compared with its event's
    overall figure. That depends on them in an unknown way, so margins are then added in full, as biased ones are.
    """
    used = ~np.isnan(values)
    if overall_limits is None:
        used &= used.sum(axis=1, keepdims=True) > 1
    if not used.any():
        return 0.0, 0.0
    rows = used.nonzero()[0]
    events = np.unique(rows, return_inverse=True)[1]
    if overall_limits is not None:
        multiple = two_sided_multiple(level, len(events) + int(events[-1]) + 1)
        low, high = (end[used] for end in limits(multiple))
        overall_low, overall_high = (end[rows, 0] for end in overall_limits(multiple))
        least = np.maximum(low - overall_high, overall_low - high).max(initial=0.0)
        return float(least), float(np.maximum(high - overall_low, overall_high - low).max())
    multiple = two_sided_multiple(level, len(events)) if is_biased else critical_multiple(events, "pairwise", level)
    low, high = (end[used] for end in limits(multiple))
    centres = values[used]
    down = centres - low
    up = high - centres
    none = np.zeros(len(events))
    ends = _pair_ends(events, (low, none, high, none), (high, none, low, none))
    if not is_biased:
        # Near the end of a metric's range the outward margin is too short to be added in squares.
        mean_margins = (down + up) / 2
        far = (centres, np.maximum(up, mean_margins), centres, np.maximum(down, mean_margins))
        in_squares = _pair_ends(events, (centres, down, centres, up), far)
        ends = Bounds(in_squares.low, np.minimum(in_squares.high, ends.high))
    return float(ends.low.max(initial=0.0)), float(ends.high.max(initial=0.0))


def are_apart(pair: Estimates, multiple: float) -> bool:
    """Whether the interval for the difference of two estimates excludes zero."""
    return bool(_between_pairs(pair, np.zeros(2, int), multiple, ratio=1.0).low.max() > 0)


def critical_multiple(events: Array, compare: str, level: float) -> float:
    """The number of standard errors within which normal noise keeps every comparison, with probability `level`."""
    counts = np.bincount(events)
    if compare == "overall" or counts.max() <= 2:
        # Two groups lie on opposite sides of their overall value, so they make one comparison.
        return two_sided_multiple(level, int(np.where(counts == 2, 1, counts).sum()))
    n_events = np.bincount(counts)
    return _range_multiple(tuple((int(count), int(n_events[count])) for count in np.flatnonzero(n_events)), level)


@lru_cache(maxsize=256)
def _range_multiple(n_events_by_count: tuple[tuple[int, int], ...], level: float) -> float:
    """Tukey and Kramer's multiple for all pairs. It is exact for equal errors, and safe for any (Hayter, 1984)."""
    from scipy.special import ndtr

    counts, n_events = np.array(n_events_by_count).T
    masses = np.exp(-(_GRID**2) / 2)
    masses /= masses.sum()
    below = ndtr(_GRID)
    too_small = 0.0
    enough = two_sided_multiple(level, int(n_events @ (counts * (counts - 1) // 2)))
    for _ in range(_HALVINGS):
        multiple = (too_small + enough) / 2
        # One value of an event is the lowest, and all the others lie within the range above it.
        within = ndtr(_GRID + multiple * np.sqrt(2)) - below
        chances = counts * (within ** (counts[:, None] - 1) @ masses)
        if np.prod(chances**n_events) >= level:
            enough = multiple
        else:
            too_small = multiple
    return enough


def _between_pairs(estimates: Estimates, events: Array, multiple: float, ratio: float) -> Bounds:
    """The largest lower and upper end of `ratio * one - another`, for each size of event."""
    values = estimates.values
    low, high = estimates.bounds(multiple)
    down = values - low
    up = high - values
    # Near 0 and 1 the outward limits are so short that their sum in squares falls short of a wide true gap.
    normal_margins = multiple * np.sqrt(estimates.variances / estimates.sizes)
    far_down = np.maximum(down, normal_margins)
    far_up = np.maximum(up, normal_margins)
    lower = (ratio * values, ratio * down, values, up)
    return _pair_ends(events, lower, (ratio * values, ratio * far_up, values, far_down))


def _pair_ends(events: Array, lower: _Sides, upper: _Sides) -> Bounds:
    """The largest lower and upper end of any pair's difference, for each size of event."""
    counts = np.bincount(events)[events]
    lower_ends = []
    upper_ends = []
    for count in set(counts.tolist()):
        members = np.flatnonzero(counts == count).reshape(-1, count)
        lower_ends.append(_largest_end(members, *lower, sign=-1))
        upper_ends.append(_largest_end(members, *upper, sign=1))
    return Bounds(np.array(lower_ends), np.array(upper_ends))


def _largest_end(
    members: Array, first: Array, first_margins: Array, second: Array, second_margins: Array, sign: int
) -> float:
    """The largest `first - second + sign * joint margin` over the pairs in each row of `members`."""
    ones = _contenders(members, first, sign * first_margins)[:, :, None]
    others = _contenders(members, -second, sign * second_margins)[:, None, :]
    with np.errstate(over="ignore"):  # the margin of a mean of one or two rows can be as good as infinite
        ends = first[ones] - second[others] + sign * np.sqrt(first_margins[ones] ** 2 + second_margins[others] ** 2)
    return float(ends.max(where=ones != others, initial=-np.inf))


def _contenders(members: Array, values: Array, margins: Array) -> Array:
    """Each row of `members`, without most of those that two others beat in both value and margin.

    It takes two, because one of them may be the other side of the pair.
    """
    if members.shape[1] <= _MOST_PAIRED:
        return members
    ranked = np.take_along_axis(members, np.argsort(-values[members], axis=1), axis=1)
    own = margins[ranked]
    best = np.maximum.accumulate(own, axis=1)
    second_best = np.maximum.accumulate(np.minimum(own[:, 1:], best[:, :-1]), axis=1)
    beaten = np.zeros(ranked.shape, bool)
    beaten[:, 2:] = own[:, 2:] <= second_best[:, :-1]
    kept = np.argsort(beaten, axis=1, kind="stable")[:, : (~beaten).sum(axis=1).max()]
    return np.take_along_axis(ranked, kept, axis=1)


def _sums_of_others(terms: Array, shares: Array, events: Array) -> Array:
    """For each estimate, the sum of the terms of the others in its event."""
    # Subtracting a dominant term from the total would leave only rounding error.
    dominant = shares > 0.75
    without_dominant = np.bincount(events, terms * ~dominant)[events]
    return np.where(dominant, without_dominant, np.bincount(events, terms)[events] - terms)


def _rests(estimates: Estimates, shares: Array, events: Array) -> Estimates:
    """For each estimate, the others in its event as one."""
    values = estimates.values
    rest_shares = _sums_of_others(shares, shares, events)
    means = _sums_of_others(shares * values, shares, events) / rest_shares
    noise_weights = shares**2 / estimates.sizes
    total = _sums_of_others(noise_weights, shares, events)
    # The variance within the others and between them. Centring keeps the squares small.
    overall = np.bincount(events, shares * values)[events]
    offsets = values - overall
    first_moment = _sums_of_others(noise_weights * offsets, shares, events) / total
    second_moment = _sums_of_others(noise_weights * (estimates.variances + offsets**2), shares, events) / total
    variances = second_moment - 2 * first_moment * (means - overall) + (means - overall) ** 2
    return estimates.pooled(means, np.maximum(variances, 0), rest_shares**2 / total)


def _against_overall(estimates: Estimates, shares: Array, events: Array, multiple: float, ratio: float) -> Bounds:
    """The ends of `ratio * own - overall` and `ratio * overall - own`, written as a group against the rest."""
    rests = _rests(estimates, shares, events)
    values = np.array([estimates.values, rests.values])
    low, high = np.stack([estimates.bounds(multiple), rests.bounds(multiple)], axis=1)
    # The axes are (comparison, own or rest, estimate).
    factors = np.array([[ratio - shares, shares - 1], [ratio * shares - 1, ratio * (1 - shares)]])
    gaps = (factors * values).sum(axis=1)
    to_low = factors * (low - values)
    to_high = factors * (high - values)
    # The shares are measured too, and move the overall value as far as the group differs from the rest.
    share_variances = (shares * (1 - shares)) ** 2 * (1 / estimates.sizes + 1 / rests.sizes)
    from_shares = (multiple * (estimates.values - rests.values)) ** 2 * share_variances
    down = np.sqrt((np.minimum(to_low, to_high) ** 2).sum(axis=1) + from_shares)
    up = np.sqrt((np.maximum(to_low, to_high) ** 2).sum(axis=1) + from_shares)
    return Bounds(gaps - down, gaps + up)
