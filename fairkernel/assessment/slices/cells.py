"""Rows with equal features merged into cells, in an order that follows their content."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.slices.bins import Binned
from fairkernel.assessment.slices.copies import common_copies, rate_scatter, size_scatter
from fairkernel.data.hashing import row_hashes
from fairkernel.kernels.slices import HITS, ROWS, SQUARES, WEIGHT

# After the kernels' four sums come those of products over independent units, for the sandwich variance.
WEIGHT_BY_WEIGHT, WEIGHT_BY_HITS, HITS_BY_HITS = range(4, 7)
COPIED_SQUARES = 7  # the squared weights, each times the rows that vary as one with it

_SMALL_CELL = 20  # up to this many equal rows are always one unit: a slice has several, so little power is lost
_PLAUSIBLE_EXCESS = 4  # related columns may well fill a cell this many times fuller than unrelated ones would


class SliceCells(NamedTuple):
    codes: Array  # (n_columns, n_cells)
    sums: Array  # (8, n_cells)


def merge_rows(
    columns: list[Binned], hits: Array, weights: Array | None, people: Array | None, *, are_frequencies: bool
) -> SliceCells:
    """The rows of one person are one unit of evidence.

    Without `people` a cell is, as its rows may be copies, unless coarse features explain its size. Frequencies count
    observed rows, so nothing is guessed about those.
    """
    hashes = row_hashes({position: column.values for position, column in enumerate(columns)})
    order = np.argsort(hashes) if weights is None else np.lexsort((weights, hits, hashes))
    hashes = hashes[order]
    starts = np.append(0, (hashes[1:] != hashes[:-1]).nonzero()[0] + 1)
    first_rows = order[starts]

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    ones = np.ones(len(hits))
    weight = ones if weights is None else weights[order] / (1 if are_frequencies else weights.max())
    shares = ones if are_frequencies else weight  # as `Cells.row_shares`
    hit_weight = weight * hits[order]
    sums = np.empty((8, len(starts)))
    sums[WEIGHT] = total(weight)
    sums[HITS] = total(hit_weight)
    sums[ROWS] = sums[WEIGHT] if are_frequencies else np.diff(starts, append=len(hits))
    sums[SQUARES] = total(weight * shares)
    codes = np.array([column.codes.take(first_rows) for column in columns])
    if people is not None or are_frequencies:
        # As if a person's rows all had one outcome, which is the most that they can vary, in whatever cells they lie.
        squares = weight if people is None else weight * np.bincount(people[order], shares)[people[order]]
        sums[[WEIGHT_BY_WEIGHT, COPIED_SQUARES]] = total(squares)
        sums[[WEIGHT_BY_HITS, HITS_BY_HITS]] = total(squares * hits[order])
        return SliceCells(codes, sums)
    crowded = _are_crowded(columns, first_rows, sums)
    n_hits = total(hits[order].astype(np.int64))
    repeats = common_copies(np.append(n_hits, sums[ROWS].astype(np.int64) - n_hits))
    rows = sums[ROWS] / repeats
    uneven = rate_scatter(codes[:, crowded], n_hits[crowded] / repeats, rows[crowded]).factor()
    if uneven > 1:
        uneven = min(uneven, size_scatter([column.values[first_rows] for column in columns], rows).factor())
    copies = repeats * np.minimum(uneven, rows)
    hit_squares = copies * total(hit_weight**2)
    sums[COPIED_SQUARES] = copies * sums[SQUARES]
    sums[WEIGHT_BY_WEIGHT] = np.where(crowded, sums[COPIED_SQUARES], sums[WEIGHT] ** 2)
    sums[WEIGHT_BY_HITS] = np.where(crowded, hit_squares, sums[WEIGHT] * sums[HITS])
    sums[HITS_BY_HITS] = np.where(crowded, hit_squares, sums[HITS] ** 2)
    return SliceCells(codes, sums)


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
