"""Relabelling rows (Kamiran and Calders, 2012)."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.labels import LabelColumn, outcomes
from fairkernel.data.reading import require_in_memory
from fairkernel.sampling.moves import cheapest_classes
from fairkernel.sampling.ranked_rows import RankedRows, RankedShard
from fairkernel.sampling.scores import ClassScores, scored_classes
from fairkernel.sampling.targets import expected_sizes, whole_sizes
from fairkernel.support.threads import map_blocks


def massage(
    y: Any,
    scores: Any,
    *,
    sensitive_features: Any,
    control_features: Any = None,
    pos_label: Any = None,
    strength: float = 1.0,
) -> Any:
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
    array of shape (n_rows,)
        A copy of `y` with those labels changed. Dask input gives lazy labels, as `reweigh` gives weights; of several
        classes it needs `pos_label`.
    """
    columns = {"y": y, "scores": scores, "sensitive_features": sensitive_features, "control_features": control_features}
    rows = RankedRows.read(columns, pos_label)
    table = rows.table
    excess = table.counts - whole_sizes(table.counts, expected_sizes(table.totals, strength), table.layout)
    labels = outcomes(rows.first_label, table.layout.classes, pos_label)
    if table.layout.has_several_classes:
        require_in_memory(
            columns,
            "but the cheapest moves among several classes need all the scores at once. Pass pos_label to equalise one "
            "class, use preferential_sample or reweigh, or call .compute() first.",
        )
        cells, _, given = rows.shards.only()
        assert isinstance(given, ClassScores)
        return labels.take(cheapest_labels(cells, given.values, excess))

    # With one class to move to, the cheapest rows are the nearest, which are found far sooner.
    quotas = np.maximum(excess, 0).ravel()
    if (classes := rows.merged_classes(pos_label)) is None:
        return rows.per_row(_flipped, quotas, labels, like=labels[:0])
    if not rows.has_class_scores:
        raise ValueError(
            f"y has several classes, and one column of scores cannot say which a row gets when it loses {pos_label!r}. "
            f"Pass a column of scores per class, or pass y == {pos_label!r} for labels of yes and no."
        )
    labels = outcomes(rows.first_label, scored_classes(rows.first_label, table.layout, pos_label, classes), pos_label)
    return rows.per_row(_flipped_against_rest, quotas, labels, pos_label, like=labels[:0])


def _flipped(shard: RankedShard, labels: Array) -> Array:
    return labels.take(shard.cells.labels ^ shard.nearest())


def _flipped_against_rest(shard: RankedShard, classes: Array, pos_label: Any) -> Array:
    """The nearest rows gain the positive class, or lose it for their best other one. The others keep their labels."""
    scores = shard.scores
    assert isinstance(scores, ClassScores)
    rows = np.flatnonzero(shard.nearest())
    positive = scores.classes.index(pos_label)
    labels = LabelColumn.read(shard.y, "y", pos_label, is_whole=False).positions(scores.classes).copy()
    others = scores.values[rows]
    others[:, positive] = -np.inf
    labels[rows] = np.where(labels[rows] == positive, others.argmax(axis=1), positive)
    return classes.take(labels)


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
        labels[rows] = cheapest_classes(labels[rows], scores.take(rows, 0), excess[slot])

    map_blocks(relabel, np.flatnonzero(excess.any(axis=1)).tolist())
    return labels
