"""What is known of each cell without its rows. Tables add, so shards and folds are summed alike."""

from dataclasses import dataclass

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.groups import Layout


@dataclass(frozen=True)
class CellTable:
    """Each array has the axes (stratum, group, class) of the layout."""

    layout: Layout
    totals: Array  # the weight
    squares: Array  # the summed squared weight of the people, from which standard errors follow
    counts: Array  # the rows

    def __add__(self, other: "CellTable") -> "CellTable":
        layout = self.layout if self.layout == other.layout else self.layout.union(other.layout)
        own = self._placed_in(layout)
        added = other._placed_in(layout)
        return CellTable(layout, own.totals + added.totals, own.squares + added.squares, own.counts + added.counts)

    def _placed_in(self, layout: Layout) -> "CellTable":
        return CellTable(
            layout, *(self.layout.spread(sums, layout) for sums in (self.totals, self.squares, self.counts))
        )

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def class_totals(self) -> Array:
        return np.asarray(self.totals.sum(axis=(0, 1)))

    def means(self, sums: Array) -> Array:
        """Weighted sums over each cell as means, which are 0 in an empty cell."""
        return np.asarray(sums / np.where(self.totals > 0, self.totals, 1.0))

    def warn_of_measurements(self) -> None:
        """For the table of all rows. Weights may count rows, so the larger of the two totals is taken."""
        self.layout.warn_of_measurements(max(self.n_rows, self.totals.sum()))
