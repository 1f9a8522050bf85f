"""Copying and dropping rows (Kamiran and Calders, 2012)."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.data.per_row import INTEGERS
from fairkernel.data.reading import require_in_memory
from fairkernel.kernels import copy_counts, repeat_rows
from fairkernel.sampling.ranked_rows import RankedRows, RankedShard
from fairkernel.sampling.targets import expected_sizes, require_rows, whole_sizes
from fairkernel.support.arguments import seed
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, row_blocks

_LARGEST_BYTE = np.iinfo(np.uint8).max


class _Changes(NamedTuple):
    """A cell that shrinks loses its nearest rows. One that grows takes whole copies, then its nearest once more."""

    quotas: Array  # (n_cells,): how many rows are the nearest
    copies: Array  # (n_cells, 2): how often a row appears, and how often one of the nearest does

    @classmethod
    def of(cls, present: Array, sizes: Array) -> "_Changes":
        counts = present.ravel()
        wanted = sizes.ravel()
        shrinks = wanted < counts
        whole, extra = np.divmod(wanted, np.maximum(counts, 1))
        quotas = np.where(shrinks, counts - wanted, extra)
        return cls(quotas, np.where(shrinks[:, None], [1, 0], whole[:, None] + [0, 1]))


def target_sizes(table: CellTable, strength: float, max_copies: int | None) -> Array:
    expected = expected_sizes(table.totals, strength)
    require_rows(table.totals, expected, table.layout)
    return whole_sizes(table.counts, expected, table.layout, max_copies)


def resample(cells: Cells, keys: Array, sizes: Array) -> Array:
    """The numbers of the rows in memory that give the cells these sizes."""
    quotas, copies = _Changes.of(cells.counts, sizes)
    return _copied(RankedShard(cells, None, None, keys, quotas), copies, False)


def _sample(
    columns: dict[str, Any],
    pos_label: Any,
    seed: int | None,
    strength: float,
    max_copies: int | None,
    return_counts: bool,
) -> Any:
    if not return_counts:
        require_in_memory(
            columns,
            "which has no row numbers. Pass return_counts=True for how often each row appears, to use as weights.",
        )
    rows = RankedRows.read(columns, pos_label, seed)
    quotas, copies = _Changes.of(rows.table.counts, target_sizes(rows.table, strength, max_copies))
    return rows.per_row(_copied, quotas, copies, return_counts, like=INTEGERS)


def _copied(shard: RankedShard, copies: Array, return_counts: bool) -> Array:
    cells = shard.cells
    near = shard.nearest()
    fits_a_byte = not return_counts and copies.max() <= _LARGEST_BYTE  # less memory to write and read back
    per_row = np.empty(len(cells), np.uint8 if fits_a_byte else np.int64)
    blocks = row_blocks(len(cells))

    def count_block(rows: slice) -> int:
        return checked(copy_counts(cells.codes[rows], near[rows], copies, per_row[rows]))

    totals = map_blocks(count_block, blocks)
    if return_counts:
        return per_row

    indices = np.empty(len(cells), np.int64)
    destinations = np.split(indices, np.cumsum(totals)[:-1])

    def repeat_block(block: int) -> int:
        rows = blocks[block]
        return checked(repeat_rows(per_row[rows], rows.start, destinations[block]))

    map_blocks(repeat_block, range(len(blocks)))
    return indices


def preferential_sample(
    y: Any,
    scores: Any,
    *,
    sensitive_features: Any,
    control_features: Any = None,
    pos_label: Any = None,
    strength: float = 1.0,
    max_copies: int | None = None,
    return_counts: bool = False,
) -> Any:
    """Copy and drop rows until every group has the same share of each class.

    The rows copied and dropped are those nearest the boundary: the lowest-scored positives and highest-scored
    negatives, or of several classes those whose own class leads the best other by least. On ties the earlier row goes
    first. Groups keep their sizes and rows their labels.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Two labels, or up to 128 classes.
    scores : array-like of shape (n_rows,) or (n_rows, n_classes)
        One column that is higher for the positive label, or a column per class in sorted order, as `predict_proba`
        gives. A frame whose columns are named after the classes may have them in any order.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        Each row's group. Several columns give their intersections.
    control_features : array-like of shape (n_rows,) or (n_rows, n_columns), optional
        The strata within which groups are compared.
    pos_label : object, optional
        Two labels need it unless they are 0/1, -1/1 or booleans. Of more, it sets one class against the rest.
    strength : float
        The part of the gap to close, from 0 to 1.
    max_copies : int, optional
        No row appears more often than this.
    return_counts : bool
        Give how often each row appears, to use as weights. Dask collections need it.

    Returns
    -------
    array of shape (n_rows,)
        Row numbers, ascending and with repeats, or the counts. Those of Dask input are lazy, as in `reweigh`.
    """
    columns = {"y": y, "scores": scores, "sensitive_features": sensitive_features, "control_features": control_features}
    return _sample(columns, pos_label, None, strength, max_copies, return_counts)


def uniform_sample(
    y: Any,
    *,
    sensitive_features: Any,
    control_features: Any = None,
    pos_label: Any = None,
    strength: float = 1.0,
    max_copies: int | None = None,
    return_counts: bool = False,
    random_state: int | None = 0,
) -> Any:
    """As `preferential_sample`, but the rows to copy and drop are drawn at random.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Two labels, or up to 128 classes.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        Each row's group. Several columns give their intersections.
    control_features : array-like of shape (n_rows,) or (n_rows, n_columns), optional
        The strata within which groups are compared.
    pos_label : object, optional
        Two labels need it unless they are 0/1, -1/1 or booleans. Of more, it sets one class against the rest.
    strength : float
        The part of the gap to close, from 0 to 1.
    max_copies : int, optional
        No row appears more often than this.
    return_counts : bool
        Give how often each row appears, to use as weights. Dask collections need it.
    random_state : int or None
        The seed. None draws a new one.

    Returns
    -------
    array of shape (n_rows,)
        Row numbers, ascending and with repeats, or the counts. Those of Dask input are lazy, as in `reweigh`.
    """
    columns = {"y": y, "sensitive_features": sensitive_features, "control_features": control_features}
    return _sample(columns, pos_label, seed(random_state), strength, max_copies, return_counts)
