"""A column as small integer codes, with the conditions that may be put on it."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.slices.columns import Line
from fairkernel.assessment.slices.conditions import DAY, Condition
from fairkernel.data.codes import Coded

# Deciles, and two tails, since trouble often starts at the extremes. The search grows with the square of their number.
_QUANTILES = (0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98)
_FEW_VALUES = 16  # up to this many, such as months or grades, each value is a bin
_SLACK = 0.015  # the share of the rows by which an edge may move to reach a round number
_COMMON_SHARE = 0.2  # a value this common, such as an amount of 0, would swallow several quantiles
_MOST_LABELS = 64  # enough for a country's states, while a table of three such columns still fits in a cache
_TIME_STEPS = (DAY, 3_600_000_000, 60_000_000, 1_000_000, 1000, 1)
_DIGITS = 17  # of a float64


class Binned(NamedTuple):
    codes: Array  # (n,) uint8, from 1
    conditions: dict[tuple[int, int], Condition]  # by (low, high), for the codes with low < code <= high
    n_possible: int  # the conditions that could have been chosen before the outcomes were seen
    values: Array  # (n,) float64: equal where rows are alike in this column

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1


def bin_labels(coded: Coded, frequencies: Array | None, excess: Array, least: int) -> Binned:
    """Labels with fewer than `least` rows share one code without a condition. `excess` is each row's residual."""
    n_labels = len(coded.labels)
    codes = np.where(coded.codes < 0, n_labels, coded.codes)
    counts = np.bincount(codes, frequencies, n_labels + 1)
    labels = [*coded.labels, None]
    # Ordered by size, so that spelling only breaks ties.
    frequent: list[int] = np.flatnonzero(counts >= least).tolist()
    common = np.array(sorted(frequent, key=lambda code: (-counts[code], str(labels[code]))), int)
    ranks = np.full(n_labels + 1, -1.0)
    ranks[common] = np.arange(len(common))
    kept = common
    if len(common) > _MOST_LABELS:
        largest, others = np.split(common, [_MOST_LABELS // 2])
        surprise = np.bincount(codes, excess)[others] ** 2 / counts[others]
        rounded = surprise.astype(np.float32)  # so that the order of a sum does not break ties
        kept = np.append(largest, others[np.argsort(-rounded, kind="stable")[: _MOST_LABELS // 2]])
    lookup = np.full(n_labels + 1, len(kept) + 1, np.uint8)
    lookup[kept] = np.arange(1, len(kept) + 1)
    n_used = np.count_nonzero(counts)
    conditions = {
        (position, position + 1): Condition("missing" if code == n_labels else "labels", labels[code])
        for position, code in enumerate(kept.tolist())
        if n_used > 1
    }
    return Binned(lookup.take(codes), conditions, len(common), ranks.take(codes))


def bin_line(line: Line, frequencies: Array | None) -> Binned:
    missing = np.isnan(line.values)
    known = ~missing if missing.any() else slice(None)
    if frequencies is None:
        distinct, counts = np.unique(line.values[known], return_counts=True)
    else:
        distinct, positions = np.unique(line.values[known], return_inverse=True)
        counts = np.bincount(positions, frequencies[known])
    distinct += 0.0  # -0.0 becomes 0.0
    is_few = len(distinct) <= _FEW_VALUES
    edges = distinct[:-1].tolist() if is_few else _edges(distinct, counts, line.kind)
    codes = np.ones(len(missing), np.uint8)
    for edge in edges:
        codes += line.values > edge
    n_bins = len(edges) + 1
    bounds = [None, *edges, None]
    conditions = {}
    for low, high in combinations(range(n_bins + 1), 2):
        if is_few and high == low + 1 and len(distinct) and (n_bins > 1 or missing.any()):
            conditions[low, high] = Condition(line.kind, float(distinct[low]))
        elif high - low < n_bins:
            conditions[low, high] = Condition(line.kind, None, bounds[low], bounds[high])
    if missing.any() and len(distinct):
        codes[missing] = n_bins + 1
        conditions[n_bins, n_bins + 1] = Condition("missing")
    return Binned(codes, conditions, len(conditions), line.values)


def _edges(distinct: Array, counts: Array, kind: str) -> list[float]:
    """Round numbers near the quantiles. A very common value has a bin to itself."""

    def after(value: float) -> float:
        return float(distinct[min(int(distinct.searchsorted(value, "right")), len(distinct) - 1)])

    gaps = []
    is_common = counts >= _COMMON_SHARE * counts.sum()
    for position in np.flatnonzero(is_common).tolist():
        value = distinct[position]
        gaps += [(value, after(value)), (distinct[max(position - 1, 0)], value)]
    reached = np.where(is_common, 0, counts).cumsum()
    for quantile in _QUANTILES:
        slack = min(_SLACK, quantile / 4, (1 - quantile) / 4)
        shares = np.array([quantile - slack, quantile + slack])
        low, high = distinct[reached.searchsorted((shares * reached[-1]).astype(reached.dtype), "right")]
        gaps.append((low, max(high, after(low))))
    edges = sorted(_roundest(float(low), float(high), kind) for low, high in gaps if low < high)
    by_position = {int(distinct.searchsorted(edge, "right")): edge for edge in edges}  # no bin is empty
    return list(by_position.values())


def _roundest(low: float, high: float, kind: str) -> float:
    """The number with the fewest digits in [low, high)."""
    if low <= 0 < high:
        return 0.0
    if not math.isfinite(high - low):
        return low
    return next((value for value in _roundings(low, high, kind) if low <= value < high), low)


def _roundings(low: float, high: float, kind: str) -> Iterator[float]:
    middle = low + (high - low) / 2
    if kind in ("dates", "durations"):
        yield from (float(round(value / step) * step) for step in _TIME_STEPS for value in (middle, low))
    else:
        yield from (float(f"{value:.{digits}e}") for digits in range(_DIGITS) for value in (middle, low))
