"""Exact weighted quantiles of values that lie in many shards.

In each pass every shard sends a few of its values from a bracket, with the weight below each. Those bound the weight
below any value, which narrows the bracket some hundreds of times. Once the shards send all that is in it, the quantile
is known. Two passes are usual, whatever the values' distribution.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.shards import SHARD_NUMBER, Shards

ROUNDING = 1e-13  # a share of the weight that is missed by so little is met

# How many values a shard sends for one quantile in one pass, by rank. As many again are chosen by weight.
_MOST_POINTS = 2048  # two passes then do for a million rows per shard
_FEWEST_POINTS = 32  # still narrows the bracket about ten times
_POINTS_IN_ALL = 1 << 19  # over all shards and quantiles, while the fewest allow: at most 40 MB


class Ranked(NamedTuple):
    """One shard's rows. The arrays are (n,)."""

    values: Array
    weights: Array | None = None
    parts: Array | None = None  # each part has quantiles of its own. None puts all rows in part 0


class Quantile(NamedTuple):
    """The lowest value that has at least the share of its part's weight at or below it."""

    value: float
    below: dict[int, float]  # by shard's number, the weight with lower values
    tied: dict[int, float]  # and with this value


class _Bracket(NamedTuple):
    """The quantile is above `low` and at most `high`."""

    part: int
    share: float
    low: float | None = None
    high: float = np.inf


class _Points(NamedTuple):
    """Some of one shard's distinct values in a bracket, ascending. They include the two highest."""

    values: Array
    before: Array  # the weight with lower values, and last the weight up to the bracket's upper end
    through: Array  # first the weight up to the bracket's lower end, and then that up to each value
    total: Any  # of the part
    are_all: bool


def quantiles(shards: Shards[Ranked], parts: Array, shares: Array) -> list[Quantile]:
    """For each pair of a part that has weight and a share above 0. The shards are read several times."""
    brackets = dict(enumerate(map(_Bracket, parts.tolist(), shares.tolist())))
    found = {}
    while brackets:
        n_points = int(np.clip(_POINTS_IN_ALL // (shards.n_shards * len(brackets)), _FEWEST_POINTS, _MOST_POINTS))
        sent = dict(shards.map(_send, SHARD_NUMBER, brackets, n_points).collect())
        narrowed = {}
        for place, bracket in brackets.items():
            points = {number: own[place] for number, own in sent.items()}
            narrower = _narrowed(bracket, list(points.values()))
            if all(own.are_all for own in points.values()):
                found[place] = _quantile(narrower.high, points)
            else:
                narrowed[place] = narrower
        brackets = narrowed
    return [found[place] for place in range(len(shares))]


def _send(rows: Ranked, number: int, brackets: dict[int, _Bracket], n_points: int) -> tuple[int, dict[int, _Points]]:
    of_part = _by_part(rows)
    steps = {part: _steps(*of_part(part)) for part in {bracket.part for bracket in brackets.values()}}
    return number, {place: _points(*steps[bracket.part], bracket, n_points) for place, bracket in brackets.items()}


def _by_part(rows: Ranked) -> Callable[[int], tuple[Array, Array | None]]:
    """A function that gives one part's values and weights."""
    values, weights, parts = rows
    if parts is None:
        return lambda part: (values, weights)
    order = parts.astype(np.min_scalar_type(parts.max())).argsort(kind="stable")  # small types sort by radix
    ordered = parts[order]

    def of_part(part: int) -> tuple[Array, Array | None]:
        own = order[slice(*ordered.searchsorted(np.array([part, part + 1], ordered.dtype)))]
        return values[own], None if weights is None else weights[own]

    return of_part


def _steps(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """The m distinct values that have weight, ascending; and (m + 1,) the weight below each and then in all."""
    cumulative = None
    if weights is None:
        ordered = np.sort(values)
    else:
        order = np.flatnonzero(weights)
        order = order[values[order].argsort()]
        ordered = values[order]
        cumulative = np.append(0, weights[order].cumsum(dtype=np.longdouble))  # doubles would drift past ROUNDING
    is_start = np.ones(len(ordered) + 1, bool)
    is_start[1:-1] = ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(is_start)
    return ordered[starts[:-1]], starts if cumulative is None else cumulative[starts]


def _points(values: Array, below: Array, bracket: _Bracket, n_points: int) -> _Points:
    start = 0 if bracket.low is None else int(values.searchsorted(bracket.low, "right"))
    stop = int(values.searchsorted(bracket.high, "right"))
    are_all = stop - start <= n_points
    if are_all:
        chosen = np.arange(start, stop)
    else:
        # The highest may be the bracket's own end, whose weight must not thin out the points inside.
        inner = stop - 2
        by_rank = np.linspace(start, inner, n_points).astype(np.int64)
        marks = np.linspace(below[start], below[inner + 1], n_points).astype(below.dtype)
        by_weight = (below.searchsorted(marks) - 1).clip(start, inner)
        chosen = np.unique(np.concatenate([by_rank, by_weight, [inner, inner + 1]]))
    return _Points(
        values[chosen], below[np.append(chosen, stop)], below[np.append(start, chosen + 1)], below[-1], are_all
    )


def _narrowed(bracket: _Bracket, shards: list[_Points]) -> _Bracket:
    wanted = np.longdouble(sum(own.total for own in shards)) * bracket.share * (1 - ROUNDING)
    values = np.concatenate([own.values for own in shards])
    if not len(values):
        raise ValueError("The rows changed between two passes over them. Call .persist() on the Dask collections.")
    order = values.argsort()
    values = values[order]
    is_last = np.append(values[1:] != values[:-1], True)

    def summed(weights: list[Array]) -> Array:
        rises = np.concatenate([np.diff(own) for own in weights])[order]
        return np.asarray(sum(own[0] for own in weights) + rises.cumsum()[is_last])

    # The weight at or below a value: each shard has at least that through its last point, at most that before its next.
    least = summed([own.through for own in shards])
    most = summed([own.before for own in shards])
    distinct = values[is_last]
    high = min(int(least.searchsorted(wanted)), len(distinct) - 1)
    n_too_low = min(int(most.searchsorted(wanted)), high)
    return bracket._replace(low=distinct[n_too_low - 1] if n_too_low else bracket.low, high=distinct[high])


def _quantile(value: float, shards: dict[int, _Points]) -> Quantile:
    below = {}
    tied = {}
    for number, own in shards.items():
        lower = own.through[own.values.searchsorted(value)]
        below[number] = float(lower)
        tied[number] = float(own.through[own.values.searchsorted(value, "right")] - lower)
    return Quantile(float(value), below, tied)
