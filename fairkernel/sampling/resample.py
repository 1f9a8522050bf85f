"""Copying and dropping rows (Kamiran and Calders, 2012)."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells, Target, read_cells
from fairkernel.data.columns import frozen
from fairkernel.data.selection import nearest_rows
from fairkernel.kernels import copy_counts, repeat_rows
from fairkernel.sampling.scores import ranking_keys, read_scored_cells, read_scores
from fairkernel.sampling.targets import expected_sizes, require_rows, whole_sizes
from fairkernel.support.arguments import seed
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, row_blocks

_LARGEST_BYTE = np.iinfo(np.uint8).max


def target_sizes(cells: Cells, strength: float, max_copies: int | None) -> Array:
    expected = expected_sizes(cells.totals, strength)
    require_rows(cells.totals, expected, cells.layout)
    return whole_sizes(cells.counts, expected, cells.layout, max_copies)


def resample(cells: Cells, scores: Array, sizes: Array, return_counts: bool) -> Array:
    """A cell that shrinks loses its nearest rows. One that grows takes whole copies, then its nearest once more."""
    counts = cells.counts.ravel()
    wanted = sizes.ravel()
    shrinks = wanted < counts
    whole, extra = np.divmod(wanted, np.maximum(counts, 1))
    quotas = np.where(shrinks, counts - wanted, extra)
    near = nearest_rows(cells.codes, scores, counts, quotas)

    # For each cell: how often a row appears, and how often one of the nearest does.
    copies = np.where(shrinks[:, None], [1, 0], whole[:, None] + [0, 1])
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
) -> Array:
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
        Give how often each row appears, to use as weights.

    Returns
    -------
    ndarray of shape (n_rows,)
        Row numbers, ascending and with repeats, or the counts.
    """
    cells = read_scored_cells(y, scores, sensitive_features, control_features, pos_label)
    keys = ranking_keys(cells, read_scores(scores, y, cells.layout, pos_label))
    return resample(cells, keys, target_sizes(cells, strength, max_copies), return_counts)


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
) -> Array:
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
        Give how often each row appears, to use as weights.
    random_state : int or None
        The seed. None draws a new one.

    Returns
    -------
    ndarray of shape (n_rows,)
        Row numbers, ascending and with repeats, or the counts.
    """
    cells = read_cells(y, sensitive_features, control_features, None, pos_label, target=Target.CLASSES)
    keys = frozen(np.random.default_rng(seed(random_state)).random(len(cells)))
    return resample(cells, keys, target_sizes(cells, strength, max_copies), return_counts)
