"""Each slot's quantiles of a score, from rows in one shard or in many.

The i-th of n sorted scores stands at the level i / (n + 1), which is the chance that a new score falls below it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import WEIGHT_MEANINGS, Cells, warn_of_whole_weights
from fairkernel.data.columns import check_rows, frozen, numbers, row_weights
from fairkernel.data.groups import ONE_CLASS, Layout, encode_slots
from fairkernel.data.reading import read_shards
from fairkernel.data.slot_order import SlotOrder
from fairkernel.postprocessing.ranked_scores import Summarised, near_levels, scores_at
from fairkernel.support.arguments import choice

MAX_SLOTS = 20_000  # each keeps about 14 kB, so that a model stays within a few hundred MB
_LARGEST_SCORE = 1e300  # so that the difference of two is finite
STEPS = 1024  # one step is the most by which the grid can set two groups apart
_TAIL_STEPS = 8  # in these outer steps the levels close in on 0 and 1, or an outlier would drag a whole step with it
_TAIL_HALVINGS = 17  # which reaches the last row of 16 million
_LEVELS_PER_HALVING = 4
_FIRST_ROWS = 64  # these nearly always show that scores need float64, which saves a pass


def _levels() -> Array:
    halvings = np.arange(_TAIL_HALVINGS * _LEVELS_PER_HALVING, 0, -1) / _LEVELS_PER_HALVING
    tail = np.append(0.0, _TAIL_STEPS / STEPS * 0.5**halvings)
    middle = np.arange(_TAIL_STEPS, STEPS - _TAIL_STEPS + 1) / STEPS
    return frozen(np.concatenate([tail, middle, 1 - tail[::-1]]))


LEVELS = _levels()


class ScoreQuantiles(NamedTuple):
    """The arrays start with the axes (stratum, group)."""

    layout: Layout
    values: Array  # at each of `LEVELS`; NaN in a slot without rows
    reach: Array  # the levels of the lowest and of the highest score, outside which the values only repeat those
    totals: Array  # the weight
    sizes: Array  # how many equally weighted rows the weight is worth
    n_rows: int
    are_float32: bool  # that type holds every score exactly, whichever they came in


class _Scored(NamedTuple):
    """One shard's rows that have weight."""

    scores: Array
    cells: Cells

    @property
    def order(self) -> SlotOrder:
        return SlotOrder(self.cells.codes, self.cells.counts.ravel())

    @property
    def has_whole_weights(self) -> bool:
        return self.cells.weights is None or bool((self.cells.weights == np.rint(self.cells.weights)).all())

    @property
    def are_float32(self) -> bool:
        with np.errstate(over="ignore"):
            return all((part == part.astype(np.float32)).all() for part in (self.scores[:_FIRST_ROWS], self.scores))


class _Points(NamedTuple):
    """Ascending scores of one slot, each of which stands for one or more rows."""

    scores: Array
    weights: Array
    counts: Array

    @classmethod
    def of(cls, scores: Array, weights: Array, counts: Array) -> "_Points":
        """From points in any order. Equal scores become one point."""
        order = scores.argsort()
        points = cls(scores.take(order), weights.take(order), counts.take(order))
        is_new = np.append(True, points.scores[1:] != points.scores[:-1])
        return points if is_new.all() else points._joined(np.flatnonzero(is_new))

    def _joined(self, starts: Array) -> "_Points":
        """The points from each start to the next as one, at the middle one's score."""
        middles = (starts + np.append(starts[1:], len(self.scores))) // 2
        return _Points(
            self.scores[middles], np.add.reduceat(self.weights, starts), np.add.reduceat(self.counts, starts)
        )

    def thinned(self) -> "_Points":
        """The point at each level, and one for all those between two levels. A heavy block so keeps its weight."""
        reached = self.weights.cumsum()
        last = len(reached) - 1
        kept = np.append(reached.searchsorted(LEVELS * reached[-1]), last)
        return self._joined(np.union1d(kept, kept[kept < last] + 1))


class _Curves(NamedTuple):
    """The values and reach of `ScoreQuantiles` for the slots that have rows, in their order."""

    values: Array
    reach: Array


def read_quantiles(columns: Mapping[str, Any], missing_groups: str, weights_are: str) -> ScoreQuantiles:
    """`columns` are the scores, sensitive_features, control_features and sample_weight, by those names."""
    are_frequencies = choice("weights_are", weights_are, WEIGHT_MEANINGS) == "frequencies"
    shards = read_shards(_read, columns, missing_groups)
    if shards.is_local:
        rows = shards.only()
        table = rows.cells.table
        are_whole = rows.has_whole_weights
        are_float32 = rows.are_float32
        curves = _own_curves(rows, are_frequencies)
    else:
        summaries = shards.map(_summarise).collect()
        table = sum((each.table for each in summaries[1:]), summaries[0].table)
        _check_size(table.layout)
        are_whole = all(each.has_whole_weights for each in summaries)
        are_float32 = all(each.are_float32 for each in summaries)
        curves = _curves(_merged(summaries, table.layout), are_frequencies)

    table.warn_of_measurements()
    shape = table.layout.shape
    has_rows = table.counts.reshape(shape) > 0
    values = np.full((*shape, len(LEVELS)), np.nan)
    values[has_rows] = curves.values
    reach = np.zeros((*shape, 2))
    reach[has_rows] = curves.reach
    totals = table.totals.reshape(shape)
    squares = table.squares.reshape(shape)
    if weights_are == "auto" and are_whole and not np.array_equal(totals, squares):
        warn_of_whole_weights()
    sizes = totals if are_frequencies else totals**2 / np.where(squares > 0, squares, 1.0)
    return ScoreQuantiles(table.layout, values, reach, totals, sizes, table.n_rows, are_float32)


