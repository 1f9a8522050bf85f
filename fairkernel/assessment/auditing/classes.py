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


def class_figures(section: Section) -> list[Plain]:
    """The figures of a section for each class."""
    report = section.report
    assert section.favoured is not None  # classes come from decisions or outcomes, and either has a share
    figures = []
    for label, text in zip(report.classes, class_texts(report), strict=True):
        own = replace(section, report=report.of_class(label), favoured=section.favoured.of_class(label))
        figures.append({"class": text, **own.figures()})
    return figures


def widest_gaps(section: Section) -> list[Plain]:
    """For the main rates, the widest gap in any class, with an interval that allows for them all."""
    report = section.report
    if len(compared_groups(report)) < 2:
        return []
    groups = group_texts(report)
    classes = dict(zip(report.classes, class_texts(report), strict=True))
    gaps = []
    for metric in [metric for metric in _OF_DECISIONS if metric in report.metrics] or ["base_rate"]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FairnessWarning)  # each class's section states what is undefined
            widest = ClassExtremes(*report.extremes(metric, skip_undefined=True))
            low, high = report.interval(metric, section.level, weights_are=section.weights_are, skip_undefined=True)
        if widest.lowest is not None and high > 0:  # an interval of no width means that no two groups met
            place = {
                "class": classes.get(widest.label),
                "lowest": groups[widest.lowest],
                "highest": groups[widest.highest],
            }
            attributes = list(map(label_text, section.attributes))
            gaps.append(
                {"attributes": attributes, "metric": metric, **place, "gap": widest.gap, "low": low, "high": high}
            )
    return gaps
