"""A ranker's scores, and from them each row's distance from the boundary."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.against_rest import merged_classes
from fairkernel.data.cells import Cells
from fairkernel.data.class_columns import class_columns
from fairkernel.data.columns import column_names, frozen, is_frame, is_mapping, numbers, split_columns
from fairkernel.data.groups import Layout
from fairkernel.data.labels import outcomes
from fairkernel.kernels.leads import class_leads
from fairkernel.support.errors import checked, listing
from fairkernel.support.threads import fill_blocks


class ClassScores(NamedTuple):
    """A score for each row and class."""

    values: Array  # (n, k), finite
    classes: tuple[Any, ...]  # of the columns. They are y's own, even where the cells merge the rest


Scores = ClassScores | Array  # the second is (n,), and higher for the positive label


def scored_classes(y: Any, layout: Layout, pos_label: Any, all_labels: set[Any] | None = None) -> tuple[Any, ...]:
    """The classes in the order of a classifier's columns. Two that have no order stay negative first."""
    labels = merged_classes(y, layout, pos_label, all_labels) or outcomes(y, layout.classes, pos_label).tolist()
    try:
        return tuple(sorted(labels))
    except TypeError:
        return tuple(labels)


def read_scores(scores: Any, y: Any, layout: Layout, pos_label: Any, all_labels: set[Any] | None = None) -> Scores:
    """If `y` is one shard of many, `all_labels` are those of them all."""
    columns = split_columns(scores, "scores")
    if len(columns) == 1 and not layout.has_several_classes:
        return numbers(columns[0], "scores", check=False)
    classes = scored_classes(y, layout, pos_label, all_labels)
    if len(columns) != len(classes):
        raise ValueError(
            f"scores needs a column for each of the {len(classes)} classes of y ({listing(list(map(repr, classes)))}), "
            f"as predict_proba gives; got {len(columns)}. One column will do for two labels, or with pos_label."
        )
    if type(scores) is np.ndarray and scores.dtype.kind == "f" and np.isfinite(scores).all():
        return ClassScores(frozen(scores.astype(float, copy=False)), classes)  # without a strided pass per column
    ordered = [numbers(columns[position], "scores") for position in _column_order(scores, classes)]
    return ClassScores(frozen(np.array(ordered).T), classes)


def _column_order(scores: Any, classes: tuple[Any, ...]) -> list[int]:
    """Each class's column: by name if the columns are named after the classes, and otherwise by position."""
    in_order = list(range(len(classes)))
    names = column_names(scores) if is_frame(scores) else list(scores) if is_mapping(scores) else in_order
    if names == in_order:
        return in_order
    found = class_columns(classes, names)
    positions = [position for position in found if position is not None]
    if not positions:
        return in_order
    if len(positions) < len(classes):
        raise ValueError(
            f"Some columns of scores are named after classes, but none after {classes[found.index(None)]!r}. "
            "Name them all, or pass an array with the classes in sorted order."
        )
    return positions


def ranking_keys(cells: Cells, scores: Scores) -> Array:
    """(n,): as `nearest_rows` takes them: the nearest rows are the lowest in an odd cell and the highest in an even."""
    if not isinstance(scores, ClassScores):
        return scores
    if not cells.layout.has_several_classes:
        negative, positive = cells.layout.classes
        column = 1 - scores.classes.index(negative) if positive is None else scores.classes.index(positive)
        return frozen(_leads(np.full(len(cells), column, np.int32), scores.values))
    leads = _leads(cells.labels, scores.values)
    leads *= 2 * (cells.codes & 1) - 1
    return frozen(leads)


def _leads(labels: Array, scores: Array) -> Array:
    leads = np.empty(len(labels))
    checked(fill_blocks(class_leads, frozen(labels), scores, leads))
    return leads
