"""An audit of several classes: each class against the rest, and the widest gap in any of them."""

import warnings
from dataclasses import replace

from fairkernel.assessment.auditing.findings import Plain, Section, compared_groups, group_texts
from fairkernel.assessment.class_views import ClassExtremes
from fairkernel.assessment.export import json_keys
from fairkernel.assessment.render import label_text
from fairkernel.assessment.report import Report
from fairkernel.support.errors import FairnessWarning

_OF_DECISIONS = ("selection_rate", "true_positive_rate", "error_rate")


def class_texts(report: Report) -> list[str]:
    return list(map(label_text, json_keys(report.classes)))


def class_figures(section: Section, n_pairs: int) -> list[Plain]:
    """The figures of a section for each class."""
    report = section.report
    assert section.favoured is not None  # classes come from decisions or outcomes, and either has a share
    figures = []
    for label, text in zip(report.classes, class_texts(report), strict=True):
        own = replace(section, report=report.of_class(label), favoured=section.favoured.of_class(label))
        figures.append({"class": text, **own.figures(n_pairs)})
    return figures


def widest_gaps(section: Section) -> list[Plain]:
    """For the main rates, the widest gap in any class. If it rests on a small group, also the widest without those."""
    report = section.report
    if len(compared_groups(report)) < 2:
        return []
    metrics = [metric for metric in _OF_DECISIONS if metric in report.metrics] or ["base_rate"]
    is_large = report.of_class(report.classes[0])._contrasts(metrics[0], section.weights_are).large
    counts = report.by_group("count")
    large = Report(report._table, min_share=counts[is_large].min() / counts.sum())
    texts = group_texts(report)
    large_texts = {texts[group] for group in compared_groups(large)}
    gaps = []
    for metric in metrics:
        if gap := _widest_gap(section, report, metric):
            gaps.append({**gap, "omits_small_groups": False})
            if not {gap["lowest"], gap["highest"]} <= large_texts and (gap := _widest_gap(section, large, metric)):
                gaps.append({**gap, "omits_small_groups": True})
    return gaps


def _widest_gap(section: Section, report: Report, metric: str) -> Plain | None:
    """With an interval that allows for all classes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FairnessWarning)  # each class's section states what is undefined
        widest = ClassExtremes(*report.extremes(metric, skip_undefined=True))
        low, high = report.interval(metric, section.level, weights_are=section.weights_are, skip_undefined=True)
    if widest.lowest is None or not high > 0:  # an interval of no width means that no two groups met
        return None
    groups = group_texts(report)
    return {
        "attributes": list(map(label_text, section.attributes)),
        "metric": metric,
        "class": dict(zip(report.classes, class_texts(report), strict=True)).get(widest.label),
        "lowest": groups[widest.lowest],
        "highest": groups[widest.highest],
        "gap": widest.gap,
        "low": low,
        "high": high,
    }
