"""The figures of one attribute or intersection, as values that strict JSON can hold."""

import math
import warnings
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from fairkernel.assessment.auditing.reference import position_among
from fairkernel.assessment.comparing import largest_at
from fairkernel.assessment.disparities import Contrasts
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
_RATIOS = ("ratio", "ratio_low", "ratio_high")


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
    adverse: Report | None  # and with the other one, where that is the positive label
    reference: Any
    level: float
    weights_are: str

    @property
    def n_pairs(self) -> int:
        """The comparisons that could be made. References are picked from the data, so Bonferroni's rule counts all."""
        n_tables = 0 if self.favoured is None else max(len(self.report.classes), 1)
        return n_tables * math.comb(int(self.report.compared.sum()), 2)

    def figures(self, n_pairs: int) -> Plain:
        """`n_pairs` is that of the whole audit."""
        with warnings.catch_warnings():
            # What is undefined or has nothing to be compared with is stated among the figures.
            warnings.simplefilter("ignore", FairnessWarning)
            groups = self._groups()
            comparisons = self._comparisons(n_pairs)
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
        if self.adverse is not None:
            for group, rate in zip(groups, self._estimates(self.adverse, "selection_rate"), strict=True):
                group |= {"adverse": _part(rate["value"], group["count"]), "adverse_rate": rate}
        return groups

    def _estimates(self, report: Report, metric: str) -> list[Plain]:
        values = report.by_group(metric).tolist()
        intervals = report.group_intervals(metric, self.level, weights_are=self.weights_are).tolist()
        return [
            {"value": _finite(value), "low": _finite(low), "high": _finite(high)}
            for value, (low, high) in zip(values, intervals, strict=True)
        ]

    def _comparisons(self, n_pairs: int) -> list[Plain]:
        """Against the chosen reference, the highest rate and the highest that can be tested against, where they differ.

        Rules ask for the highest rate, but a few lucky rows can hold it, and then tests against it find nothing.
        """
        if self.favoured is None or not self.n_pairs:
            return []
        favoured = self.favoured._contrasts("selection_rate", self.weights_are)
        adverse = None if self.adverse is None else self.adverse._contrasts("selection_rate", self.weights_are)
        highest = _highest_within_strata(favoured, self.level)
        significance = (1 - self.level) / n_pairs
        testable = _testable(favoured, adverse, highest, significance)
        surest = favoured.testable(highest, significance, among=favoured.eligible)
        chosen = None if self.reference is None else position_among(self.reference, self.favoured.groups)
        # A small group may lead by more than chance, behind a smaller one that leads by luck.
        references = [highest, testable] if favoured.large[surest] else [highest, testable, surest]
        if chosen is not None and chosen != highest and favoured.eligible[chosen]:
            references.insert(0, chosen)
        texts = list(group_texts(self.favoured).values())
        return [
            {
                "reference": texts[reference],
                "is_highest": reference == highest,
                "is_highest_testable": reference == testable,
                "is_chosen": reference == chosen,
                "rows": self._rows(favoured, adverse, reference, reference == highest or reference != chosen, n_pairs),
            }
            for reference in dict.fromkeys(references)
        ]

    def _rows(
        self, favoured: Contrasts, adverse: Contrasts | None, reference: int, is_picked: bool, n_pairs: int
    ) -> list[Plain]:
        """A row for each compared group."""
        columns, tests = favoured.against(reference, self.level, is_picked=is_picked)
        columns["p_adjusted"] = np.minimum(columns["p_value"] * n_pairs, 1.0)
        if adverse is not None:
            of_adverse, _ = adverse.against(reference, self.level, is_picked=is_picked)
            columns |= {f"adverse_{name}": of_adverse[name] for name in _RATIOS}
        texts = list(group_texts(self.report).values())
        is_large = favoured.large
        return [
            {
                "group": texts[position],
                **{name: _finite(column[position]) for name, column in columns.items()},
                "test": tests[position] or None,
                "is_reference": position == reference,
                "is_small": not is_large[position],
                "under_four_fifths": bool(columns["ratio"][position] < FOUR_FIFTHS),
            }
            for position in np.flatnonzero(favoured.eligible).tolist()
        ]


def _highest_within_strata(favoured: Contrasts, level: float) -> int:
    """The group that leads over all rows may trail within the strata. Then the one furthest ahead of it leads."""
    highest = favoured.highest()
    assert highest is not None
    if len(favoured.weights) == 1:
        return highest
    ratios = favoured.against(highest, level, is_picked=False)[0]["ratio"]
    leader = largest_at(ratios)
    return leader if ratios[leader] > 1 else highest


def _testable(favoured: Contrasts, adverse: Contrasts | None, highest: int, significance: float) -> int:
    """Adverse rates have no ratio to a group that had no adverse outcome, so it is passed over if a pair remains."""
    if adverse is not None and (usable := favoured.large & (adverse.rates > 0)).sum() > 1:
        return favoured.testable(highest, significance, among=usable)
    return favoured.testable(highest, significance)


def _part(rate: float, count: float) -> float:
    """The count behind a rate, without the rounding error of the division."""
    part = rate * count
    return float(round(part)) if math.isclose(part, round(part), rel_tol=ROUNDING_ERROR) else part


def tests_used(sections: list[Plain]) -> list[str]:
    rows = (row for section in sections for comparison in section["comparisons"] for row in comparison["rows"])
    return sorted({row["test"] for row in rows if row["test"]})
