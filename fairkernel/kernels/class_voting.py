"""A mixture's chance of each class. This serves prediction and is not public."""

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel


@kernel
def add_class_votes(scores: Array, offsets: Array, weights: Array, out: Array) -> int:
    """Add each member's weight to the class whose score plus offset is highest, the first of equals.

    scores, out: (n, k). offsets: (n_members, k). weights: (n_members,). Return the rows refused.
    """
    n = len(scores)
    k = scores.shape[1]
    if out.shape != scores.shape or offsets.shape != (len(weights), k) or k == 0:
        return n
    for i in range(n):
        for member in range(len(weights)):
            chosen = 0
            highest = scores[i, 0] + offsets[member, 0]
            for j in range(1, k):
                value = scores[i, j] + offsets[member, j]
                chosen = j if value > highest else chosen
                highest = max(highest, value)
            out[i, chosen] += weights[member]
    return 0
