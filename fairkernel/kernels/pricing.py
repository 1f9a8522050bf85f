"""Passes over the columns of the instance-weight LP. These serve `solve_weights` and are not public."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel, simd_kernel

_LEAST_SIZE = 1e-100  # keeps a column of zeros from dividing by zero
_GOLDEN_STEP = 2654435769  # 2 ** 32 over the golden ratio: its multiples spread evenly, and stand in for random draws


@simd_kernel
def price_columns(
    matrix: Array,
    costs: Array,
    cost_factor: float,
    duals: Array,
    scales: Array,
    work: Array,
    out: Array,
    activity: Array,
) -> int:
    """Write each column's reduced cost over its size: how far the duals are from changing its sign.

    Adds the columns that are priced below 0 into `activity`. matrix: (k, n). costs, out: (n,). duals, activity:
    (k,), of the rows once multiplied by scales: (k,). work: scratch for as many columns as stay in cache.
    """
    k, n = matrix.shape
    if len(costs) != n or len(out) != n or not len(duals) == len(scales) == len(activity) == k or not len(work):
        return int(n)
    for start in range(0, n, len(work)):
        prices = out[start : start + len(work)]
        own_costs = costs[start:]
        for j in range(len(prices)):
            prices[j] = cost_factor * own_costs[j]
            work[j] = _LEAST_SIZE
        for row in range(k):
            entries = matrix[row][start:]
            scale = scales[row]
            dual = duals[row]
            for j in range(len(prices)):
                prices[j] += dual * (entries[j] * scale)
                work[j] += abs(entries[j] * scale)
        for j in range(len(prices)):
            prices[j] /= work[j]
        for row in range(k):
            entries = matrix[row][start:]
            total = 0.0
            for j in range(len(prices)):
                total += entries[j] * (prices[j] < 0)
            activity[row] += total * scales[row]
    return 0


@kernel
def draw_columns(prices: Array, reach: float, floor: float, out: Array) -> int:
    """List each column with probability `reach / max(abs(price), floor)`, as far as `out` has room. Return how many."""
    listed = 0
    for j in range(len(prices)):
        draw = (((j + 1) * _GOLDEN_STEP) & 0xFFFFFFFF) * 2.0**-32
        if max(abs(prices[j]), floor) * draw < reach and listed < len(out):
            out[listed] = j
            listed += 1
    return listed


@kernel
def split_bundles(
    matrix: Array, costs: Array, prices: Array, near: float, bundles: Array, children: Array, out: Array
) -> int:
    """Split each bundle of columns by the sign of its prices; a column priced within `near` of 0 goes alone.

    Renumbers `bundles` (n,), adds each column's entries, cost and a count into `out[bundle]`, and returns the
    number of bundles, or -1. children: (old bundles, 2), filled with -1. out: (capacity, k + 2), zeroed.
    """
    k, n = matrix.shape
    if len(costs) != n or len(prices) != n or len(bundles) != n or out.shape[1] != k + 2 or children.shape[1] != 2:
        return -1
    found = 0
    for j in range(n):
        parent = np.uint64(bundles[j])
        side = np.uint64(prices[j] < 0)
        if parent >= np.uint64(len(children)):
            return -1
        bundle = children[parent, side]
        alone = abs(prices[j]) < near
        if alone or bundle < 0:
            if found == len(out):
                return -1
            bundle = found
            found = found + 1
            if not alone:
                children[parent, side] = bundle
        bundles[j] = bundle
        slot = np.uint64(bundle)
        for row in range(k):
            out[slot, row] += matrix[row, j]
        out[slot, k] += costs[j]
        out[slot, k + 1] += 1.0
    return found
