"""Cut-offs on a ROC curve whose mixture has given rates. These serve post-processing and are not public.

Rows above a band of cut-offs are selected and rows below it are refused. Only those inside it are decided by lot.
A curve is (n, 2): the false and the true positive rate of each cut-off, from selecting nobody to selecting everybody.
A point's height is its true less its false positive rate.
"""

import math

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel

BAND_POINTS = 4  # the ends of two chords

_SAME_RATE = 1e-10  # rates this near differ by the LP's rounding
_LEAST_WEIGHT = 1e-9  # any less is rounding too, and would put a whole band of rows into the lottery
_LEAST_DISTANCE = 1e-15  # keeps the slope of a point straight above the target finite

Pair = tuple[float, float]  # for the negative and the positive rows
Band = tuple[tuple[int, int, int, int], tuple[float, float, float, float]]  # positions on the curve, and weights


@inner
def _narrowest(curve: Array, target: Pair, label_shares: Pair, work: Array) -> Band:
    """The points nearest to the target's selection rate that mix into it. work: (3, at least n)."""
    distances, heights, steepest = work[0], work[1], work[2]  # the first two are from the target
    n = len(curve)
    n_fewer = 0
    for point in range(n):
        across, up = curve[point, 0] - target[0], curve[point, 1] - target[1]
        along = across * label_shares[0] + up * label_shares[1]
        n_fewer += along < 0
        distances[point] = max(abs(along), _LEAST_DISTANCE)
        heights[point] = up - across
    fewer, more = max(n_fewer - 1, 0), n_fewer
    if n_fewer == 0 or n_fewer == n:  # a constant, but for rounding
        return (fewer, fewer, fewer, fewer), (1.0, 0.0, 0.0, 0.0)

    # The two nearest points make a chord on one side of the target. It remains to find one on the other side.
    near = distances[more] / (distances[fewer] + distances[more])
    near_height = near * heights[fewer] + (1 - near) * heights[more]
    if abs(near_height) <= _SAME_RATE:
        return (fewer, more, more, more), (near, 1 - near, 0.0, 0.0)

    # A chord passes on that other side if the slopes of its two ends add up to 0 or more.
    direction = -1.0 if near_height > 0 else 1.0
    first, last = fewer, more
    top = -np.inf
    for point in range(more, n):
        slope = (direction * heights[point] + _SAME_RATE) / distances[point]
        if slope > top:
            top, last = slope, point
        steepest[point] = top
    shortest = np.inf
    top = -np.inf
    partner = n
    for point in range(fewer, -1, -1):
        slope = (direction * heights[point] + _SAME_RATE) / distances[point]
        if slope <= top:  # a nearer point does as well
            continue
        top = slope
        while partner > more and steepest[partner - 1] >= -slope:
            partner -= 1
        if partner == n:  # if this stays so, rounding left the target just outside the hull
            first = point
        elif distances[point] + distances[partner] < shortest - _SAME_RATE:  # rounding must not settle a tie
            shortest = distances[point] + distances[partner]
            first, last = point, partner

    far = distances[last] / (distances[first] + distances[last])
    far_height = far * heights[first] + (1 - far) * heights[last]
    is_on_chord = far_height * near_height >= 0 or abs(far_height) <= _SAME_RATE
    of_far = 1.0 if is_on_chord else near_height / (near_height - far_height)
    weights = (1 - of_far) * near, (1 - of_far) * (1 - near), of_far * far, of_far * (1 - far)
    return (fewer, more, first, last), weights


@inner
def _steadiest(curve: Array, is_corner: Array, target: Pair, label_shares: Pair) -> Band:
    """The two corners around the target's selection rate, and the two constant rules.

    Constants have the same rates on any rows, so this fits the least of a small group's noise.
    """
    height = target[1] - target[0]
    selected = target[0] * label_shares[0] + target[1] * label_shares[1]
    side = -1.0 if height < 0 else 1.0
    last = len(curve) - 1
    left = right = 0
    low = high = 0.0
    for point in range(1, last + 1):
        if point == last or (is_corner[point] and side * (curve[point, 1] - curve[point, 0]) > 0):
            left, low = right, high
            right, high = point, curve[point, 0] * label_shares[0] + curve[point, 1] * label_shares[1]
            if high >= selected:
                break
    share = 1.0 if selected >= high else max((selected - low) / (high - low), 0.0)
    reach = (1 - share) * (curve[left, 1] - curve[left, 0]) + share * (curve[right, 1] - curve[right, 0])
    of_corners = min(height / reach, 1.0) if abs(reach) > _SAME_RATE else 1.0
    of_constants = 1 - of_corners
    weights = of_corners * (1 - share), of_corners * share, of_constants * (1 - selected), of_constants * selected
    return (left, right, 0, last), weights


