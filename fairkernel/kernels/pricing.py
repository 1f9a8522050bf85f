"""Passes over the columns of the instance-weight LP. These serve `solve_weights` and are not public."""

import numpy as np

from fairkernel.kernels._compile import Array, kernel


@kernel
def price_columns(
    matrix: Array, costs: Array, cost_factor: float, duals: Array, scales: Array, out: Array
) -> int:
    """Write each column's reduced cost over its size: how far the duals are from changing its sign.

    matrix: (k, n). costs, out: (n,). duals: (k,), of the rows once multiplied by scales: (k,).
    """
    k, n = matrix.shape
    if len(costs) != n or len(out) != n or len(duals) != k or len(scales) != k:
        return n
    for j in range(n):
        reduced, size = cost_factor * costs[j], 1e-300
        for row in range(k):
            entry = matrix[row, j] * scales[row]
            reduced += duals[row] * entry
            size += abs(entry)
        out[j] = reduced / size
    return 0


@kernel
def split_bundles(
    matrix: Array, costs: Array, prices: Array, near: float, bundles: Array, children: Array, out: Array
) -> int:
    """Split each bundle of columns by the sign of its prices; a column priced within `near` of 0 goes alone.

    Renumbers `bundles` (n,), adds each column's entries, cost and a count into `out[bundle]`, and returns the
    number of bundles, or -1. children: (old bundles, 2), filled with -1. out: (capacity, k + 2), zeroed.
    """
    k, n = matrix.shape
    if (
        len(costs) != n
        or len(prices) != n
        or len(bundles) != n
        or out.shape[1] != k + 2
        or children.shape[1] != 2
    ):
        return -1
    found = 0
    for j in range(n):
        parent, side = np.uint64(bundles[j]), np.uint64(prices[j] < 0)
        if parent >= np.uint64(len(children)):
            return -1
        bundle, alone = children[parent, side], abs(prices[j]) < near
        if alone or bundle < 0:
            if found == len(out):
                return -1
            bundle, found = found, found + 1
            if not alone:
                children[parent, side] = bundle
        bundles[j] = bundle
        slot = np.uint64(bundle)
        for row in range(k):
            out[slot, row] += matrix[row, j]
        out[slot, k] += costs[j]
        out[slot, k + 1] += 1.0
    return found
