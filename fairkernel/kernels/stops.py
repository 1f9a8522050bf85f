"""Where each row changes its class as one class's offset moves. This serves the search for offsets and is not public.

A row's margin is the offset past which it takes the moving class. Margins fall into bins by their distance from the
present offset. The bins widen with that distance as floats do, so a float's leading bits name its bin.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel

_KEPT_BITS = 4  # of a float's fraction: a bin is then 3 to 6% of its distance wide
_DROPPED_BITS = 52 - _KEPT_BITS
_NEAREST_POWER = -30  # of two. Nearer margins differ from the offset by rounding, and share the middle bin
_FURTHEST_POWER = 34  # no score on a useful scale lies further
_FIRST_BITS = (1023 + _NEAREST_POWER) << _KEPT_BITS  # 1023 is the exponent's bias
_BINS_PER_SIDE = (_FURTHEST_POWER - _NEAREST_POWER) << _KEPT_BITS
_OFF_ROUND = 1.0137  # keeps the bins' edges off the round scores that trees give

N_BINS = 2 * _BINS_PER_SIDE + 1


@inner
def _bin_of(distance: float) -> int:
    bits = np.float64(abs(distance) * _OFF_ROUND).view(np.int64) >> _DROPPED_BITS
    steps = min(max(int(bits) - _FIRST_BITS, 0), _BINS_PER_SIDE)
    return _BINS_PER_SIDE + steps * (2 * (distance > 0) - 1)


@kernel
def bin_margins(
    scores: Array, offsets: Array, chosen: Array, moving: int, others: Array, bins: Array, extents: Array
) -> int:
    """Write each row's best class apart from `moving`, and the bin of its margin. Return the rows refused.

    scores: (n, k), finite, with k of 2 or more. offsets: (k,). chosen: (n,), each row's class under them.
    others, bins: (n,). extents: (N_BINS, 2), each bin's lowest and highest margin, which are widened to hold these.
    """
    n, k = scores.shape
    if len(chosen) != n or len(others) != n or len(bins) != n or extents.shape != (N_BINS, 2):
        return max(n, 1)
    if len(offsets) != k or k < 2 or not 0 <= moving < k:
        return max(n, 1)
    refused = 0
    for i in range(n):
        other = chosen[i]
        if not 0 <= other < k:
            refused += 1
            continue
        to_beat = scores[i, other] + offsets[other]
        if other == moving:
            to_beat = -np.inf
            for rival in range(k):
                score = scores[i, rival] + offsets[rival] if rival != moving else -np.inf
                other += (score > to_beat) * (rival - other)  # a branch here could not be predicted
                to_beat = max(to_beat, score)
        margin = to_beat - scores[i, moving]
        place = np.uint64(_bin_of(margin - offsets[moving]))
        others[i] = other
        bins[i] = place
        extents[place, 0] = min(extents[place, 0], margin)
        extents[place, 1] = max(extents[place, 1], margin)
    return refused
