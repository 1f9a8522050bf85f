"""The leverages of sparse rows, at a cost of the square of a row's entries and not of its columns."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import simd_kernel


@simd_kernel
def sparse_leverages(data: Array, indices: Array, indptr: Array, inverse: Array, out: Array) -> int:
    """Write `x @ inverse @ x` for each row of a CSR matrix, with a 1 appended to x. Return how many were refused.

    data, indices: (entries,). indptr: (n + 1,). inverse: (d + 1, d + 1), symmetric. out: (n,).
    """
    d = len(inverse) - 1
    if d < 0 or inverse.shape[1] != d + 1 or len(indptr) != len(out) + 1 or len(data) != len(indices):
        return max(len(out), 1)
    refused = 0
    for i in range(len(out)):
        total = inverse[d, d]
        first = max(indptr[i], 0)
        for entry in range(first, min(indptr[i + 1], len(data))):
            column = np.uint64(indices[np.uint64(entry)])
            if column >= np.uint64(d):
                refused += 1
                break
            value = data[np.uint64(entry)]
            with_earlier = inverse[column, np.uint64(d)]
            for earlier in range(np.uint64(first), np.uint64(entry)):
                with_earlier += inverse[column, np.uint64(indices[earlier])] * data[earlier]
            total += value * (2 * with_earlier + inverse[column, column] * value)
        out[i] = total
    return refused
