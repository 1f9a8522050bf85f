"""The ratio of two estimates: over strata, and with an interval."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.estimates import Bounds, Estimates


def standardised(cells: Estimates, shares: Array) -> Estimates:
    """Each column of a (stratum, group) table, averaged with these shares. A cell without a share may be NaN."""
    if len(shares) == 1:
        return cells.take((np.zeros(shares.size, int), np.arange(shares.size)))
    values = np.nansum(shares * cells.values, axis=0)
    leverage = np.where(shares > 0, divide(shares**2, cells.sizes), 0.0)
    # The spread between strata counts too, since a stratum of one row shows none of its own.
    spread = np.nansum(leverage * (cells.variances + (cells.values - values) ** 2), axis=0)
    sizes = 1 / leverage.sum(axis=0)
    return cells.pooled(values, spread * sizes, sizes)


def ratio_bounds(top: Estimates, bottom: Estimates, multiple: float, *, may_be_negative: bool) -> Bounds:
    """Limits for `top / bottom` from each side's own (Donner and Zou's MOVER). No value is negative.

    They are the ratios r at which the interval for `top - r * bottom` just reaches zero.
    """
    top_low, top_high = top.bounds(multiple)
    bottom_low, bottom_high = bottom.bounds(multiple)
    low = _least_ratio(top.values, top_low, bottom.values, bottom_high)
    with np.errstate(divide="ignore"):
        high = 1 / _least_ratio(bottom.values, bottom_low, top.values, top_high)
    if may_be_negative:
        low = np.where((top_low < 0) | (bottom_low < 0), -np.inf, low)
    return Bounds(low, high)


def _least_ratio(top: Array, top_low: Array, bottom: Array, bottom_high: Array) -> Array:
    """The root of `(top - r * bottom) ** 2 = (top - top_low) ** 2 + (r * (bottom_high - bottom)) ** 2`."""
    constant = np.maximum(top_low, 0) * (2 * top - top_low)
    root = np.sqrt((bottom * (top - top_low)) ** 2 + constant * (bottom_high - bottom) ** 2)
    return np.where(constant > 0, divide(constant, top * bottom + root), 0.0)
