"""From a row's logits to its chance of each class."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.postprocessing.classes.bands import cheapest, keys_of
from fairkernel.postprocessing.classes.calibration import calibrated
from fairkernel.postprocessing.classes.measured import rows_per_block
from fairkernel.support.threads import map_blocks, row_blocks


class CostRule(NamedTuple):
    """A row gets the class of least expected cost, unless it lies in one of the bands. Parts are as in `Placed`."""

    scalings: Array  # (n_parts, d + 1), as `calibrated` takes them
    tables: Array  # (n_parts, k, d): the cost of choosing each class in each cell
    band_edges: Array  # (b, 2), as in `Bands`
    band_shares: Array  # (b, k): the chance of each class

    @classmethod
    def without_bands(cls, scalings: Array, tables: Array) -> "CostRule":
        return cls(scalings, tables, np.empty((0, 2)), np.empty((0, tables.shape[1])))

    def with_parts_of(self, other: "CostRule") -> "CostRule":
        """With more parts after its own, which have no bands."""
        scalings = np.concatenate([self.scalings, other.scalings])
        return self._replace(scalings=scalings, tables=np.concatenate([self.tables, other.tables]))

    def chances(self, logits: Array, parts: Array) -> Array:
        """(n, k), from logits (n, d)."""
        n_classes = self.tables.shape[1]
        choices = np.concatenate([np.eye(n_classes), self.band_shares])
        out = np.empty((len(logits), n_classes))

        def fill(rows: slice) -> None:
            keys = keys_of(calibrated(logits[rows], parts[rows], self.scalings), parts[rows], self.tables)
            edges_passed = self.band_edges.ravel().searchsorted(keys, side="right")
            lines = np.where(edges_passed & 1, n_classes + (edges_passed >> 1), cheapest(keys, n_classes))
            choices.take(lines, axis=0, out=out[rows], mode="clip")

        map_blocks(fill, row_blocks(len(logits), rows_per_block(logits)))
        return out
