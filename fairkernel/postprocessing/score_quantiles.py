"""Each slot's quantiles of a score, from rows in one shard or in many.

The i-th of n sorted scores stands at the level i / (n + 1), which is the chance that a new score falls below it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, frozen, numbers, row_weights
from fairkernel.data.groups import ONE_CLASS, Layout, encode_slots
from fairkernel.data.reading import read_shards
from fairkernel.kernels import cell_counts
from fairkernel.kernels.quantiles import gather_by_slot
from fairkernel.support.errors import checked
from fairkernel.support.threads import BLOCK_ROWS, map_blocks, private_table, row_blocks

Result = TypeVar("Result")

MAX_SLOTS = 20_000  # each keeps about 14 kB, so that a model stays within a few hundred MB
_LARGEST_SCORE = 1e300  # so that the difference of two is finite
STEPS = 1024  # one step is the most by which the grid can set two groups apart
_TAIL_STEPS = 8  # in these outer steps the levels close in on 0 and 1, or an outlier would drag a whole step with it
_TAIL_HALVINGS = 17  # which reaches the last row of 16 million
_LEVELS_PER_HALVING = 4
_FIRST_ROWS = 64  # these nearly always show that scores need float64, which saves a pass
_THREADED_SLOT_ROWS = 4096  # on average. With fewer, threads only wait for the interpreter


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
        points = cls(scores[order], weights[order], counts[order])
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


class _Curve(NamedTuple):
    """One slot of `ScoreQuantiles`."""

    values: Array
    reach: tuple[float, float]


def read_quantiles(columns: Mapping[str, Any], missing_groups: str) -> ScoreQuantiles:
    """`columns` are the scores, sensitive_features, control_features and sample_weight, by those names."""
    shards = read_shards(_read, columns, missing_groups)
    if shards.is_local:
        rows = shards.only()
        table = rows.cells.table
        are_whole = rows.has_whole_weights
        are_float32 = rows.are_float32
        curves = _for_each_slot(rows, lambda scores, weights: _curve_of_rows(scores, weights, are_whole))
    else:
        summaries = shards.map(_summarise).collect()
        table = sum((each.table for each in summaries[1:]), summaries[0].table)
        _check_size(table.layout)
        are_whole = all(each.has_whole_weights for each in summaries)
        are_float32 = all(each.are_float32 for each in summaries)
        curves = {slot: _curve(points, are_whole) for slot, points in _merged(summaries, table.layout).items()}

    shape = table.layout.shape
    values = np.full((*shape, len(LEVELS)), np.nan)
    reach = np.zeros((*shape, 2))
    for slot, curve in curves.items():
        values[divmod(slot, shape[1])] = curve.values
        reach[divmod(slot, shape[1])] = curve.reach
    totals = table.totals.reshape(shape)
    squares = table.squares.reshape(shape)
    sizes = totals if are_whole else totals**2 / np.where(squares > 0, squares, 1.0)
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


def _for_each_slot(rows: _Scored, work: Callable[[Array, Array | None], Result]) -> dict[int, Result]:
    """`work(scores, weights)` for each slot that has rows. It gets copies, which it may reorder."""
    codes = rows.cells.codes
    blocks = row_blocks(len(codes), max(BLOCK_ROWS, _THREADED_SLOT_ROWS * rows.cells.size))

    def count(block: slice) -> Array:
        table = private_table((rows.cells.size,), np.int64)
        checked(-cell_counts(codes[block], table))
        return table

    block_counts = np.array(map_blocks(count, blocks))
    counts = block_counts.sum(axis=0)
    ends = counts.cumsum()
    starts = ends - counts
    block_starts = starts + block_counts.cumsum(axis=0) - block_counts

    def gathered(column: Array) -> Array:
        out = np.empty(len(column))

        def gather(position: int) -> None:
            cursors = private_table(starts.shape, np.int64)
            cursors[:] = block_starts[position]
            checked(-gather_by_slot(column[blocks[position]], codes[blocks[position]], cursors, out))

        map_blocks(gather, range(len(blocks)))
        return out

    scores = gathered(rows.scores)
    weights = None if rows.cells.weights is None else gathered(rows.cells.weights)

    def work_on(slot: int) -> Result:
        own = slice(starts[slot], ends[slot])
        return work(scores[own], None if weights is None else weights[own])

    slots = np.flatnonzero(counts).tolist()
    return dict(zip(slots, map_blocks(work_on, slots) if len(blocks) > 1 else map(work_on, slots), strict=True))


def _points_of_rows(scores: Array, weights: Array | None) -> _Points:
    ones = np.ones(len(scores))
    return _Points.of(scores, ones if weights is None else weights, ones)


def _curve_of_rows(scores: Array, weights: Array | None, are_whole: bool) -> _Curve:
    if weights is not None:
        return _curve(_points_of_rows(scores, weights), are_whole)
    # The same curve as weights of 1 give, but sorting values alone is several times quicker.
    scores.sort()
    n_rows = len(scores)
    ranks = np.minimum(np.maximum(LEVELS * (n_rows + 1) - 1, 0), n_rows - 1)
    below = ranks.astype(np.intp)
    values = _blended(scores, below, ranks - below)
    return _Curve(values, (1 / (n_rows + 1), n_rows / (n_rows + 1)))


def _curve(points: _Points, are_whole: bool) -> _Curve:
    """A point spans the levels from the middle of its first row to the middle of its last.

    Whole weights count rows, so that they equal repeats. Other weights only say how much each row matters.
    """
    reached = points.weights.cumsum()
    row_weight = np.ones(len(reached)) if are_whole else points.weights / points.counts
    unseen = 1.0 if are_whole else reached[-1] / points.counts.sum()  # the new row of n + 1
    ends = np.column_stack([reached - points.weights + row_weight / 2, reached - row_weight / 2]).ravel()
    ends = np.maximum.accumulate(ends) + unseen / 2  # rounding can swap the two ends of a single row
    total = reached[-1] + unseen
    ranks = np.interp(LEVELS * total, ends, np.arange(len(ends), dtype=float))
    below = ranks.astype(np.intp)
    values = _blended(points.scores.repeat(2), below, ranks - below)
    return _Curve(values, (ends[0] / total, ends[-1] / total))


def _blended(ascending: Array, below: Array, shares: Array) -> Array:
    """The values that lie `shares` of the way from those at the positions `below` to the next."""
    if max(-ascending[0], ascending[-1]) > _LARGEST_SCORE:
        raise ValueError(f"scores must lie between -{_LARGEST_SCORE:g} and {_LARGEST_SCORE:g}. Rescale them.")
    low = ascending[below]
    high = ascending.take(below + 1, mode="clip")
    return np.asarray(np.minimum(low + shares * (high - low), high))


class _Summary(NamedTuple):
    """What a shard sends to the client. Its size does not grow with the rows."""

    table: CellTable
    points: dict[int, _Points]  # by slot of the table's layout
    has_whole_weights: bool
    are_float32: bool


def _summarise(rows: _Scored) -> _Summary:
    points = _for_each_slot(rows, lambda scores, weights: _points_of_rows(scores, weights).thinned())
    return _Summary(rows.cells.table, points, rows.has_whole_weights, rows.are_float32)


def _merged(summaries: list[_Summary], layout: Layout) -> dict[int, _Points]:
    by_slot: dict[int, list[_Points]] = {}
    for summary in summaries:
        slots = summary.table.layout.slots_in(layout).tolist()
        for own_slot, points in summary.points.items():
            by_slot.setdefault(slots[own_slot], []).append(points)
    return {slot: _Points.of(*map(np.concatenate, zip(*parts, strict=True))) for slot, parts in by_slot.items()}
