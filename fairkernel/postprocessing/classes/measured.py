"""The rows that a rule for several classes is chosen on."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen

_BLOCK_ENTRIES = 80_000  # of chances: most of a millisecond's work, which repays a thread


class Placed(NamedTuple):
    """Where the rows truly are. A part is a run of d cells that prediction cannot tell apart.

    With groups at prediction each slot is a part, and its cells are the classes. Without, all cells are one part.
    """

    codes: Array  # (n,): each row's cell
    parts: Array  # (n,) int32
    own: Array  # (n,) int32: its cell's position in its part
    weights: Array  # (n,): above 0, with a sum of 1
    n_parts: int

    @classmethod
    def of(cls, cells: Cells, cells_per_part: int) -> "Placed":
        parts, own = np.divmod(cells.codes.astype(np.int32, copy=False), np.int32(cells_per_part))
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        n_parts = cells.size // cells_per_part
        return cls(cells.codes, frozen(parts), frozen(own), frozen(weights / weights.sum()), n_parts)


def as_tables(by_cell: Array, n_parts: int) -> Array:
    """From the axes of `Constraints`, (chosen class, ...cells), to the kernels' (part, chosen class, cell)."""
    return frozen(by_cell.reshape(len(by_cell), n_parts, -1).swapaxes(0, 1))


def rows_per_block(chances: Array) -> int:
    return int(_BLOCK_ENTRIES // chances.shape[1]) + 1
