"""The parts of `Report` for several classes: each class alone, and all their comparisons at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.class_sums import WITHOUT_CLASS_AXIS, by_entry, each_sum
from fairkernel.assessment.comparing import ComparedMeasurements, Extremes, metrics_behind
from fairkernel.assessment.functions import MetricLike, title
from fairkernel.assessment.measurements import GROUPS, STRATA
from fairkernel.assessment.sums import Sums
from fairkernel.assessment.table import Table
from fairkernel.data.groups import TWO_CLASSES, Layout
from fairkernel.support.errors import listing

_RECALL = "true_positive_rate"
_CONFUSION = "confusion_rate"  # what an entry off the diagonal is called


class ClassExtremes(NamedTuple):
    """The largest gap over several classes, and where it lies.

    Attributes
    ----------
    gap, metric, lowest, highest, stratum
        As in `Extremes`.
    label : object
        The class behind the gap. None for a metric of all classes together, such as the accuracy.
    true_label : object
        For equalized odds, the gap is in the share of this class's rows that were given `label`. Otherwise None.
    """

    gap: float
    metric: str
    lowest: Any
    highest: Any
    stratum: Any
    label: Any = None
    true_label: Any = None


class _Question(NamedTuple):
    """A question of yes or no about a row: was it given `label`? It may be asked of one true class only."""

    label: Any
    true_label: Any = None


class _Event(NamedTuple):
    """Where groups are compared: one question in one stratum."""

    stratum: Any
    question: _Question


@dataclass(frozen=True)
class _EventLayout(Layout):
    """Its strata are `_Event`s. So a gap is the worst of any class, and an interval allows for them all."""

    def __post_init__(self) -> None:
        """The table of the classes has met its own limit."""

    def warn_of_measurements(self, n_rows: float) -> None:
        """The report of the classes has done so."""

    def within(self, stratum: int) -> str:
        own, (label, true_label) = self.strata[stratum]
        place = "" if own is None else f" in stratum {own!r}"
        return f"{place} and class {label if true_label is None else true_label!r}"


class ClassViews(ComparedMeasurements):
    @property
    def classes(self) -> list[Any]:
        """The labels along the axis of classes, sorted. Empty for yes or no, where figures have no such axis."""
        layout = self._table.layout
        return list(layout.classes) if layout.has_several_classes else []

    def of_class(self, label: Any) -> Self:
        """The report of one class against the rest, as `pos_label=label` gives it.

        Parameters
        ----------
        label : object
            One of `classes`.

        Returns
        -------
        Report
            Its gaps, ratios and intervals are those of this class alone.
        """
        if not self.classes:
            raise ValueError("of_class needs a report on more than two classes, made without pos_label.")
        if label not in self.classes:
            raise ValueError(f"{label!r} is not among the classes: {listing(list(map(repr, self.classes)))}.")
        return self._class_reports[self.classes.index(label)]

    def confusion_matrix(self) -> Array:
        """Each group's rows, or their weight, by true and predicted class, over all strata.

        Returns
        -------
        ndarray of shape (n_groups, n_classes, n_classes)
            The axes are (group, true, predicted), in the order of `classes`. Of two classes, the negative comes first.
        """
        if not {"y_true", "y_pred"} <= set(self._table.given):
            raise ValueError("confusion_matrix needs y_true and y_pred for a classification.")
        return np.asarray(self._sums["weight"].sum(axis=STRATA))

    def _is_per_class(self, name: MetricLike) -> bool:
        if not self._table.layout.has_several_classes or callable(name):
            return False
        return metrics_behind(name)[0] not in WITHOUT_CLASS_AXIS

    def _needs_yes_or_no(self, name: MetricLike) -> bool:
        """A user's function takes the classes as they are."""
        return self._table.layout.has_several_classes and not callable(name)

    def _refuse_function(self, name: MetricLike) -> None:
        if self._table.layout.has_several_classes and callable(name):
            raise ValueError(
                f"With several classes, a function such as {title(name)} has no interval. Use a metric's name, or "
                "of_class(label) for one class against the rest."
            )

    def _report_of(self, sums: Sums, layout: Layout) -> Self:
        return type(self)(Table(layout, sums, self._table.given), min_share=self._min_share)

    @cached_property
    def _class_reports(self) -> list[Self]:
        layout = replace(self._table.layout, classes=TWO_CLASSES)
        return [
            self._report_of({name: table[:, :, position] for name, table in self._against_rest.items()}, layout)
            for position in range(len(self.classes))
        ]

    @cached_property
    def _all_classes(self) -> Self:
        """The report of whether each row got its own class."""
        return self._report_of(self._right_or_wrong, replace(self._table.layout, classes=TWO_CLASSES))

    def _as_yes_or_no(self, name: Any) -> tuple[Self, str]:
        """A report of yes and no, and a name, whose gap is that of `name` over all classes."""
        metrics = [self._metric(metric) for metric in metrics_behind(name)]
        if not self._is_per_class(name):
            return self._all_classes, name
        classes = self.classes
        if name == "equalized_odds":
            sums = each_sum(by_entry, self._sums)
            questions = [_Question(chosen, true) for true in classes for chosen in classes]
            name = _RECALL
            metrics = [self._metric(name)]
        else:
            sums = self._against_rest
            questions = [_Question(chosen) for chosen in classes]
        # A figure that no group has, such as the recall of a class that is only ever predicted, makes no comparison.
        everyone = sums["weight"].sum(axis=(STRATA, GROUPS)).reshape(-1, 2, 2)
        is_defined = ~np.isnan(sum(metric.compute(everyone) for metric in metrics))
        kept = np.flatnonzero(is_defined if is_defined.any() else ~is_defined)
        layout = self._table.layout
        events = [_Event(stratum, questions[position]) for stratum in layout.strata for position in kept.tolist()]

        def by_event(table: Array) -> Array:
            by_question = table.reshape(*layout.shape, -1, 2, 2).swapaxes(1, 2)
            return by_question.take(kept, axis=1).reshape(len(events), -1, 2, 2)

        return self._report_of(each_sum(by_event, sums), _EventLayout(events, layout.groups)), name


def with_class(extremes: Extremes | ClassExtremes, name: MetricLike) -> ClassExtremes:
    """The extremes of a report from `_as_yes_or_no`, with the stratum and the class told apart."""
    found = ClassExtremes(*extremes)
    if found.lowest is None:
        return found._replace(metric=title(name))
    if not isinstance(found.stratum, _Event):
        return found
    stratum, (label, true_label) = found.stratum
    metric = found.metric if true_label in (None, label) else _CONFUSION
    return found._replace(metric=metric, stratum=stratum, label=label, true_label=true_label)