@inner
def _deviation(curve: Array, label: int, band: Band) -> float:
    """The standard deviation of the chance that the band gives a row with this label."""
    points, weights = band
    mean = square = 0.0
    for one in range(BAND_POINTS):
        rate = curve[points[one], label]
        mean += weights[one] * rate
        for other in range(BAND_POINTS):
            square += weights[one] * weights[other] * min(rate, curve[points[other], label])  # cut-offs are nested
    return math.sqrt(max(square - mean * mean, 0.0))


@kernel
def choose_bands(
    rates: Array,
    is_corner: Array,
    ends: Array,
    targets: Array,
    totals: Array,
    counts: Array,
    most_noise: float,
    work: Array,
    points: Array,
    weights: Array,
) -> int:
    """Reach each curve's target with its narrowest band, or else with its steadiest. Return 0, or -1 if refused.

    The steadiest is taken if the narrowest would add more than `most_noise` to a rate's standard error.
    rates: (n, 2), m curves one after another. is_corner: (n,) bool. ends: (m,) int64. work: (3, n) scratch.
    targets: (m, 2), each within its curve's hull. totals, counts: (m, 2), the weight and the rows of each label.
    points: (m, 4) int64, gets positions in `rates`. weights: (m, 4) zeros, gets theirs from the left. A curve
    without weight is passed over.
    """
    n, m = len(rates), len(ends)
    if rates.shape[1] != 2 or len(is_corner) != n or work.shape[0] != 3 or work.shape[1] != n:
        return -1
    if not targets.shape == totals.shape == counts.shape == (m, 2):
        return -1
    if not points.shape == weights.shape == (m, BAND_POINTS):
        return -1
    end = 0
    for slot in range(m):
        start, end = end, ends[slot]
        if not start < end <= n:
            return -1
        size = totals[slot, 0] + totals[slot, 1]
        if not size > 0:
            continue
        curve, corners = rates[start:end], is_corner[start:end]
        target = targets[slot, 0], targets[slot, 1]
        label_shares = totals[slot, 0] / size, totals[slot, 1] / size

        # One cut-off may have the target's rates. A corner goes before any other.
        found = -1
        least = np.inf
        for point in range(len(curve)):
            miss = max(abs(curve[point, 0] - target[0]), abs(curve[point, 1] - target[1]))
            if miss <= _SAME_RATE:
                miss += 0.0 if corners[point] else _SAME_RATE
                if miss < least:
                    found, least = point, miss
        band = (found, found, found, found), (1.0, 0.0, 0.0, 0.0)
        if found < 0:
            band = _narrowest(curve, target, label_shares, work)
        if found < 0 or not corners[found]:
            steady = _steadiest(curve, corners, target, label_shares)
            for label in range(2):
                added = _deviation(curve, label, band) - _deviation(curve, label, steady)
                if added / math.sqrt(max(counts[slot, label], 1.0)) > most_noise:
                    band = steady
                    break

        n_kept = 0
        total = 0.0
        for at in range(BAND_POINTS):
            if band[1][at] > _LEAST_WEIGHT:
                points[slot, n_kept] = start + band[0][at]
                weights[slot, n_kept] = band[1][at]
                total += band[1][at]
                n_kept += 1
        for at in range(n_kept):
            weights[slot, at] /= total
    return 0


@kernel
def place_rows(scores: Array, parts: Array, lowest: Array, highest: Array, out: Array) -> int:
    """Write how many of the two ends of its part's band of cut-offs each score is above. Return the rows refused.

    scores: (n,), refused unless finite. parts: (n,) integer codes. lowest, highest: (n_parts,). out: (n,) int8.
    """
    if not len(scores) == len(parts) == len(out) or not 0 < len(lowest) == len(highest):
        return len(scores)
    last = np.uint64(len(lowest) - 1)
    refused = 0
    for i in range(len(scores)):
        part = np.uint64(np.int64(parts[i]))
        if part > last or not abs(scores[i]) < np.inf:
            refused += 1
            continue
        out[i] = np.int8(scores[i] > lowest[part]) + np.int8(scores[i] > highest[part])
    return refused
