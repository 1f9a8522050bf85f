"""Rows in bands, by their two cheapest classes and the margin between them. Bands widen away from the boundary."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels.choices import rank_classes
from fairkernel.postprocessing.classes.measured import Placed, rows_per_block
from fairkernel.support.errors import checked
from fairkernel.support.threads import fill_blocks

_GROWTH = 1.5  # of each band over the one before: a split band then holds at most half as many rows as were moved
_SAME_KEY = 1e-9  # rows whose keys differ only by rounding stay in one band
_LEAST_BLOCK = 5  # this many tied rows get a band to themselves,
_BLOCK_SHARE = 0.02  # unless they are under this share of the rows between them and the boundary


def keys_of(chances: Array, parts: Array, tables: Array) -> Array:
    """(n,): each row's place among the bands, as `rank_classes` gives it."""
    keys = np.empty(len(chances))
    fixed = frozen(tables)

    def rank(own_chances: Array, own_parts: Array, out: Array) -> int:
        return rank_classes(own_chances, own_parts, fixed, out)

    checked(fill_blocks(rank, chances, frozen(parts), keys, size=rows_per_block(chances)))
    return keys


def cheapest(keys: Array, n_classes: int) -> Array:
    return np.asarray(keys.astype(np.int64) // n_classes % n_classes)


class Bands(NamedTuple):
    edges: Array  # (b, 2), ascending: a band holds the keys from the first up to the second
    true: Any  # (b, n_cells), sparse: the share of all the weight that is in each cell
    expected: Array  # (b, d): the same by the rows' chances, for the cells of the band's part
    parts: Array  # (b,)

    @classmethod
    def of(cls, chances: Array, placed: Placed, tables: Array, narrowest: int) -> "Bands":
        """The band at a boundary holds about `narrowest` rows."""
        keys = keys_of(chances, placed.parts, tables)
        order = keys.argsort()
        keys = keys[order]
        firsts = _first_rows(keys, narrowest)
        pairs = np.floor(keys[firsts])
        between = (keys[firsts[1:] - 1] + keys[firsts[1:]]) / 2
        is_same_pair = pairs[1:] == pairs[:-1]
        lows = np.append(pairs[0], np.where(is_same_pair, between, pairs[1:]))
        highs = np.append(np.where(is_same_pair, between, pairs[:-1] + 1), pairs[-1] + 1)

        ends = np.append(firsts, len(keys))
        weights = placed.weights[order]
        expected = csr_array((weights, order, ends), shape=(len(firsts), len(keys))) @ chances
        true = csr_array((weights, placed.codes[order], ends), shape=(len(firsts), len(tables) * chances.shape[1]))
        true.sum_duplicates()
        return cls(np.column_stack([lows, highs]), true, expected, placed.parts[order[firsts]])

    def costs(self, tables: Array) -> Array:
        """(b, k): the expected cost of giving each band each class."""
        starts = self.parts.searchsorted(np.arange(1, len(tables)))
        return np.concatenate(
            [own @ table.T for own, table in zip(np.split(self.expected, starts), tables, strict=True)]
        )


def _first_rows(keys: Array, narrowest: int) -> Array:
    """The position of each band's first row among the sorted keys."""
    blocks = np.flatnonzero(np.diff(keys, prepend=-1.0) > _SAME_KEY)  # of tied rows
    sizes = np.diff(blocks, append=len(keys))
    starts_pair = np.diff(np.floor(keys[blocks]), prepend=-1.0) > 0
    ranks = blocks - np.maximum.accumulate(blocks * starts_pair)
    steps = np.floor(np.log1p(ranks * ((_GROWTH - 1) / narrowest)) / np.log(_GROWTH))
    is_large = sizes >= np.maximum(_BLOCK_SHARE * ranks, _LEAST_BLOCK)
    is_first = starts_pair | is_large
    is_first[1:] |= is_large[:-1] | (steps[1:] != steps[:-1])
    return np.asarray(blocks[is_first])
