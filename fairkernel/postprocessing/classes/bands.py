"""Rows in bands, by their two cheapest classes and the margin between them. Bands widen away from the boundary."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels.choices import rank_classes
from fairkernel.postprocessing.classes.measured import Placed, PlacedRows, rows_per_block, summed_by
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
    def of(cls, chances: PlacedRows, tables: Array, narrowest: int) -> "Bands":
        """The band at a boundary holds about `narrowest` rows. Each shard proposes bands, and sums the merged ones."""
        ranked = chances.map(_rank, tables).keep()
        runs = _Runs.merged(ranked.map(_own_bands, narrowest, chances.n_rows).collect()).in_bands(narrowest)
        pairs = np.floor(runs.keys)
        between = (runs.before[1:] + runs.keys[1:]) / 2
        is_same_pair = pairs[1:] == pairs[:-1]
        lows = np.append(pairs[0], np.where(is_same_pair, between, pairs[1:]))
        highs = np.append(np.where(is_same_pair, between, pairs[:-1] + 1), pairs[-1] + 1)
        parts = pairs.astype(np.int32) // tables.shape[1] ** 2
        sums: _BandSums = ranked.total(_sum_bands, lows, parts)
        return cls(np.column_stack([lows, highs]), sums.true, sums.expected, parts)

    def costs(self, tables: Array) -> Array:
        """(b, k): the expected cost of giving each band each class."""
        starts = self.parts.searchsorted(np.arange(1, len(tables)))
        return np.concatenate(
            [own @ table.T for own, table in zip(np.split(self.expected, starts), tables, strict=True)]
        )


class _Ranked(NamedTuple):
    """One shard's rows."""

    chances: Array
    placed: Placed
    order: Array
    keys: Array  # in that order, which is ascending


class _Runs(NamedTuple):
    """Runs of rows in the order of their keys. Each begins with a block of tied rows."""

    keys: Array  # of the first row
    before: Array  # the nearest key below that is known, or -1
    n_tied: Array  # the rows in the block
    sizes: Array  # the rows in the run

    @classmethod
    def of_ties(cls, keys: Array) -> "_Runs":
        before = np.append(-1.0, keys[:-1])
        firsts = np.flatnonzero(keys - before > _SAME_KEY)
        sizes = np.append(firsts[1:], len(keys))
        sizes -= firsts
        return cls(keys.take(firsts), before.take(firsts), sizes, sizes)

    @classmethod
    def merged(cls, by_shard: list["_Runs"]) -> "_Runs":
        """As if each run's rows all lay at its first key."""
        columns = list(map(np.concatenate, zip(*by_shard, strict=True)))
        order = columns[0].argsort(kind="stable")
        keys, before, n_tied, sizes = (column[order] for column in columns)
        previous = np.append(-1.0, keys[:-1])
        firsts = np.flatnonzero(keys - previous > _SAME_KEY)
        before = np.maximum(np.maximum.reduceat(before, firsts), previous[firsts])
        return cls(keys[firsts], before, np.add.reduceat(n_tied, firsts), np.add.reduceat(sizes, firsts))

    def in_bands(self, narrowest: float) -> "_Runs":
        """Joined into one run for each band."""
        starts = self.sizes.cumsum() - self.sizes
        starts_pair = np.diff(np.floor(self.keys), prepend=-1.0) > 0
        ranks = starts - np.maximum.accumulate(starts * starts_pair)
        steps = np.floor(np.log1p(ranks * ((_GROWTH - 1) / narrowest)) / np.log(_GROWTH))
        is_large = self.n_tied >= np.maximum(_BLOCK_SHARE * ranks, _LEAST_BLOCK)
        is_first = starts_pair | is_large
        is_first[1:] |= is_large[:-1] | (steps[1:] != steps[:-1])
        firsts = np.flatnonzero(is_first)
        return _Runs(self.keys[firsts], self.before[firsts], self.n_tied[firsts], np.add.reduceat(self.sizes, firsts))


@dataclass(frozen=True)
class _BandSums:
    true: Any
    expected: Array

    def __add__(self, other: "_BandSums") -> "_BandSums":
        return _BandSums(self.true + other.true, self.expected + other.expected)


def _rank(chances: Array, placed: Placed, tables: Array) -> _Ranked:
    keys = keys_of(chances, placed.parts, tables)
    order = keys.argsort()
    return _Ranked(chances, placed, order, keys.take(order))


def _own_bands(rows: _Ranked, narrowest: int, n_rows: int) -> _Runs:
    return _Runs.of_ties(rows.keys).in_bands(max(narrowest * (len(rows.keys) / n_rows), 1))


def _sum_bands(rows: _Ranked, lows: Array, parts: Array) -> _BandSums:
    chances, placed, order, keys = rows
    ends = np.append(keys.searchsorted(lows), len(keys))
    # The rows are read in their own order, since jumping about in them is several times slower.
    bands = np.empty(len(keys), np.int32)
    bands[order] = np.arange(len(lows), dtype=np.int32).repeat(np.diff(ends))
    d = chances.shape[1]
    expected = summed_by(bands, len(lows), placed.weights, chances)
    own = np.bincount(bands * d + placed.own, placed.weights, expected.size)
    filled = np.flatnonzero(own)
    in_band, cells = np.divmod(filled, d)
    true = csr_array((own[filled], (in_band, parts[in_band] * d + cells)), shape=(len(lows), placed.n_parts * d))
    return _BandSums(true, expected)
