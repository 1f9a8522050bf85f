"""Average odds: the mean of two groups' absolute differences in true-positive and false-positive rates.

`(|a| + |b|) / 2` is the larger of `|a + b| / 2` and `|a - b| / 2`. So the largest over all pairs is the larger range of
two figures per group, the half sum and the half difference of its rates, and no pairs need to be listed.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.estimates import Bounds

AVERAGE_ODDS = "average_odds"


def half_sum_and_difference(true_positive: Array, false_positive: Array) -> Array:
    """Both tables of (stratum, group), one under the other."""
    return np.concatenate([(true_positive + false_positive) / 2, (true_positive - false_positive) / 2])


def half_bounds(rates: list[Array], bounds: list[Bounds]) -> Bounds:
    """Limits for `half_sum_and_difference`, from those of the two rates, which rest on different rows."""
    down = [rate - ends.low for rate, ends in zip(rates, bounds, strict=True)]
    up = [ends.high - rate for rate, ends in zip(rates, bounds, strict=True)]
    values = half_sum_and_difference(*rates)
    below = np.concatenate([np.hypot(down[0], down[1]), np.hypot(down[0], up[1])])
    above = np.concatenate([np.hypot(up[0], up[1]), np.hypot(up[0], down[1])])
    return Bounds(values - below / 2, values + above / 2)


def smallest_mean_ratio(rates: Array, overall: Array | None) -> float:
    """The smallest mean of a comparison's two ratios. The axes are (rate, stratum, group)."""
    others = [overall] if overall is not None else [rates[..., [group]] for group in range(rates.shape[-1])]
    smallest = np.nan
    for other in others:
        high = np.maximum(rates, other)
        ratios = np.divide(np.minimum(rates, other), high, out=np.ones(high.shape), where=high != 0)  # 0 and 0 agree
        smallest = np.fmin(smallest, np.fmin.reduce(ratios.mean(axis=0), axis=None))
    return float(smallest)
