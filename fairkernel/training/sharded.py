"""The rows of a logistic run, in one shard or in many. Margins stay in their shards, and only sums come back."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.data.shards import Shards
from fairkernel.linear.boundary import Band, CellDesign
from fairkernel.linear.design import Design
from fairkernel.linear.matrix import not_finite

Margins = Shards[Array]


class ShardedDesign:
    """`CellDesign` for all shards together. There are k cells."""

    def __init__(self, matrices: Rows, shift: Array, table: CellTable) -> None:
        self.shards = matrices.shards.map(_cell_design, shift).keep()
        self.table = table
        self.n_columns = len(shift)
        self.totals = table.totals.ravel()
        self._inverse_totals = 1 / np.where(self.totals > 0, self.totals, np.inf)

    def per_weight(self, sums: Array) -> Array:
        """From sums (..., k) to means, which are 0 for an empty cell."""
        return np.asarray(sums * self._inverse_totals)

    def margins(self, coef: Array) -> Margins:
        return self.shards.map(_margins, coef)

    def scored(self, coef: Array) -> ScoredRows:
        """The rows with their margins, which must be finite."""
        return ScoredRows(self.shards.map(_scored, coef), self.table)

    def means(self, margins: Margins) -> Array:
        """(k,): the share of each cell that is selected."""
        return self.per_weight(self.shards.total(CellDesign.selected, margins))

    def band(self, margins: Margins, widths: Array) -> Band:
        band: Band = self.shards.total(CellDesign.band, margins, widths)
        return band

    def mean_changes(self, margins: Margins, changes: Margins, n_points: int) -> Array:
        """(n_points, k): how the means move at evenly spaced points, up to `margins + changes`."""
        return self.per_weight(self.shards.total(CellDesign.gains, margins, changes, n_points))


def moved(margins: Margins, changes: Margins, share: float) -> Margins:
    """`margins + share * changes`, held so that a later move does not repeat the earlier ones."""
    return margins.map(_moved, changes, share).keep()


def _cell_design(shard: Shard, shift: Array) -> CellDesign:
    return CellDesign(Design(shard.X, shift), shard.cells)


def _margins(shard: CellDesign, coef: Array) -> Array:
    return shard.design.margins(coef)


def _scored(shard: CellDesign, coef: Array) -> ScoredShard:
    margins = shard.design.margins(coef)
    if not np.isfinite(margins).all():
        raise not_finite()
    return ScoredShard(shard.cells, margins)


def _moved(margins: Array, changes: Array, share: float) -> Array:
    return np.asarray(margins + share * changes)
