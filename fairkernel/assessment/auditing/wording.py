"""How the page and the printed summary state figures."""

import math

import numpy as np

from fairkernel.assessment.auditing.findings import FOUR_FIFTHS, Plain

_SMALLEST_P = 0.001  # below this the exact figure changes nothing
_MOST_DIGITS = 17  # enough to tell any two floats apart
_SCORE_DIGITS = 7  # more would show the rounding error of a float32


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


def score_text(value: float) -> str:
    return np.format_float_positional(value, _SCORE_DIGITS, fractional=False, trim="-")


def shows_adverse(section: Plain, comparison: Plain) -> bool:
    """A reference without an adverse outcome gives no ratios, so a firmer one takes its place."""
    n_adverse = reference_group(section, comparison).get("adverse")
    is_replaced = n_adverse == 0 and comparison["is_highest"] and firmer_comparisons(section)
    return n_adverse is not None and not is_replaced


def most_adverse(section: Plain, comparison: Plain) -> Plain | None:
    """The row whose adverse ratio is most surely high, with its adverse rate and the reference's.

    Large groups come first, and then the interval's lower end, so that a few unlucky rows cannot hide a finding.
    """
    rows = [row for row in comparison["rows"] if row.get("adverse_ratio_low") is not None and not row["is_reference"]]
    if not rows or not shows_adverse(section, comparison):
        return None
    rates = {group["group"]: group["adverse_rate"]["value"] for group in section["groups"]}
    worst = max(rows, key=lambda row: (not row["is_small"], row["adverse_ratio_low"], rates[row["group"]]))
    return {**worst, "rate": rates[worst["group"]], "reference_rate": rates[comparison["reference"]]}


def firmer_comparisons(section: Plain) -> list[Plain]:
    """Those that were added because the highest rate is too uncertain to test against."""
    return [
        comparison
        for comparison in section["comparisons"]
        if not comparison["is_highest"] and (comparison.get("is_highest_testable") or not _is_chosen(comparison))
    ]


def _is_chosen(comparison: Plain) -> bool:
    """Audits that were pickled by 0.2.0 lack the key, and have no other reference besides the highest."""
    return bool(comparison.get("is_chosen", not comparison["is_highest"]))


def reference_group(section: Plain, comparison: Plain) -> Plain:
    groups: list[Plain] = section["groups"]
    return next(group for group in groups if group["group"] == comparison["reference"])


def role(section: Plain, comparison: Plain, rate: str = "rate") -> str:
    """Why this group is the reference."""
    if comparison["is_highest"]:
        return f"the highest {rate}"
    if _is_chosen(comparison):
        return "the chosen reference"
    if not comparison["is_highest_testable"]:
        return "a small group that leads by more than chance"
    highest = next(other for other in section["comparisons"] if other["is_highest"])
    is_small = any(row["is_reference"] and row["is_small"] for row in highest["rows"])
    if reference_group(section, highest).get("adverse") == 0 and not is_small:
        return f"the highest {rate} under 100% among groups large enough to test against"
    return f"the highest {rate} among groups large enough to test against"
