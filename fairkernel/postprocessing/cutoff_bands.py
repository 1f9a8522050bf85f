"""Each slot's band of cut-offs: the narrowest that has its rates, or else the steadiest.

Curves are as in `kernels/bands.py`. Only the search for the narrowest is compiled: the rest works on a few points of
each curve, and as kernels it would take longer to compile than a thousand fits would save.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels.bands import BAND_POINTS, SAME_RATE, narrowest_bands
from fairkernel.support.errors import checked

_LEAST_WEIGHT = 1e-9  # any less is rounding, and would put a whole band of rows into the lottery


class Curves(NamedTuple):
    """m curves, one after another."""

    rates: Array  # (n, 2)
    is_corner: Array  # (n,)
    ends: Array  # (m,)


class Bands(NamedTuple):
    points: Array  # (m, BAND_POINTS): positions in the curves
    weights: Array  # the same shape


def choose_bands(curves: Curves, targets: Array, totals: Array, counts: Array, most_noise: float) -> Bands:
    """The steadiest is taken if the narrowest would add more than `most_noise` to a rate's standard error.

    targets: (m, 2), each within its curve's hull. totals, counts: (m, 2), the weight and the rows of each label.
    A band's weights are filled from the left, and a curve without weight gets none.
    """
    sizes = totals.sum(axis=1, keepdims=True)
    shares = totals / np.where(sizes > 0, sizes, np.inf)
    band = Bands(np.zeros((len(totals), BAND_POINTS), np.int64), np.zeros((len(totals), BAND_POINTS)))
    checked(narrowest_bands(*curves, targets, shares, np.empty((len(curves.rates), 3)), *band))
    points, weights = band

    allowed = most_noise * np.sqrt(np.maximum(counts, 1))
    deviations = _deviations(curves, band)
    is_lone_corner = (weights[:, 0] == 1) & curves.is_corner[points[:, 0]]
    may_be_noisy = (deviations > allowed).any(axis=1) & ~is_lone_corner & (sizes[:, 0] > 0)
    if may_be_noisy.any():
        steady = _steadiest(curves, targets, shares)
        is_noisy = may_be_noisy & (deviations - _deviations(curves, steady) > allowed).any(axis=1)
        points[is_noisy] = steady.points[is_noisy]
        weights[is_noisy] = steady.weights[is_noisy]

    is_used = weights > _LEAST_WEIGHT
    weights *= is_used
    weights *= (sizes > 0) / weights.sum(axis=1, keepdims=True)
    used_first = np.arange(len(totals))[:, None], (~is_used).argsort(axis=1, kind="stable")
    return Bands(points[used_first], weights[used_first])


def _deviations(curves: Curves, band: Bands) -> Array:
    """(m, 2): the standard deviation of the chance that the band gives a row with each label."""
    rates = curves.rates[band.points]
    above_both = np.minimum(rates[:, None], rates[:, :, None])  # cut-offs are nested
    squares = np.einsum("sp,sq,spql->sl", band.weights, band.weights, above_both)
    means = np.einsum("sp,spl->sl", band.weights, rates)
    return np.asarray(np.sqrt(np.maximum(squares - means * means, 0.0)))


def _steadiest(curves: Curves, targets: Array, shares: Array) -> Bands:
    """The two corners around each target's selection rate, and the two constant rules.

    Constants have the same rates on any rows, so this fits the least of a small group's noise.
    """
    firsts = np.append(0, curves.ends[:-1])
    lasts = curves.ends - 1
    heights = targets[:, 1] - targets[:, 0]
    selected = (targets * shares).sum(axis=1)

    corners = curves.is_corner.nonzero()[0]
    slots = curves.ends.searchsorted(corners, "right")
    rates = curves.rates[corners]
    is_on_side = np.where(heights < 0, -1.0, 1.0)[slots] * (rates[:, 1] - rates[:, 0]) > 0
    is_below = (rates * shares[slots]).sum(axis=1) < selected[slots]
    left, right = firsts.copy(), lasts.copy()
    np.maximum.at(left, slots[is_on_side & is_below], corners[is_on_side & is_below])
    np.minimum.at(right, slots[is_on_side & ~is_below], corners[is_on_side & ~is_below])

    around = curves.rates[[left, right]]
    low, high = (around * shares).sum(axis=2)
    left_height, right_height = around[..., 1] - around[..., 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(selected >= high, 1.0, np.maximum((selected - low) / (high - low), 0.0))
        reach = (1 - share) * left_height + share * right_height
        of_corners = np.where(np.abs(reach) > SAME_RATE, np.minimum(heights / reach, 1.0), 1.0)
    of_constants = 1 - of_corners
    weights = of_corners * (1 - share), of_corners * share, of_constants * (1 - selected), of_constants * selected
    return Bands(np.array([left, right, firsts, lasts]).T, np.array(weights).T)
