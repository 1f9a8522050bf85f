"""An audit's figures as one HTML page. The template escapes all but the plots, so users' text stays text."""

from functools import cache
from typing import Any

import jinja2

from fairkernel.assessment.auditing import plots, wording
from fairkernel.assessment.auditing.findings import FOUR_FIFTHS
from fairkernel.assessment.auditing.wording import (
    count_text,
    number_text,
    p_text,
    percent_text,
    ratio_text,
    score_text,
)

_HEADINGS = {
    "base_rate": "Base rate",
    "selection_rate": "Selection rate",
    "true_positive_rate": "True positive rate",
    "error_rate": "Error rate",
    "false_positive_rate": "False positive rate",
    "false_negative_rate": "False negative rate",
    "mean_score": "Mean score",
    "mean_prediction": "Mean prediction",
    "mean_error": "Mean error",
    "mean_absolute_error": "Mean absolute error",
}
_TESTS = {"Fisher": "Fisher's exact test", "Mantel-Haenszel": "the Mantel-Haenszel test"}
_RATIO_AXES = (1.25, 1.5, 2.0, 3.0)  # on a longer axis, four-fifths could not be told from one


def _ratio_axis(rows: list[dict[str, Any]]) -> float:
    largest = max((row["ratio"] for row in rows if row["ratio"] is not None), default=1.0)
    return next((end for end in _RATIO_AXES if largest < end), _RATIO_AXES[-1])


def _test_name(test: str) -> str:
    name, space, basis = test.partition(" ")
    return _TESTS[name] + space + basis


def _disagrees(row: dict[str, Any], significance: float) -> bool:
    """Whether the test and the interval give different answers about a ratio of one."""
    if row["p_value"] is None or row["ratio_low"] is None:
        return False
    includes_one = row["ratio_low"] <= 1 and (row["ratio_high"] is None or row["ratio_high"] >= 1)
    return bool(includes_one == (row["p_value"] < significance))


class _Environment(jinja2.Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """The figures are dicts. Jinja would try each key as an attribute first, and pay for an exception."""
        return obj[attribute] if type(obj) is dict and attribute in obj else super().getattr(obj, attribute)


@cache
def _template() -> jinja2.Template:
    environment = _Environment(
        loader=jinja2.PackageLoader("fairkernel.assessment.auditing", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        ratio=ratio_text, p=p_text, percent=percent_text, amount=count_text, number=number_text, score=score_text
    )
    environment.filters.update(axis=_ratio_axis, test_name=_test_name)
    environment.tests["disagreeing"] = _disagrees
    environment.filters.update(axis_plot=plots.ratio_axis, ratio_plot=plots.ratio, rate_plot=plots.rate)
    environment.globals.update(headings=_HEADINGS, four_fifths=FOUR_FIFTHS, wording=wording)
    return environment.get_template("page.html")


def render(figures: dict[str, Any]) -> str:
    return _template().render(figures)
