"""The primal simplex method for a linear program of few rows and many columns."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import simd_kernel

REFUSED = -1  # the shapes or the basis do not fit
UNFINISHED = -2  # the pivots ran out, or no row limits a column

_LEAST_GAIN = 1e-9  # a reduced cost nearer zero is rounding
_LEAST_PIVOT = 1e-9  # dividing by less would ruin the inverse
_OVERSHOOT = 1e-13  # how far a value may fall below zero so that a larger pivot can be taken (Harris's ratio test)


@simd_kernel
def simplex_pivots(
    columns: Array, costs: Array, basis: Array, inverse: Array, most_pivots: int, gainers: Array, work: Array
) -> int:
    """Minimise `costs @ x` over `x >= 0` with `x @ columns == (1, 0, ..., 0)`, from a feasible basis.

    columns: (n, r), a line for each. costs: (n,). basis: (r,) int64, and inverse: (r, r), that of `columns[basis].T`.
    Both are updated, and `x[basis]` is `inverse[:, 0]`. gainers: (n,) int64 and work: (2, r) float64 scratch; the
    duals are left in `work[0]`. Returns the number of pivots, `REFUSED` or `UNFINISHED`.
    """
    n, r = columns.shape
    if len(costs) != n or len(gainers) != n or len(basis) != r or inverse.shape != (r, r) or work.shape != (2, r):
        return REFUSED
    for row in range(r):
        if basis[row] < 0 or basis[row] >= n:
            return REFUSED
    n_gainers = 0
    n_pivots = 0
    while n_pivots <= most_pivots:
        for at in range(r):
            work[0, at] = 0.0
        for row in range(r):
            cost = costs[basis[row]]
            for at in range(r):
                work[0, at] += cost * inverse[row, at]

        # Only the columns that gained at the last pivot are priced, until none of them does.
        prices_all = n_gainers == 0
        n_priced = n if prices_all else n_gainers
        n_gainers = 0
        entering = -1
        best_gain = 0.0
        for position in range(n_priced):
            column = position if prices_all else gainers[position]
            gain = -costs[column]
            for at in range(r):
                gain += work[0, at] * columns[column, at]
            if gain > _LEAST_GAIN:
                gainers[n_gainers] = column
                n_gainers += 1
                if gain > best_gain:
                    best_gain = gain
                    entering = column
        if entering < 0:
            if prices_all:
                return n_pivots
            continue

        longest = np.inf
        for row in range(r):
            fall = 0.0
            for at in range(r):
                fall += inverse[row, at] * columns[entering, at]
            work[1, row] = fall
            if fall > _LEAST_PIVOT and inverse[row, 0] + _OVERSHOOT < longest * fall:
                longest = (inverse[row, 0] + _OVERSHOOT) / fall
        leaving = -1
        pivot = _LEAST_PIVOT
        for row in range(r):
            if work[1, row] > pivot and inverse[row, 0] <= longest * work[1, row]:
                pivot = work[1, row]
                leaving = row
        if leaving < 0:
            break

        for at in range(r):
            inverse[leaving, at] /= pivot
        for row in range(r):
            fall = work[1, row]
            if row != leaving and fall != 0:
                for at in range(r):
                    inverse[row, at] -= fall * inverse[leaving, at]
        basis[leaving] = entering
        n_pivots += 1
    return UNFINISHED
