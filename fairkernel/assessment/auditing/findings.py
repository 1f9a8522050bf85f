"""The figures of one attribute or intersection, as values that strict JSON can hold."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.assessment.auditing.reference import position_among
from fairkernel.assessment.exact import ROUNDING_ERROR
from fairkernel.assessment.export import json_keys
from fairkernel.assessment.render import label_text
from fairkernel.assessment.report import Report
from fairkernel.data.groups import UNKNOWN
from fairkernel.support.errors import FairnessWarning

Plain = dict[str, Any]

FOUR_FIFTHS = 0.8

_WITH_INTERVALS = ("base_rate", "error_rate", "false_positive_rate", "false_negative_rate", "mean_score")
_OF_REGRESSIONS = ("mean_prediction", "mean_error", "mean_absolute_error")
_COMPARED_COLUMNS = ("difference", "ratio", "ratio_low", "ratio_high", "p_value")


def shown_metrics(report: Report) -> list[str]:
    """The metrics that stand beside the compared rate."""
    return [metric for metric in (*_WITH_INTERVALS, *_OF_REGRESSIONS) if metric in report.metrics]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


@dataclass(frozen=True)
class Section:
    attributes: tuple[Any, ...]
    report: Report
    favoured: Report | None  # its selection rate is the share with the favourable outcome
    reference: Any
    level: float
    weights_are: str

    def figures(self) -> Plain:
        with warnings.catch_warnings():
            # What is undefined or has nothing to be compared with is stated among the figures.
            warnings.simplefilter("ignore", FairnessWarning)
            groups = self._groups()
            comparisons = self._comparisons([group["group"] for group in groups if not group["left_out"]])
        is_absent = self.reference is not None and position_among(self.reference, self.report.compared) is None
        return {
            "attributes": list(map(label_text, self.attributes)),
            "groups": groups,
            "comparisons": comparisons,
            "absent_reference": label_text(self.reference) if is_absent else None,
        }

    def _groups(self) -> list[Plain]:
        labels = self.report.groups
        known = [label for label in labels if label is not UNKNOWN]
        texts = dict(zip(known, map(label_text, json_keys(known)), strict=True))
        compared = set(self.report.compared)
        counts = self.report.by_group("count").tolist()
        metrics = {metric: self._estimates(self.report, metric) for metric in shown_metrics(self.report)}
        rates = None if self.favoured is None else self._estimates(self.favoured, "selection_rate")
        groups = []
        for position, label in enumerate(labels):
            reason = "unknown" if label is UNKNOWN else "min_share"
            rate = None if rates is None else rates[position]
            groups.append(
                {
                    "group": texts.get(label),
                    "count": counts[position],
                    "left_out": None if label in compared else reason,
                    "favourable": None if rate is None else _part(rate["value"], counts[position]),
                    "rate": rate,
                    "metrics": {metric: estimates[position] for metric, estimates in metrics.items()},
                }
            )
        return groups

    def _estimates(self, report: Report, metric: str) -> list[Plain]:
        values = report.by_group(metric)
        if metric in _OF_REGRESSIONS:
            intervals = np.full((len(values), 2), np.nan)
        else:
            intervals = report.group_intervals(metric, self.level, weights_are=self.weights_are)
        return [
            {"value": _finite(value), "low": _finite(low), "high": _finite(high)}
            for value, (low, high) in zip(values, intervals, strict=True)
        ]

    def _comparisons(self, texts: list[str]) -> list[Plain]:
        """Against the chosen reference, and always against the highest rate, since a reference could hide a gap."""
        if self.favoured is None or len(texts) < 2:
            return []
        compared = self.favoured.compared
        rates = dict(zip(self.favoured.groups, self.favoured.by_group("selection_rate"), strict=True))
        highest = int(np.argmax([rates[group] for group in compared]))
        chosen = None if self.reference is None else position_among(self.reference, compared)
        references = [highest] if chosen in (None, highest) else [chosen, highest]
        return [
            {
                "reference": texts[reference],
                "is_highest": reference == highest,
                "rows": self._rows(self.favoured, reference, texts),
            }
            for reference in references
            if reference is not None
        ]

    def _rows(self, favoured: Report, reference: int, texts: list[str]) -> list[Plain]:
        columns = favoured.disparities(
            "selection_rate", favoured.compared[reference], self.level, weights_are=self.weights_are
        )
        row_of = {group: row for row, group in enumerate(columns["group"])}
        rows = []
        for position, group in enumerate(favoured.compared):
            figures = {name: _finite(columns[name][row_of[group]]) for name in _COMPARED_COLUMNS}
            is_under = figures["ratio"] is not None and figures["ratio"] < FOUR_FIFTHS
            flags = {"is_reference": position == reference, "under_four_fifths": is_under}
            rows.append({"group": texts[position], **figures, **flags})
        return rows


def _part(rate: float, count: float) -> float:
    """The count behind a rate, without the rounding error of the division."""
    part = rate * count
    return float(round(part)) if math.isclose(part, round(part), rel_tol=ROUNDING_ERROR) else part


def allow_for_number(sections: list[Plain]) -> Plain:
    """Give each row its `adjusted_p_value`, and return the counts behind it.

    The highest rate is picked from the data, so Bonferroni's rule must count every pair that could have been tested.
    """
    comparisons = [comparison for section in sections for comparison in section["comparisons"]]
    n_pairs = sum(math.comb(len(comparison["rows"]), 2) for comparison in comparisons if comparison["is_highest"])
    rows = [row for comparison in comparisons for row in comparison["rows"]]
    for row in rows:
        row["adjusted_p_value"] = None if row["p_value"] is None else min(row["p_value"] * n_pairs, 1.0)
    return {"n_comparisons": sum(not row["is_reference"] for row in rows), "n_pairs": n_pairs}
