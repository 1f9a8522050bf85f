"""The rows that a rule for several classes is chosen on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.data.shards import Shards

_BLOCK_ENTRIES = 80_000  # of chances: most of a millisecond's work, which repays a thread


class Placed(NamedTuple):
    """Where the rows truly are. A part is a run of d cells that prediction cannot tell apart.

    With groups at prediction each slot is a part, and its cells are the classes. Without, all cells are one part.
    """

    codes: Array  # (n,): each row's cell
    parts: Array  # (n,) int32
    own: Array  # (n,) int32: its cell's position in its part
    weights: Array  # (n,): above 0, with a sum of 1 over all shards
    n_parts: int

    @classmethod
    def of(cls, cells: Cells, cells_per_part: int, total_weight: float) -> "Placed":
        parts, own = np.divmod(cells.codes.astype(np.int32, copy=False), np.int32(cells_per_part))
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        n_parts = cells.size // cells_per_part
        return cls(cells.codes, frozen(parts), frozen(own), frozen(weights / total_weight), n_parts)


@dataclass(frozen=True)
class PlacedRows:
    """The rows of all shards that have weight, with their logits or chances (n, d)."""

    shards: Shards[tuple[Array, Placed]]
    n_rows: int
    n_parts: int
    cells_per_part: int

    @classmethod
    def of(cls, rows: ScoredRows) -> "PlacedRows":
        shards = rows.shards.map(_placed, rows.table.totals.sum()).keep()
        sizes, widths = zip(*shards.map(_shape).collect(), strict=True)
        return cls(shards, sum(sizes), rows.table.totals.size // widths[0], widths[0])

    def map(self, function: Callable[..., Any], *arguments: Any) -> Shards[Any]:
        """`function(values, placed, *arguments)` for each shard."""
        return self.shards.map(_apply, function, *arguments)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.shards.total(_apply, function, *arguments)

    def with_values(self, function: Callable[..., Array], *arguments: Any) -> "PlacedRows":
        """The same rows with `function(values, parts, *arguments)`."""
        return replace(self, shards=self.map(_with_values, function, *arguments).keep())


def _placed(shard: ScoredShard, total_weight: float) -> tuple[Array, Placed] | None:
    cells, values = shard
    if cells.weights is not None and not cells.weights.all():
        kept = np.flatnonzero(cells.weights)
        cells, values = cells.take(kept), values[kept]
    return (values, Placed.of(cells, values.shape[1], total_weight)) if len(values) else None


def _shape(shard: tuple[Array, Placed]) -> tuple[int, ...]:
    return tuple(shard[0].shape)


def _apply(shard: tuple[Array, Placed], function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*shard, *arguments)


def _with_values(
    values: Array, placed: Placed, function: Callable[..., Array], *arguments: Any
) -> tuple[Array, Placed]:
    return function(values, placed.parts, *arguments), placed


def as_tables(by_cell: Array, n_parts: int) -> Array:
    """From the axes of `Constraints`, (chosen class, ...cells), to the kernels' (part, chosen class, cell)."""
    return frozen(by_cell.reshape(len(by_cell), n_parts, -1).swapaxes(0, 1))


def rows_per_block(chances: Array) -> int:
    return int(_BLOCK_ENTRIES // chances.shape[1]) + 1


def summed_by(codes: Array, n_codes: int, weights: Array, values: Array) -> Array:
    """(n_codes, k): the weighted sum of the rows of `values` (n, k) that have each code."""
    starts = np.arange(len(codes) + 1, dtype=codes.dtype)
    return np.asarray(csc_array((weights, codes, starts), shape=(n_codes, len(codes))) @ values)
