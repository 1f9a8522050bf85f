"""Each row's place among a few unevenly spaced stops. This serves the search for offsets and is not public."""

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel


@kernel
def count_stops_below(values: Array, stops: Array, out: Array) -> int:
    """Write how many of the stops lie below each value. Return the rows refused.

    values, out: (n,). stops: (m,). Comparing with them all vectorises, and so beats a search among dozens.
    """
    if len(out) != len(values):
        return max(len(values), len(out))
    for i in range(len(values)):
        value = values[i]
        count = 0
        for j in range(len(stops)):
            count += stops[j] < value
        out[i] = count
    return 0
