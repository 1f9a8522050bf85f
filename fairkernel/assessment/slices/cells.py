"""Rows with equal features merged into cells, in an order that follows their content."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.slices.bins import Binned
from fairkernel.data.features import row_hashes
from fairkernel.kernels.slices import HITS, ROWS, SQUARES, WEIGHT

# After the kernels' four sums come those of products over independent units, for the sandwich variance.
WEIGHT_BY_WEIGHT, WEIGHT_BY_HITS, HITS_BY_HITS = range(4, 7)
COPIED_SQUARES = 7  # the squared weights, times how often the whole data were repeated

_SMALL_CELL = 20  # up to this many equal rows are always one unit: a slice has several, so little power is lost
_PLAUSIBLE_EXCESS = 4  # related columns may well fill a cell this many times fuller than unrelated ones would
_TELLING_COUNTS = 12  # this many counts share a divisor by chance about once in 4,000


class SliceCells(NamedTuple):
    codes: Array  # (n_columns, n_cells)
    sums: Array  # (8, n_cells)


def merge_rows(columns: list[Binned], hits: Array, weights: Array | None) -> SliceCells:
    """A cell is one unit of evidence, as its rows may be copies, unless coarse features explain its size."""
    hashes = row_hashes({position: column.values for position, column in enumerate(columns)})
    order = np.argsort(hashes) if weights is None else np.lexsort((weights, hits, hashes))
    hashes = hashes[order]
    starts = np.append(0, (hashes[1:] != hashes[:-1]).nonzero()[0] + 1)
    first_rows = order[starts]

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    weight = np.ones(len(hits)) if weights is None else weights[order] / weights.max()
    hit_weight = weight * hits[order]
    sums = np.empty((8, len(starts)))
    sums[WEIGHT] = total(weight)
    sums[HITS] = total(hit_weight)
    sums[ROWS] = np.diff(starts, append=len(hits))
    sums[SQUARES] = total(weight**2)
    crowded = _are_crowded(columns, first_rows, sums)
    n_hits = total(hits[order].astype(np.int64))
    copies = _common_copies(np.append(n_hits, sums[ROWS].astype(np.int64) - n_hits))
    hit_squares = copies * total(hit_weight**2)
    sums[COPIED_SQUARES] = copies * sums[SQUARES]
    sums[WEIGHT_BY_WEIGHT] = np.where(crowded, sums[COPIED_SQUARES], sums[WEIGHT] ** 2)
    sums[WEIGHT_BY_HITS] = np.where(crowded, hit_squares, sums[WEIGHT] * sums[HITS])
    sums[HITS_BY_HITS] = np.where(crowded, hit_squares, sums[HITS] ** 2)
    return SliceCells(np.array([column.codes.take(first_rows) for column in columns]), sums)


def _common_copies(counts: Array) -> int:
    """How often the whole data were repeated, judged by how often each distinct row occurs."""
    return int(np.gcd.reduce(counts)) if np.count_nonzero(counts) >= _TELLING_COUNTS else 1


def _are_crowded(columns: list[Binned], first_rows: Array, sums: Array) -> Array:
    """Which cells are large because the features are coarse, and not because rows were copied."""
    large = sums[ROWS] > _SMALL_CELL
    if not large.any():
        return np.asarray(large)
    weight, hits, rows = sums[:, large][[WEIGHT, HITS, ROWS]]
    if rows[(hits > 0) & (hits < weight)].sum() > rows.sum() / 2:  # copies would agree in their outcome
        return np.asarray(large)
    expected = np.full(len(rows), sums[ROWS].sum())
    for column in columns:
        ordered = np.sort(column.values)
        own = column.values[first_rows[large]]
        expected *= (ordered.searchsorted(own, "right") - ordered.searchsorted(own)) / len(ordered)
    large[large.nonzero()] = rows <= _PLAUSIBLE_EXCESS * expected
    return np.asarray(large)
