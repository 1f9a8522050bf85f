"""Cut-offs on one ROC curve whose mixture has given rates: the narrowest band of them, or the steadiest.

Rows above the band are selected and rows below it are refused. Only those inside it are decided by lot.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array

BAND_POINTS = 4  # the ends of two chords
_SAME_RATE = 1e-10  # rates this near differ by the LP's rounding
_LEAST_WEIGHT = 1e-9  # any less is rounding too, and would put a whole band of rows into the lottery
_LEAST_DISTANCE = 1e-15  # keeps the slope of a point straight above the target finite


class Band(NamedTuple):
    points: Array  # positions on the curve
    weights: Array

    def standard_errors(self, rates: Array, counts: Array) -> Array:
        """Of the mixture's two rates, on this many negative and positive rows."""
        own = rates[self.points].T
        both_select = np.minimum(own[:, :, None], own[:, None, :])  # cut-offs are nested
        variances = both_select @ self.weights @ self.weights - (own @ self.weights) ** 2
        return np.asarray(np.sqrt(np.maximum(variances, 0.0) / np.maximum(counts, 1)))


class _Side(NamedTuple):
    """The points that select fewer rows than the target, or those that select more, from the nearest outward."""

    points: Array
    distances: Array  # from the target's selection rate
    heights: Array  # above the target

    def slopes(self, direction: float) -> Array:
        """A chord passes the target in this direction (1 above, -1 below) if its ends' slopes add up to 0 or more."""
        return np.asarray((direction * self.heights + _SAME_RATE) / self.distances)


def point_at(rates: Array, target: Array) -> Band | None:
    """The one cut-off that has the target rates, if there is one."""
    misses = np.abs(rates - target).max(axis=1)
    return Band(misses.argmin(keepdims=True), np.ones(1)) if misses.min() <= _SAME_RATE else None


def narrowest_band(rates: Array, target: Array, label_shares: Array) -> Band:
    """Mix points of a curve into the target, which must lie in their hull.

    Parameters
    ----------
    rates : (n, 2) array
        The false and true positive rate of each cut-off, from selecting nobody to selecting everybody.
    target, label_shares : (2,) arrays
        The rates to reach, and the shares of negative and positive rows.
    """
    if (point := point_at(rates, target)) is not None:
        return point
    offsets = rates - target
    along = offsets @ label_shares
    n_fewer = int(np.count_nonzero(along < 0))
    if n_fewer in (0, len(rates)):  # a constant, but for rounding
        return Band(np.array([max(n_fewer - 1, 0)]), np.ones(1))
    whole = _Side(np.arange(len(rates)), np.maximum(np.abs(along), _LEAST_DISTANCE), offsets[:, 1] - offsets[:, 0])
    fewer = _Side(*(column[n_fewer - 1 :: -1] for column in whole))
    more = _Side(*(column[n_fewer:] for column in whole))

    # The two nearest points make a chord on one side of the target. It remains to find one on the other side.
    near = _chord(fewer, more, 0, 0)
    near_height = float(near.weights @ whole.heights[near.points])
    if abs(near_height) <= _SAME_RATE:
        return _without_rounding(near)
    far = _shortest_chord(fewer, more, -np.sign(near_height))
    far_height = float(far.weights @ whole.heights[far.points])
    if far_height * near_height >= 0 or abs(far_height) <= _SAME_RATE:  # the target is on that chord
        return _without_rounding(far)
    of_far = near_height / (near_height - far_height)
    weights = np.append((1 - of_far) * near.weights, of_far * far.weights)
    return _without_rounding(Band(np.append(near.points, far.points), weights))


def steadiest_band(rates: Array, target: Array, label_shares: Array) -> Band:
    """Reach the target with the two corners around its selection rate, and the two constant rules.

    Constants have the same rates on any rows, so this fits the least of a small group's noise. The arguments are as
    in `narrowest_band`, but `rates` holds only the corners of the curve.
    """
    heights = rates[:, 1] - rates[:, 0]
    target_height = target[1] - target[0]
    target_along = target @ label_shares
    on_side = heights * np.copysign(1.0, target_height) > 0
    on_side[[0, -1]] = True
    corners = np.flatnonzero(on_side)
    right = min(max(int(np.searchsorted(rates[corners] @ label_shares, target_along)), 1), len(corners) - 1)
    pair = corners[right - 1 : right + 1]
    share = np.interp(target_along, rates[pair] @ label_shares, [0.0, 1.0])
    pair_weights = np.array([1 - share, share])
    reach = pair_weights @ heights[pair]
    of_corners = min(target_height / reach, 1.0) if abs(reach) > _SAME_RATE else 1.0
    weights = np.append(of_corners * pair_weights, (1 - of_corners) * np.array([1 - target_along, target_along]))
    return _without_rounding(Band(np.append(pair, [0, len(rates) - 1]), weights))


def _chord(fewer: _Side, more: _Side, first: int, second: int) -> Band:
    """The mixture of two points that selects as many rows as the target."""
    levers = np.array([more.distances[second], fewer.distances[first]])
    return Band(np.array([fewer.points[first], more.points[second]]), levers / levers.sum())


def _shortest_chord(fewer: _Side, more: _Side, direction: float) -> Band:
    fewer_slopes = fewer.slopes(direction)
    more_slopes = more.slopes(direction)
    partners = np.searchsorted(np.maximum.accumulate(more_slopes), -fewer_slopes)
    widths = fewer.distances + np.append(more.distances, np.inf)[partners]
    first = int(widths.argmin())
    if np.isinf(widths[first]):  # rounding left the target just outside the hull
        return _chord(fewer, more, int(fewer_slopes.argmax()), int(more_slopes.argmax()))
    return _chord(fewer, more, first, int(partners[first]))


def _without_rounding(band: Band) -> Band:
    kept = band.weights > _LEAST_WEIGHT
    return Band(band.points[kept], band.weights[kept] / band.weights[kept].sum())
