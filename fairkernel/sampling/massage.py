"""Relabelling rows (Kamiran and Calders, 2012)."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.against_rest import merged_classes
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.data.labels import LabelColumn, outcomes
from fairkernel.data.selection import nearest_rows
from fairkernel.kernels.relabelling import Heaps, cheapest_moves
from fairkernel.sampling.scores import ClassScores, ranking_keys, read_scored_cells, read_scores
from fairkernel.sampling.targets import expected_sizes, whole_sizes
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks


def massage(
    y: Any,
    scores: Any,
    *,
    sensitive_features: Any,
    control_features: Any = None,
    pos_label: Any = None,
    strength: float = 1.0,
) -> Array:
    """Change the fewest labels that give every group the same share of each class.

    Rows move only from a group's surplus classes to those it lacks. The rows and their new classes are those that
    lose the least score in total, which for two labels are the rows nearest the boundary.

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
        Two labels need it unless they are 0/1, -1/1 or booleans. Of more, it sets one class against the rest,
        and a row that loses that class gets its best other one, so `scores` needs a column per class.
    strength : float
        The part of the gap to close, from 0 to 1.

    Returns
    -------
    ndarray of shape (n_rows,)
        A copy of `y` with those labels changed.
    """
    cells = read_scored_cells(y, scores, sensitive_features, control_features, pos_label)
    given = read_scores(scores, y, cells.layout, pos_label)
    excess = cells.counts - whole_sizes(cells.counts, expected_sizes(cells.totals, strength), cells.layout)
    if cells.layout.has_several_classes:
        assert isinstance(given, ClassScores)
        return outcomes(y, cells.layout.classes, pos_label).take(cheapest_labels(cells, given.values, excess))

    # With one class to move to, the cheapest rows are the nearest, which are found far sooner.
    flipped = nearest_rows(cells.codes, ranking_keys(cells, given), cells.counts.ravel(), np.maximum(excess, 0).ravel())
    if merged_classes(y, cells.layout, pos_label) is None:
        return outcomes(y, cells.layout.classes, pos_label).take(cells.labels ^ flipped)
    if not isinstance(given, ClassScores):
        raise ValueError(
            f"y has several classes, and one column of scores cannot say which a row gets when it loses {pos_label!r}. "
            f"Pass a column of scores per class, or pass y == {pos_label!r} for labels of yes and no."
        )
    return _flipped_against_rest(y, given, np.flatnonzero(flipped), pos_label)


def _flipped_against_rest(y: Any, scores: ClassScores, rows: Array, pos_label: Any) -> Array:
    """These rows gain the positive class, or lose it for their best other one. The others keep their own labels."""
    positive = scores.classes.index(pos_label)
    labels = LabelColumn.read(y, "y", pos_label).positions(scores.classes).copy()
    others = scores.values[rows]
    others[:, positive] = -np.inf
    labels[rows] = np.where(labels[rows] == positive, others.argmax(axis=1), positive)
    return outcomes(y, scores.classes, pos_label).take(labels)


def cheapest_labels(cells: Cells, scores: Array, excess: Array) -> Array:
    """(n,): each row's class, once every cell has shed its `excess` at the least loss of the (n, k) scores."""
    n_classes = cells.layout.n_classes
    excess = excess.reshape(-1, n_classes)
    movable_counts = cells.counts.reshape(excess.shape) * (excess > 0)
    movable = np.flatnonzero((excess > 0).take(cells.codes))
    slots = (cells.codes[movable] // n_classes).astype(np.min_scalar_type(len(excess)))  # small types sort by radix
    rows_by_slot = np.split(movable[slots.argsort(kind="stable")], movable_counts.sum(axis=1).cumsum()[:-1])
    labels = cells.labels

    def relabel(slot: int) -> None:
        rows = rows_by_slot[slot]
        heaps = Heaps.empty(movable_counts[slot], excess[slot])
        work = np.empty((3, n_classes))
        tallies = np.empty((2, n_classes), np.int64)
        moved = np.empty(len(rows), np.int32)
        checked(cheapest_moves(frozen(labels[rows]), scores.take(rows, 0), excess[slot], heaps, work, tallies, moved))
        labels[rows] = moved

    map_blocks(relabel, np.flatnonzero(excess.any(axis=1)).tolist())
    return labels
