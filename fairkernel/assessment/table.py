"""Rows reduced to sums per stratum and group. Tables add, which is how batches and partitions merge."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fairkernel.assessment.class_axes import Axes, default_axes, labels_with_rows, moved
from fairkernel.assessment.ordering import Orders, in_declared_order, merged_orders
from fairkernel.assessment.sums import (
    PERSON_SUMS,
    Sums,
    require_room,
)
from fairkernel.data.group_columns import column_positions
from fairkernel.data.groups import (
    TWO_CLASSES,
    Layout,
)
from fairkernel.data.vocabulary import (
    Vocabulary,
    all_labels,
    check_columns,
    check_part,
    is_default_pair,
    refuse_measurements,
)

# What a regression was given. They differ from a classification's, since no metric takes both.
REAL_PREDICTIONS = "real y_pred"
REAL_OUTCOMES = "real y_true"


@dataclass(frozen=True)
class Table:
    """Each array in `sums` starts with the axes (stratum, group).

    "weight", "squares", "rows" and "fractions" go on with (true, predicted); "scores" is `score_sums`'s table
    with a label axis; "errors" holds a regression's summed prediction, error, absolute and squared error, and
    "spreads", which format 1 lacks, the summed squares of the first and the last of these. It also lacks "cubes",
    those of the first two, and "reweighted", which is "errors" and "spreads" with the weights squared.
    Rows with ids add `PERSON_SUMS`, and in a regression their `REWEIGHTED`.

    The true and the predicted axis are no and yes, unless the layout lists classes. A batch may list one or two.
    """

    layout: Layout
    sums: Sums
    given: tuple[str, ...]  # which of y_true, y_pred, y_score and their real-valued forms stand behind the sums
    vocabulary: Vocabulary = field(default_factory=dict)  # needed only to merge
    stratum_orders: Orders = field(default_factory=dict)
    group_orders: Orders = field(default_factory=dict)
    peaks: Sums = field(default_factory=dict)  # once rows have been subtracted, the most that each sum has held

    def require_same_columns(self, other: "Table") -> None:
        if self.given != other.given:
            raise ValueError(f"Batches must hold the same columns; got {self.given} and then {other.given}.")
        if any((name in self.sums) != (name in other.sums) for name in PERSON_SUMS):
            raise ValueError("row_ids must be given for every batch or for none.")

    def merged(self, other: "Table", pos_label: Any) -> "Table":
        self.require_same_columns(other)
        vocabulary = {name: labels | other.vocabulary[name] for name, labels in self.vocabulary.items()}
        check_part(vocabulary, pos_label)
        if pos_label is None and not is_default_pair(vocabulary):
            classes = tuple(sorted(all_labels(vocabulary)))
            return self.among(classes)._added(other.among(classes), vocabulary)
        return self._added(other, vocabulary)

    def checked(self, pos_label: Any) -> "Table":
        """Itself, after the checks that need the labels of all rows."""
        # What is subtracted from "the rest" does not tell which of its labels are gone.
        n_rows = np.inf if self.peaks and not self.lists_classes else int(self.sums["rows"].sum())
        for name, labels in self.vocabulary.items():
            refuse_measurements(labels, n_rows, name, pos_label)
        check_columns(self.vocabulary, pos_label)
        return self

    @property
    def lists_classes(self) -> bool:
        return self.layout.classes != TWO_CLASSES

    def among(self, classes: tuple[Any, ...]) -> "Table":
        """The same sums along axes of these classes, which include all that have rows."""
        if classes == self.layout.classes:
            return self
        if "y_score" in self.given:
            raise scores_need_one_class()
        table = self._along((classes, classes), classes)
        if table.sums["rows"].sum() != self.sums["rows"].sum():
            raise ValueError("These sums were saved by a version that did not keep each column's negative label.")
        return table

    def without_absent_classes(self) -> "Table":
        """The table that the rows behind these sums would give, when it lists classes that they lack."""
        vocabulary = labels_with_rows(self.sums, self.layout.classes, self.given)
        table = replace(self, vocabulary=vocabulary)
        if is_default_pair(vocabulary):
            return table._along(default_axes(vocabulary), TWO_CLASSES)
        return table.among(tuple(sorted(all_labels(vocabulary))))

    def _along(self, axes: Axes, classes: tuple[Any, ...]) -> "Table":
        own = (self.layout.classes, self.layout.classes) if self.lists_classes else default_axes(self.vocabulary)
        layout = replace(self.layout, classes=classes)
        require_room(layout)
        return replace(self, layout=layout, sums=moved(self.sums, own, axes), peaks=moved(self.peaks, own, axes))

    def _added(self, other: "Table", vocabulary: Vocabulary) -> "Table":
        layout = self.layout if self.layout == other.layout else self.layout.union(other.layout)
        require_room(layout)
        others = other._sums_in(layout)
        sums = {name: own + others[name] for name, own in self._sums_in(layout).items() if name in others}
        stratum_columns = column_positions(other.layout.stratum_columns, layout.stratum_columns, "control_features")
        group_columns = column_positions(other.layout.group_columns, layout.group_columns, "sensitive_features")
        stratum_orders = merged_orders(self.stratum_orders, other.stratum_orders, stratum_columns)
        group_orders = merged_orders(self.group_orders, other.group_orders, group_columns)
        peaks = {}
        if self.peaks or other.peaks:
            other_peaks = other.peaks_in(layout)
            own_peaks = self.peaks_in(layout)
            peaks = {name: np.maximum(own_peaks[name], other_peaks[name]) for name in sums}
        return Table(layout, sums, self.given, vocabulary, stratum_orders, group_orders, peaks)

    def peaks_in(self, layout: Layout) -> Sums:
        """The size that each sum's rounding error goes by, in a layout that holds all of our strata and groups."""
        return {
            name: self.layout.spread(np.maximum(np.abs(sums), self.peaks.get(name, 0.0)), layout)
            for name, sums in self.sums.items()
        }

    def in_declared_order(self) -> "Table":
        """The same sums, with ordered categories in their own order."""
        strata = in_declared_order(self.layout.strata, self.stratum_orders)
        known = self.layout.compared_groups
        groups = in_declared_order(known, self.group_orders) + self.layout.groups[len(known) :]
        layout = replace(self.layout, strata=strata, groups=groups)
        return replace(self, layout=layout, sums=self._sums_in(layout), peaks={})

    def _sums_in(self, layout: Layout) -> Sums:
        """Our sums in a layout that holds all of our strata and groups."""
        return {name: self.layout.spread(own, layout) for name, own in self.sums.items()}


def vocabulary_behind(sums: Sums, columns: list[str], negatives: set[Any], positive: Any) -> Vocabulary:
    """The labels that each column held, judged by which of its two classes have weight."""
    confusion = sums["weight"].sum(axis=(0, 1))
    vocabulary = {}
    for name in columns:
        has_negatives, has_positives = confusion.any(axis=1 if name == "y_true" else 0)
        vocabulary[name] = (negatives if has_negatives else set()) | ({positive} if has_positives else set())
    return vocabulary


def scores_need_one_class() -> ValueError:
    return ValueError(
        "y_score ranks one class against the rest, and the labels are not 0/1. Pass pos_label to say which is "
        "positive, with that class's column of scores, or leave y_score out to measure the decisions in all classes."
    )
