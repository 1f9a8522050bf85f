"""How far each row's own class is ahead of the others."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel


@kernel
def class_leads(labels: Array, scores: Array, out: Array) -> int:
    """Write by how much each row's score for its label exceeds its best other score.

    Parameters
    ----------
    labels : integer ndarray of shape (n,)
        A column of `scores` for each row.
    scores : float64 ndarray of shape (n, k)
        Finite, with at least two columns.
    out : float64 ndarray of shape (n,)
        Receives the leads, which are negative where another class scores higher.

    Returns
    -------
    int
        0, or -1 if the input is refused.
    """
    n, k = scores.shape
    if len(labels) != n or len(out) != n or k < 2:
        return -1
    for i in range(n):
        label = np.int64(labels[i])
        if not 0 <= label < k:
            return -1
        best_other = -np.inf
        for other in range(k):
            best_other = max(best_other, -np.inf if other == label else scores[i, other])
        out[i] = scores[i, label] - best_other
    return 0
