"""Rows with a model's score for each, in one shard or in many. Only sums and summaries leave a shard."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.data.shards import InMemory, Shards


class ScoredShard(NamedTuple):
    cells: Cells
    scores: Array  # (n,), or (n, k) with a column for each class or cell

    @classmethod
    def joined(cls, parts: list["ScoredShard"]) -> "ScoredShard":
        """Parts that were taken from one shard, one after another."""
        first, *others = parts
        if not others:
            return first
        per_row = ("codes", "weights", "people", "person_totals")
        names = [name for name in per_row if getattr(first.cells, name) is not None]
        columns: dict[str, Any] = {
            name: frozen(np.concatenate([getattr(part.cells, name) for part in parts])) for name in names
        }
        return cls(replace(first.cells, **columns), np.concatenate([part.scores for part in parts]))

    def by_layer(self) -> "ScoredShard":
        """With a row that is spread over two cells as two weighted rows."""
        return self.joined([ScoredShard(layer, self.scores) for layer in self.cells.layers])


@dataclass(frozen=True)
class ScoredRows:
    shards: Shards[ScoredShard]
    table: CellTable

    @classmethod
    def of(cls, shards: Shards[ScoredShard]) -> "ScoredRows":
        """The scores are computed once, and held where they lie."""
        kept = shards.keep()
        return cls(kept, kept.total(_table))

    @classmethod
    def in_memory(cls, cells: Cells, scores: Array) -> "ScoredRows":
        return cls.of(InMemory(ScoredShard(cells, scores)))

    def whole(self) -> ScoredShard:
        """All the rows at once, for work that cannot be done shard by shard."""
        return self.shards.only()

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum over the shards of `function(cells, scores, *arguments)`."""
        return self.shards.total(_apply, function, *arguments)

    def rescored(self, function: Callable[..., Array], *arguments: Any) -> "ScoredRows":
        """The same rows with the scores `function(scores, *arguments)`."""
        return ScoredRows(self.shards.map(_rescored, function, *arguments), self.table)

    def counted(self) -> "ScoredRows":
        """The same rows, each in the cell of its own label and not spread by its risk."""
        return ScoredRows(self.shards.map(_counted), self.table)

    def selected_shares(self) -> Array:
        """(n_cells,): the share of each cell's weight whose score is above 0."""
        return self.table.means(self.total(_selected)).ravel()

    def quantiles(self, n_parts: int) -> Array:
        """The middle score of each of so many equal parts of the rows. Of several shards, it is a merge of theirs."""
        levels = (np.arange(n_parts) + 0.5) / n_parts
        sizes, quantiles = zip(*self.shards.map(_quantiles, levels).collect(), strict=True)
        pooled = np.concatenate(quantiles)
        order = pooled.argsort(kind="stable")
        ranks = np.repeat(sizes, n_parts)[order].cumsum()
        return np.asarray(pooled[order][ranks.searchsorted(levels * ranks[-1])])


def _table(shard: ScoredShard) -> CellTable:
    return shard.cells.table


def _apply(shard: ScoredShard, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*shard, *arguments)


def _rescored(shard: ScoredShard, function: Callable[..., Array], *arguments: Any) -> ScoredShard:
    return ScoredShard(shard.cells, function(shard.scores, *arguments))


def _counted(shard: ScoredShard) -> ScoredShard:
    return ScoredShard(replace(shard.cells, risks=None), shard.scores)


def _selected(cells: Cells, scores: Array) -> Array:
    return cells.sums(scores > 0)


def _quantiles(shard: ScoredShard, levels: Array) -> tuple[int, Array]:
    return len(shard.scores), np.quantile(shard.scores, levels)
