"""The dual simplex method for a linear program of few rows and many bounded columns."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import simd_kernel

REFUSED = -1  # the shapes or the basis do not fit
UNFINISHED = -2  # the pivots ran out, or no values meet the rows

_ROUNDING = 1e-9  # a value so little past its bound is within it
_LEAST_PIVOT = 1e-9  # dividing by less would ruin the inverse


@simd_kernel
def dual_pivots(
    matrix: Array,
    limits: Array,
    uppers: Array,
    prices: Array,
    basis: Array,
    inverse: Array,
    most_pivots: int,
    listed: Array,
    work: Array,
    out: Array,
) -> int:
    """Write the x of least `prices @ x` with `matrix @ x == limits` and `0 <= x <= uppers`.

    One pivot moves any number of columns to their other bound (the long-step rule), so few pivots are needed.

    matrix: (k, n). limits: (k,). uppers, out: (n,). prices: (n,), reduced costs, which are 0 in the basis and not
    negative where a column has no upper bound. basis: (k,) int64, and inverse: (k, k), that of `matrix[:, basis]`.
    Those three are updated. listed: (n,) int64 and work: (4, n) float64 scratch. Returns the number of pivots,
    `REFUSED` or `UNFINISHED`.
    """
    k, n = matrix.shape
    if len(limits) != k or len(basis) != k or inverse.shape != (k, k) or work.shape != (4, n) or n < k:
        return REFUSED
    if len(uppers) != n or len(prices) != n or len(listed) != n or len(out) != n:
        return REFUSED
    sides = work[0]  # 1 for a column at 0, -1 at its upper bound, and 0 in the basis
    slopes = work[1]
    ratios = work[2]
    by_row = work[3]
    for j in range(n):
        sides[j] = -1.0 if prices[j] < 0 else 1.0
    for row in range(k):
        if basis[row] < 0 or basis[row] >= n:
            return REFUSED
        sides[basis[row]] = 0.0

    for n_pivots in range(most_pivots + 1):
        # The basic value that is furthest past a bound leaves.
        for j in range(n):
            out[j] = uppers[j] if sides[j] < 0 else 0.0
        for row in range(k):
            total = 0.0
            for j in range(n):
                total += matrix[row, j] * out[j]
            by_row[row] = limits[row] - total
        leaving = -1
        excess = steepest = 0.0
        for row in range(k):
            value = norm = 0.0
            for at in range(k):
                value += inverse[row, at] * by_row[at]
                norm += inverse[row, at] * inverse[row, at]
            out[basis[row]] = value
            past = value if value <= 0 else max(value - uppers[basis[row]], 0.0)
            if abs(past) > _ROUNDING and past * past > steepest * norm:
                leaving, excess, steepest = row, past, past * past / norm
        if leaving < 0:
            return n_pivots

        # List the columns whose move would lessen the excess, with the step in the duals at which each one moves.
        sign = 1.0 if excess > 0 else -1.0
        for j in range(n):
            slopes[j] = 0.0
        for row in range(k):
            factor = sign * inverse[leaving, row]
            for j in range(n):
                slopes[j] += factor * matrix[row, j]
        for j in range(n):
            ratios[j] = prices[j] / slopes[j]
        n_listed = 0
        for j in range(n):
            listed[n_listed] = j
            n_listed += slopes[j] * sides[j] > _LEAST_PIVOT

        # The column that uses up the excess enters, and those before it move. Quickselect finds it without a sort.
        excess = abs(excess)
        entering = -1
        while entering < 0:
            if not n_listed:
                return UNFINISHED
            middle = listed[n_listed // 2]
            step = ratios[middle]
            before = 0.0
            for place in range(n_listed):
                column = np.uint64(listed[place])
                is_before = (ratios[column] < step) | ((ratios[column] == step) & (place < n_listed // 2))
                before += abs(slopes[column]) * uppers[column] if is_before else 0.0
            is_too_far = before >= excess
            if not is_too_far:
                excess -= before + abs(slopes[middle]) * uppers[middle]
                sides[middle] = -sides[middle]
                if excess <= _ROUNDING:
                    entering = middle
            n_kept = 0
            for place in range(n_listed):
                column = np.uint64(listed[place])
                is_before = (ratios[column] < step) | ((ratios[column] == step) & (place < n_listed // 2))
                sides[column] *= 1.0 - 2.0 * (is_before > is_too_far)
                listed[n_kept] = column
                n_kept += (is_before == is_too_far) & (place != n_listed // 2)
            n_listed = n_kept

        step = ratios[entering]
        for j in range(n):
            prices[j] -= step * slopes[j]
        sides[basis[leaving]] = -sign
        sides[entering] = 0.0
        basis[leaving] = entering
        for row in range(k):
            total = 0.0
            for at in range(k):
                total += inverse[row, at] * matrix[at, entering]
            by_row[row] = total
        for at in range(k):
            scaled = inverse[leaving, at] / by_row[leaving]
            for row in range(k):
                inverse[row, at] -= by_row[row] * scaled
            inverse[leaving, at] = scaled
    return UNFINISHED
