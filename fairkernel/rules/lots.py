"""The decisions that are left to chance."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array

_OUTPUT_SALT = np.uint64(0x9E3779B97F4A7C15)  # far from the small numbers by which slots change a hash


def is_by_lot(chances: Array) -> Array:
    """(n,), from the chances of a positive decision (n,) or of each class (n, k)."""
    is_open = chances > 0
    is_open &= chances < 1
    if chances.ndim == 1:
        return is_open
    by_row = np.zeros(len(chances), bool)
    by_row[np.flatnonzero(is_open) // chances.shape[1]] = True  # few are open, and `any` is slow along short rows
    return by_row


class Split(NamedTuple):
    """n rows, split into those that are sure of their decision and the m that are decided by lot."""

    decisions: Array  # (n,): right for the sure rows
    by_lot: Array  # (m,): the positions of the others
    chances: Array  # (m,) or (m, k)

    @classmethod
    def of(cls, chances: Array) -> "Split":
        """From every row's chances, (n,) or (n, k)."""
        decisions = (chances == 1).view(np.int8) if chances.ndim == 1 else chances.argmax(axis=1)
        by_lot = is_by_lot(chances).nonzero()[0]
        return cls(decisions, by_lot, chances[by_lot])


class Undrawn(NamedTuple):
    """One shard's decisions before the draw. m of its n rows are decided by lot."""

    decisions: Array  # (n,): right for the other rows
    by_lot: Array  # (m,): their positions
    chances: Array  # (m,) or (m, k)
    hashes: Array  # (m,): what their draws follow from


class Lots(NamedTuple):
    """An entry for each row and output whose chance is between 0 and 1. Yes or no is one output."""

    rows: Array
    outputs: Array
    chances: Array
    starts: Array  # a row's draw gives this output if it lies within `chances` above this
    row_hashes: Array

    @classmethod
    def of(cls, chances: Array, hashes: Array) -> "Lots":
        """`chances` is (n,) or (n, k). `hashes` are those of the rows that `is_by_lot`."""
        by_lot = np.flatnonzero(is_by_lot(chances))
        table = chances.reshape(len(chances), -1)[by_lot]
        among, outputs = np.nonzero((table > 0) & (table < 1))
        starts = table.cumsum(axis=1) - table
        return cls(by_lot[among], outputs, table[among, outputs], starts[among, outputs], hashes[among])

    @property
    def blocks(self) -> Array:
        """The same for the entries of identical rows in one output."""
        return np.asarray(self.row_hashes + self.outputs.astype(np.uint64) * _OUTPUT_SALT)
