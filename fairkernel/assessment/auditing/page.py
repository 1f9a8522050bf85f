"""An audit's figures as one HTML page. The template escapes all but the plots, so users' text stays text."""

import math
from functools import cache
from typing import Any

import jinja2

from fairkernel.assessment.auditing import plots
from fairkernel.assessment.auditing.findings import FOUR_FIFTHS

_HEADINGS = {
    "base_rate": "Truly positive",
    "selection_rate": "Selection rate",
    "true_positive_rate": "Recall",
    "error_rate": "Error rate",
    "false_positive_rate": "False positive rate",
    "false_negative_rate": "False negative rate",
    "mean_score": "Mean score",
    "mean_prediction": "Mean prediction",
    "mean_error": "Mean error",
    "mean_absolute_error": "Mean absolute error",
}
_RATIO_AXES = (1.25, 1.5, 2.0, 3.0)  # on a longer axis, four-fifths could not be told from one
_SMALLEST_P = 0.001  # below this the exact figure changes nothing
_MOST_DIGITS = 17  # enough to tell any two floats apart


def _on_its_side(value: float, bound: float, digits: int) -> str:
    """The value with as many digits as it takes not to round it across the bound."""
    while digits < _MOST_DIGITS and (round(value, digits) < bound) != (value < bound):
        digits += 1
    return f"{value:.{digits}f}"


def ratio_text(value: float | None) -> str:
    return "n/a" if value is None else _on_its_side(value, FOUR_FIFTHS, 2)


def p_text(value: float | None, significance: float) -> str:
    if value is None:
        return "n/a"
    if value < min(_SMALLEST_P, significance):
        return f"< {_SMALLEST_P}"
    return _on_its_side(value, significance, 3)


def percent_text(value: float | None) -> str:
    """Rare events keep two significant digits, and only all or nothing reads as 100% or 0%."""
    if value is None:
        return "n/a"
    margin = min(value, 1 - value)
    digits = 1 if margin <= 0 else max(1, -1 - math.floor(math.log10(margin)))
    return f"{value:.{min(digits, _MOST_DIGITS)}%}"


def count_text(value: float) -> str:
    if value < 1 and value:
        return f"{value:.2g}"
    return f"{value:,.0f}" if value.is_integer() else f"{value:,.1f}"


def number_text(value: float | None) -> str:
    return "n/a" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _ratio_axis(rows: list[dict[str, Any]]) -> float:
    largest = max((row["ratio"] for row in rows if row["ratio"] is not None), default=1.0)
    return next((end for end in _RATIO_AXES if largest < end), _RATIO_AXES[-1])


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
        ratio=ratio_text, p=p_text, percent=percent_text, amount=count_text, number=number_text, axis=_ratio_axis
    )
    environment.filters.update(axis_plot=plots.ratio_axis, ratio_plot=plots.ratio, rate_plot=plots.rate)
    environment.globals.update(headings=_HEADINGS, four_fifths=FOUR_FIFTHS)
    return environment.get_template("page.html")


def render(figures: dict[str, Any]) -> str:
    return _template().render(figures)
