"""The rows of a sampling function, in one shard or in many, and how many of the nearest each shard holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.against_rest import merged_classes
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells, Target, read_cells
from fairkernel.data.columns import check_rows, frozen, numbers, one_column
from fairkernel.data.groups import Layout
from fairkernel.data.per_row import first_rows
from fairkernel.data.quantiles import Ranked, quantiles
from fairkernel.data.reading import labels_of_all, read_shards
from fairkernel.data.scored import ScoredShard
from fairkernel.data.selection import nearest_rows
from fairkernel.data.shards import FLOATS, SHARD_NUMBER, Shards
from fairkernel.sampling.score_checks import check_scores, most_sent_rows, rows_to_check
from fairkernel.sampling.scores import ClassScores, Scores, ranking_keys, read_scores


class _Read(NamedTuple):
    """One shard in its own layout."""

    cells: Cells
    y: Any
    scores: Scores | None


class _Summary(NamedTuple):
    table: CellTable
    first_label: Any
    has_class_scores: bool
    to_check: ScoredShard | None


class RankedShard(NamedTuple):
    """One shard in the layout of all the rows."""

    cells: Cells
    y: Any
    scores: Scores | None
    keys: Array  # as `nearest_rows` takes them
    quotas: Array  # (n_cells,): how many of each cell's nearest rows lie here

    def nearest(self) -> Array:
        return nearest_rows(self.cells.codes, self.keys, self.cells.counts.ravel(), self.quotas)


class _Ranking(NamedTuple):
    """What a shard must know to rank its rows as they are ranked among all."""

    layout: Layout
    seed: int | None  # of the random keys that stand in for scores
    starts: dict[int, int]  # each shard's first row

    def of(self, read: _Read, number: int) -> tuple[Cells, Array]:
        cells = read.cells.placed_in(self.layout)
        if read.scores is not None:
            return cells, ranking_keys(cells, read.scores)
        bits = np.random.PCG64(self.seed)
        if start := self.starts[number]:
            bits.advance(start)  # a row gets the key that one stream over all rows would give it
        return cells, frozen(np.random.Generator(bits).random(len(cells)))


@dataclass(frozen=True)
class RankedRows:
    """Rows ranked by their scores or at random."""

    shards: Shards[_Read]
    for_passes: Shards[_Read]  # the same, in an order that does not change
    tables: dict[int, CellTable]  # by shard's number
    table: CellTable
    first_label: Any  # a slice of y, which tells its type
    has_class_scores: bool
    labels: set[Any] | None  # of all shards, if there are several
    seed: int | None

    @classmethod
    def read(cls, columns: Mapping[str, Any], pos_label: Any, seed: int | None = None) -> "RankedRows":
        """`columns` are `y`, `sensitive_features`, `control_features` and, unless there is a `seed`, `scores`."""
        labels = labels_of_all(columns["y"], pos_label)
        shards = read_shards(_read, columns, pos_label, labels, seed is None, for_per_row=True)
        for_passes = shards.repeatable()
        summaries = for_passes.map(_summary, most_sent_rows(shards)).by_number()
        tables = {number: summary.table for number, summary in summaries.items()}
        first, *others = summaries.values()
        total = sum((other.table for other in others), first.table)
        total.warn_of_measurements()
        if to_check := [summary.to_check for summary in summaries.values() if summary.to_check is not None]:
            check_scores(to_check, total.layout)
        return cls(shards, for_passes, tables, total, first.first_label, first.has_class_scores, labels, seed)

    def merged_classes(self, pos_label: Any) -> set[Any] | None:
        y = self.shards.only().y if self.labels is None else None
        return merged_classes(y, self.table.layout, pos_label, self.labels)

    def per_row(self, function: Callable[..., Array], quotas: Array, *arguments: Any, like: Array = FLOATS) -> Any:
        """`function(a RankedShard, *arguments)`, where `quotas` (n_cells,) of each cell's rows are the nearest."""
        starts = first_rows({number: table.n_rows for number, table in self.tables.items()})
        ranking = _Ranking(self.table.layout, self.seed, starts)
        own_quotas = self._shared_out(quotas, ranking)
        ranked = partial(_with_ranks, function, ranking, self.tables, own_quotas)
        return self.shards.per_row(ranked, SHARD_NUMBER, *arguments, like=like)

    def _shared_out(self, quotas: Array, ranking: _Ranking) -> dict[int, Array]:
        """Each shard's part of the quotas. Rows tied at a cell's edge go to the earlier shards."""
        if len(self.tables) == 1:
            return dict.fromkeys(self.tables, quotas)
        cells = np.flatnonzero(quotas)
        shares = quotas[cells] / self.table.counts.ravel()[cells]
        edges = quantiles(self.for_passes.map(_ascending, SHARD_NUMBER, ranking), cells, shares)
        own = {number: np.zeros_like(quotas) for number in self.tables}
        for cell, edge in zip(cells, edges, strict=True):
            left = quotas[cell] - sum(edge.below.values())
            for number, below in edge.below.items():
                tied = min(edge.tied[number], left)
                own[number][cell] = below + tied
                left -= tied
        return own


def _read(
    columns: Mapping[str, Any], is_whole: bool, pos_label: Any, labels: set[Any] | None, has_scores: bool
) -> _Read:
    y = columns.get("y")
    given = columns.get("scores")
    if has_scores:
        check_rows(scores=given)
    groups = columns.get("sensitive_features"), columns.get("control_features")
    cells = read_cells(y, *groups, None, pos_label, target=Target.CLASSES, all_labels=labels, scores=given)
    scores = read_scores(given, y, cells.layout, pos_label, labels) if has_scores else None
    if not is_whole and isinstance(scores, np.ndarray):
        numbers(scores, "scores")  # in memory the selection finds what is not finite, without a pass of its own
    return _Read(cells, y, scores)


def _summary(read: _Read, most_sent: int | None) -> _Summary:
    first_label = np.array(one_column(read.y, "y")[:1])
    to_check = None if read.scores is None else rows_to_check(read.cells, read.scores, most_sent)
    return _Summary(read.cells.table, first_label, isinstance(read.scores, ClassScores), to_check)


def _ascending(read: _Read, number: int, ranking: _Ranking) -> Ranked:
    """With keys whose lowest are the nearest in every cell."""
    cells, keys = ranking.of(read, number)
    return Ranked(keys * (2 * (cells.codes & 1) - 1), None, cells.codes)


def _with_ranks(
    function: Callable[..., Array],
    ranking: _Ranking,
    tables: dict[int, CellTable],
    quotas: dict[int, Array],
    read: _Read,
    number: int,
    *arguments: Any,
) -> Array:
    counts = read.cells.counts
    if number not in tables or (
        counts is not tables[number].counts and not np.array_equal(counts, tables[number].counts)
    ):
        raise ValueError(
            f"Partition {number} does not hold the rows that it held when the sample was planned. "
            "Call .persist() on the Dask collections first."
        )
    cells, keys = ranking.of(read, number)
    return function(RankedShard(cells, read.y, read.scores, keys, quotas[number]), *arguments)