def _read(columns: Mapping[str, Any], is_whole: bool, missing_groups: str) -> _Scored | None:
    check_rows(**columns)
    scores = numbers(columns["scores"], "scores")
    weights = row_weights(columns.get("sample_weight"), allow_zero_total=not is_whole)
    slots, layout = encode_slots(
        columns.get("sensitive_features"), columns.get("control_features"), weights, missing_groups
    )
    _check_size(layout)
    cells = Cells(frozen(slots.astype(np.int32, copy=False)), weights, replace(layout, classes=ONE_CLASS))
    if weights is None or weights.all():
        return _Scored(scores, cells)
    kept = np.flatnonzero(weights)
    return _Scored(frozen(scores[kept]), cells.take(kept)) if len(kept) else None


def _check_size(layout: Layout) -> None:
    n_strata, n_groups = layout.shape
    if n_strata * n_groups > MAX_SLOTS:
        raise ValueError(
            f"ScoreRepair keeps quantiles for at most {MAX_SLOTS:,} groups times strata; got {n_groups:,} times "
            f"{n_strata:,}. Bin them more coarsely."
        )


def _own_curves(rows: _Scored, are_frequencies: bool) -> _Curves:
    """The curves of one shard. Without weights they are those that weights of 1 give, several times sooner."""
    order = rows.order
    if rows.cells.weights is not None:
        return _curves(_slot_points(near_levels(order, rows.scores, rows.cells.weights, LEVELS)), are_frequencies)
    sizes = order.counts[order.counts > 0, None].astype(float)
    ranks = LEVELS * (sizes + 1)
    ranks -= 1
    values = scores_at(order, rows.scores, ranks.clip(0, sizes - 1, out=ranks))
    _check_range(values[:, 0].min(), values[:, -1].max())
    return _Curves(values, np.hstack([np.ones_like(sizes), sizes]) / (sizes + 1))


def _slot_points(rows: Summarised) -> dict[int, _Points]:
    order = rows.order
    scores, weights = order.gather(rows.scores), order.gather(rows.weights)
    counts = rows.counts if rows.counts.max() == 1 else order.gather(rows.counts)
    return order.for_each(lambda own: _Points.of(scores[own], weights[own], counts[own]))


def _curves(points: dict[int, _Points], are_frequencies: bool) -> _Curves:
    values, reach = zip(*(_curve(points[slot], are_frequencies) for slot in sorted(points)), strict=True)
    return _Curves(np.array(values), np.array(reach))


def _curve(points: _Points, are_frequencies: bool) -> tuple[Array, Array]:
    """A point spans the levels from the middle of its first row to the middle of its last.

    Frequencies count rows, so that they equal repeats. Sampling weights only say how much each row matters.
    """
    reached = points.weights.cumsum()
    unseen = 1.0 if are_frequencies else reached[-1] / points.counts.sum()  # the weight of the new row among n + 1
    total = reached[-1] + unseen
    wanted = LEVELS * total - unseen / 2
    # Only the point at each level and its two neighbours matter.
    near = reached.searchsorted(wanted)
    near = np.unique(np.concatenate([near - 1, near, near + 1]).clip(0, len(reached) - 1))
    weights = points.weights[near]
    row_weight = np.minimum(weights, 1.0) if are_frequencies else weights / points.counts[near]
    ends = np.column_stack([reached[near] - weights + row_weight / 2, reached[near] - row_weight / 2]).ravel()
    ends = np.maximum.accumulate(ends)  # rounding can swap the two ends of a single row
    ranks = np.interp(wanted, ends, np.arange(len(ends), dtype=float))
    below = ranks.astype(np.intp)
    scores = points.scores[near].repeat(2)
    _check_range(scores[0], scores[-1])
    low, high = scores[below], scores.take(below + 1, mode="clip")
    return np.minimum(low + (ranks - below) * (high - low), high), (ends[[0, -1]] + unseen / 2) / total


def _check_range(lowest: float, highest: float) -> None:
    if max(-lowest, highest) > _LARGEST_SCORE:
        raise ValueError(f"scores must lie between -{_LARGEST_SCORE:g} and {_LARGEST_SCORE:g}. Rescale them.")


class _Summary(NamedTuple):
    """What a shard sends to the client. Its size does not grow with the rows."""

    table: CellTable
    points: dict[int, _Points]  # by slot of the table's layout
    has_whole_weights: bool
    are_float32: bool


def _summarise(rows: _Scored) -> _Summary:
    ones = np.ones(len(rows.scores))
    every_row = Summarised(rows.order, rows.scores, ones if rows.cells.weights is None else rows.cells.weights, ones)
    points = {slot: own.thinned() for slot, own in _slot_points(every_row).items()}
    return _Summary(rows.cells.table, points, rows.has_whole_weights, rows.are_float32)


def _merged(summaries: list[_Summary], layout: Layout) -> dict[int, _Points]:
    by_slot: dict[int, list[_Points]] = {}
    for summary in summaries:
        slots = summary.table.layout.slots_in(layout).tolist()
        for own_slot, points in summary.points.items():
            by_slot.setdefault(slots[own_slot], []).append(points)
    return {slot: _Points.of(*map(np.concatenate, zip(*parts, strict=True))) for slot, parts in by_slot.items()}
