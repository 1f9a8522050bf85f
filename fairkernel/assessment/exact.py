"""Gaps and ratios without rounding error, so that 12/20 against 15/20 meets the four-fifths rule.

A rate of counts is the float nearest to a fraction. That fraction is recovered, and the result is rounded only once.
"""

import math
from typing import NamedTuple

MOST_ROWS = 50_000_000  # up to this denominator, no two fractions in [0, 1] share a float
ROUNDING_ERROR = 1e-11  # what adding up a million weights such as 0.1 can leave in a rate
SIMPLE_DENOMINATOR = 10_000  # fractions this simple lie a thousand times further apart than that error


class _Fraction(NamedTuple):
    """Far quicker than the standard library's, which would take longer than the assessment."""

    top: int
    bottom: int


def _simplest_fraction(value: float, tolerance: float, largest_bottom: int) -> _Fraction | None:
    """The first convergent of the value's continued fraction that lies within the tolerance."""
    if not math.isfinite(value):
        return None
    dividend, divisor = value.as_integer_ratio()
    top = earlier_bottom = 1
    bottom = earlier_top = 0
    while True:
        term, remainder = divmod(dividend, divisor)
        next_top = term * top + earlier_top
        next_bottom = term * bottom + earlier_bottom
        if next_bottom > largest_bottom:
            return None
        if abs(next_top / next_bottom - value) <= tolerance:
            return _Fraction(next_top, next_bottom)
        earlier_top = top
        earlier_bottom = bottom
        top = next_top
        bottom = next_bottom
        dividend = divisor
        divisor = remainder


def snapped(value: float, scale: float) -> float:
    """The simple fraction that the value misses by rounding only, or else the value. `scale` is its terms' size."""
    simple = _simplest_fraction(value, ROUNDING_ERROR * min(scale, 1.0), SIMPLE_DENOMINATOR)
    return value if simple is None else simple.top / simple.bottom


def difference(low: float, high: float) -> float:
    lower = _simplest_fraction(low, 0.0, MOST_ROWS)
    higher = _simplest_fraction(high, 0.0, MOST_ROWS)
    if lower is None or higher is None:
        return snapped(high - low, max(abs(low), abs(high)))
    return (higher.top * lower.bottom - lower.top * higher.bottom) / (lower.bottom * higher.bottom)


def quotient(low: float, high: float) -> float:
    """`low / high`, where `high` is not zero."""
    lower = _simplest_fraction(low, 0.0, MOST_ROWS)
    higher = _simplest_fraction(high, 0.0, MOST_ROWS)
    if lower is None or higher is None:
        return snapped(low / high, abs(low / high))
    return (lower.top * higher.bottom) / (lower.bottom * higher.top)
