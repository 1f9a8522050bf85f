"""Sums of a table of scores that show whether its columns are in the order of the classes. These are not public."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel


@kernel
def sums_by_class(scores: Array, codes: Array, out: Array) -> int:
    """Add each row's scores, and then a 1, to the line of its class. Return 0, or -1 if refused.

    scores: (n, k). codes: (n,) int32, whose remainder by k is the class. out: (k, k + 1).
    """
    n, k = scores.shape
    if len(codes) != n or not k or out.shape[0] != k or out.shape[1] != k + 1:
        return -1
    for i in range(n):
        label = np.uint32(codes[i]) % np.uint32(k)
        for column in range(k):
            out[label, column] += scores[i, column]
        out[label, k] += 1.0
    return 0


@kernel
def squares_around(scores: Array, centres: Array, out: Array) -> int:
    """Add the square of each score less its row's mean and its column's centre. Return 0, or -1 if refused.

    scores: (n, k). centres, out: (k,).
    """
    n, k = scores.shape
    if len(centres) != k or len(out) != k:
        return -1
    for i in range(n):
        total = 0.0
        for column in range(k):
            total += scores[i, column]
        mean = total / k
        for column in range(k):
            deviation = scores[i, column] - mean - centres[column]
            out[column] += deviation * deviation
    return 0
