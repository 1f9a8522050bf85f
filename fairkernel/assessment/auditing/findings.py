"""The figures of one attribute or intersection, as values that strict JSON can hold."""

import math
import warnings
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from fairkernel.assessment.auditing.reference import position_among
from fairkernel.assessment.comparing import largest_at
from fairkernel.assessment.exact import ROUNDING_ERROR
from fairkernel.assessment.export import json_keys
from fairkernel.assessment.render import label_text
from fairkernel.assessment.report import Report
from fairkernel.data.groups import UNKNOWN
from fairkernel.support.errors import FairnessWarning

Plain = dict[str, Any]

FOUR_FIFTHS = 0.8

_OF_CLASSIFIERS = ("base_rate", "error_rate", "false_positive_rate", "false_negative_rate", "mean_score")
_OF_REGRESSIONS = ("mean_prediction", "mean_error", "mean_absolute_error")
_COMPARED_COLUMNS = ("difference", "ratio", "ratio_low", "ratio_high", "p_value")


def shown_metrics(report: Report) -> list[str]:
    """The metrics that stand beside the compared rate."""
    available = report.metrics
    return [metric for metric in (*_OF_CLASSIFIERS, *_OF_REGRESSIONS) if metric in available]


def compared_groups(report: Report) -> list[Any]:
    return list(compress(report.groups, report.compared))


def group_texts(report: Report) -> dict[Any, str]:
    """A different text for each known group."""
    known = [label for label in report.groups if label is not UNKNOWN]
    return dict(zip(known, map(label_text, json_keys(known)), strict=True))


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
        is_absent = self.reference is not None and position_among(self.reference, compared_groups(self.report)) is None
        return {
            "attributes": list(map(label_text, self.attributes)),
            "groups": groups,
            "comparisons": comparisons,
            "absent_reference": label_text(self.reference) if is_absent else None,
        }

    def _groups(self) -> list[Plain]:
        labels = self.report.groups
        texts = group_texts(self.report)
        compared = self.report.compared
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
                    "left_out": None if compared[position] else reason,
                    "favourable": None if rate is None else _part(rate["value"], counts[position]),
                    "rate": rate,
                    "metrics": {metric: estimates[position] for metric, estimates in metrics.items()},
                }
            )
        return groups

    def _estimates(self, report: Report, metric: str) -> list[Plain]:
        values = report.by_group(metric).tolist()
        intervals = report.group_intervals(metric, self.level, weights_are=self.weights_are).tolist()
        return [
            {"value": _finite(value), "low": _finite(low), "high": _finite(high)}
            for value, (low, high) in zip(values, intervals, strict=True)
        ]

    def _comparisons(self, texts: list[str]) -> list[Plain]:
        """Against the chosen reference, and always against the highest rate, since a reference could hide a gap."""
        if self.favoured is None or len(texts) < 2:
            return []
        comparisons = [_comparison(self._against_highest(self.favoured), texts, is_highest=True)]
        compared = compared_groups(self.favoured)
        chosen = None if self.reference is None else position_among(self.reference, compared)
        if chosen is not None and texts[chosen] != comparisons[0]["reference"]:
            columns = self._against(self.favoured, compared[chosen], self.level)
            comparisons.insert(0, _comparison(columns, texts, is_highest=False))
        return comparisons

    def _against(self, favoured: Report, reference: Any, level: float) -> Plain:
        return favoured.disparities("selection_rate", reference, level, weights_are=self.weights_are)

    def _against_highest(self, favoured: Report) -> Plain:
        """The group that leads over all rows may trail within the strata. Then the one furthest ahead of it leads."""
        columns = self._against(favoured, None, self.level)
        leader = largest_at(columns["ratio"])
        if not columns["ratio"][leader] > 1:
            return columns
        # A named reference gets no allowance for having been picked, so Sidak's is made here.
        n_candidates = int(favoured.compared.sum()) - 1
        return self._against(favoured, favoured.groups[leader], self.level ** (1 / n_candidates))


def _comparison(columns: Plain, texts: list[str], is_highest: bool) -> Plain:
    """The result of `disparities`, as a row for each compared group."""
    rows = []
    for text, position in zip(texts, np.flatnonzero(columns["compared"]), strict=True):
        row: Plain = {"group": text, **{name: _finite(columns[name][position]) for name in _COMPARED_COLUMNS}}
        row["test"] = columns["test"][position] or None
        row["is_reference"] = bool(columns["is_reference"][position])
        row["under_four_fifths"] = bool(columns["ratio"][position] < FOUR_FIFTHS)
        rows.append(row)
    reference = next(row["group"] for row in rows if row["is_reference"])
    return {"reference": reference, "is_highest": is_highest, "rows": rows}


def _part(rate: float, count: float) -> float:
    """The count behind a rate, without the rounding error of the division."""
    part = rate * count
    return float(round(part)) if math.isclose(part, round(part), rel_tol=ROUNDING_ERROR) else part


def allow_for_number(sections: list[Plain]) -> Plain:
    """Give each row its `p_adjusted`, and return the counts behind it.

    The highest rate is picked from the data, so Bonferroni's rule must count every pair that could have been tested.
    """
    comparisons = [comparison for section in sections for comparison in section["comparisons"]]
    n_pairs = sum(math.comb(len(comparison["rows"]), 2) for comparison in comparisons if comparison["is_highest"])
    rows = [row for comparison in comparisons for row in comparison["rows"]]
    for row in rows:
        row["p_adjusted"] = None if row["p_value"] is None else min(row["p_value"] * n_pairs, 1.0)
    tests = [row["test"] for row in rows if row["test"]]
    return {"n_comparisons": len(tests), "n_pairs": n_pairs, "tests": sorted(set(tests))}
