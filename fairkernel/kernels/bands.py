"""Cut-offs on a ROC curve whose mixture has given rates. These serve post-processing and are not public.

Rows above a band of cut-offs are selected and rows below it are refused. Only those inside it are decided by lot.
A curve is (n, 2): the false and the true positive rate of each cut-off, from selecting nobody to selecting everybody.
A point's height is its true less its false positive rate.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel

BAND_POINTS = 4  # the ends of two chords
SAME_RATE = 1e-10  # rates this near differ by the LP's rounding

_LEAST_DISTANCE = 1e-15  # keeps the slope of a point straight above the target finite
_DISTANCE, _HEIGHT, _STEEPEST = range(3)  # the columns of the scratch space. The first two are from the target


@kernel
def narrowest_bands(
    rates: Array,
    is_corner: Array,
    ends: Array,
    targets: Array,
    shares: Array,
    work: Array,
    points: Array,
    weights: Array,
) -> int:
    """For each curve, the points nearest to its target's selection rate that mix into it. Return 0, or -1 if refused.

    rates: (n, 2), m curves one after another. is_corner: (n,) bool. ends: (m,) int64. work: (n, 3) scratch.
    targets: (m, 2), each within its curve's hull. shares: (m, 2), each label's share of the curve's weight.
    points: (m, 4) int64 zeros, gets positions in `rates`. weights: (m, 4) zeros, gets theirs.
    """
    n, m = len(rates), len(ends)
    if (rates.shape[1] != 2) | (len(is_corner) != n) | (len(work) != n) | (work.shape[1] != 3):
        return -1
    if (len(targets) != m) | (targets.shape[1] != 2) | (len(shares) != m) | (shares.shape[1] != 2):
        return -1
    if (len(points) != m) | (len(weights) != m) | (points.shape[1] != BAND_POINTS) | (weights.shape[1] != BAND_POINTS):
        return -1
    end = 0
    for slot in range(m):
        start, end = end, ends[slot]
        if not start < end <= n:
            return -1

        # One cut-off may have the target's rates. A corner goes before any other.
        found = -1
        least = np.inf
        more = start
        for point in range(start, end):
            across = rates[point, 0] - targets[slot, 0]
            up = rates[point, 1] - targets[slot, 1]
            along = across * shares[slot, 0] + up * shares[slot, 1]
            more += along < 0
            work[point, _DISTANCE] = max(abs(along), _LEAST_DISTANCE)
            work[point, _HEIGHT] = up - across
            miss = max(abs(across), abs(up))
            if miss <= SAME_RATE:
                miss += 0.0 if is_corner[point] else SAME_RATE
                if miss < least:
                    found, least = point, miss
        fewer = more - 1
        if found < 0 and not start < more < end:  # a constant, but for rounding
            found = start if more == start else fewer
        if found >= 0:
            points[slot, 0] = found
            weights[slot, 0] = 1.0
            continue

        # The two nearest points make a chord on one side of the target. It remains to find one on the other side.
        near = work[more, _DISTANCE] / (work[fewer, _DISTANCE] + work[more, _DISTANCE])
        near_height = near * work[fewer, _HEIGHT] + (1 - near) * work[more, _HEIGHT]

        # A chord passes on that other side if the slopes of its two ends add up to 0 or more.
        direction = -1.0 if near_height > 0 else 1.0
        first, last = fewer, more
        top = -np.inf
        for point in range(more, end):
            slope = (direction * work[point, _HEIGHT] + SAME_RATE) / work[point, _DISTANCE]
            if slope > top:
                top, last = slope, point
            work[point, _STEEPEST] = top
        shortest = np.inf
        top = -np.inf
        partner = end
        for point in range(fewer, start - 1, -1):
            distance = work[point, _DISTANCE]
            slope = (direction * work[point, _HEIGHT] + SAME_RATE) / distance
            if slope <= top:  # a nearer point does as well
                continue
            top = slope
            while partner > more and work[partner - 1, _STEEPEST] >= -slope:
                partner -= 1
            if partner == end:  # if this stays so, rounding left the target just outside the hull
                first = point
            elif distance + work[partner, _DISTANCE] < shortest - SAME_RATE:  # rounding must not settle a tie
                shortest = distance + work[partner, _DISTANCE]
                first, last = point, partner

        far = work[last, _DISTANCE] / (work[first, _DISTANCE] + work[last, _DISTANCE])
        far_height = far * work[first, _HEIGHT] + (1 - far) * work[last, _HEIGHT]
        of_far = near_height / (near_height - far_height)
        if abs(near_height) <= SAME_RATE:
            of_far = 0.0
        elif far_height * near_height >= 0 or abs(far_height) <= SAME_RATE:
            of_far = 1.0
        points[slot, 0] = fewer
        points[slot, 1] = more
        points[slot, 2] = first
        points[slot, 3] = last
        weights[slot, 0] = (1 - of_far) * near
        weights[slot, 1] = (1 - of_far) * (1 - near)
        weights[slot, 2] = of_far * far
        weights[slot, 3] = of_far * (1 - far)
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
