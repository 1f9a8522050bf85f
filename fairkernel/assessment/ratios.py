"""The ratio of two estimates: over strata, and with an interval."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.estimates import Bounds, Estimates, Means

_N_STEPS = 12  # of a right angle. More would narrow an interval by under 0.3%


def standardised(cells: Estimates, shares: Array) -> Estimates:
    """Each column of a (stratum, group) table, averaged with these shares. A cell without a share may be NaN.

    A table of one column serves for all columns of `shares`. With one stratum it then gives one estimate.
    """
    if len(shares) == 1:
        return cells.take((np.array(0), np.arange(cells.values.size)))
    values = np.nansum(shares * cells.values, axis=0)
    leverage = np.where(shares > 0, divide(shares**2, cells.sizes), 0.0)
    # The spread between strata counts too, since a stratum of one row shows none of its own.
    spread = np.nansum(leverage * (cells.variances + (cells.values - values) ** 2), axis=0)
    sizes = 1 / leverage.sum(axis=0)
    return cells.pooled(values, spread * sizes, sizes)


def _limits(estimates: Estimates, multiples: Array) -> Bounds:
    """With a last axis for the multiples."""
    estimates = type(estimates)(*(own[..., None].repeat(len(multiples), -1) for own in vars(estimates).values()))
    low, high = estimates.bounds(multiples)
    if isinstance(estimates, Means):
        # A sample that misses a long tail has too low a variance, so the spread is taken to grow with the mean.
        high = np.where(low > 0, estimates.values * divide(estimates.values, low), np.inf)
    return Bounds(low, high)


def ratio_bounds(top: Estimates, bottom: Estimates, multiple: float, *, may_be_negative: bool) -> Bounds:
    """Limits for `top / bottom`, where no value is negative.

    The two sides share the multiple as the legs of a right triangle share its long side. Each way of sharing it gives
    each side its own limits, and the ratio's are the furthest of their quotients. For normal estimates that is
    Fieller's interval. Adding two fixed distances in squares (MOVER) covers too seldom at 5 rows against 500.
    """
    step = np.pi / 2 / _N_STEPS
    reach = multiple / np.cos(step / 2)  # which makes up for the angles that are stepped over
    angles = np.arange(_N_STEPS + 1) * step
    above = _limits(top, reach * np.cos(angles))
    below = _limits(bottom, reach * np.sin(angles))
    low = np.where(above.low > 0, divide(above.low, below.high), 0.0)
    high = np.where(below.low > 0, divide(above.high, below.low), np.inf)
    if may_be_negative:
        low[(above.low < 0) | (below.low < 0)] = -np.inf
    return Bounds(low.min(axis=-1), high.max(axis=-1, initial=0.0))
