"""A mixture's chance of a positive decision. This serves prediction and is not public."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel


@kernel
def add_votes(scores: Array, parts: Array | None, cutoffs: Array, weights: Array, out: Array) -> int:
    """Add to each row the weights of its part's cut-offs that its score is above. Return the rows refused.

    scores, out: (n,). parts: (n,) integer codes, or None for all 0. cutoffs, weights: (n_parts, k).
    """
    n = len(scores)
    refused = 0
    if len(out) != n or cutoffs.shape != weights.shape:
        return n
    if parts is not None and len(parts) != n:
        return n
    for i in range(n):
        part = np.uint64(0) if parts is None else np.uint64(np.int64(parts[i]))
        if part >= np.uint64(len(cutoffs)) or scores[i] != scores[i]:
            refused += 1
            continue
        for j in range(cutoffs.shape[1]):
            out[i] += weights[part, j] * (scores[i] > cutoffs[part, j])
    return refused
