"""A linear model's decisions, smoothed near its boundary. Arguments and statuses are as in `logistic.py`."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel
from fairkernel.kernels.logistic import Rows

_BUMP_HEIGHT = 0.75  # gives the parabola an area of 1
_TINY = 1e-300  # keeps a row without weight from dividing by zero


@inner
def _fits(rows: Rows, n: int, d: int) -> bool:
    """As in `logistic.py`, which a kernel of this file may not call."""
    if isinstance(rows, tuple):
        if len(rows) == 2:
            first, stop = rows[1]
            return len(rows[0]) == d and 0 <= first <= stop <= rows[0].shape[1] and stop - first == n
        return d >= 0 and len(rows[2]) == n + 1 and len(rows[0]) == len(rows[1])
    return rows.shape == (n, d)


@inner
def _bump(margin: float, width: float) -> float:
    """The slope of a smooth step that rises from 0 at `-width` to 1 at `width`: Epanechnikov's kernel."""
    position = margin / width
    return _BUMP_HEIGHT * max(1.0 - position * position, 0.0) / width


@kernel
def boundary_sums(
    rows: Rows, margins: Array, codes: Array, weights: Array, widths: Array, slopes: Array, tallies: Array
) -> int:
    """Add up each cell's selected weight, and its derivative when decisions are smoothed.

    Parameters
    ----------
    rows : ndarray of shape (n, d) or tuple
        As in `row_margins`. Only those near the boundary are read.
    margins, codes, weights : ndarrays of shape (n,)
        Each row's log-odds, cell and weight.
    widths : ndarray of shape (k,)
        A row is near the boundary if its margin is within its cell's width of 0.
    slopes : float64 ndarray of shape (k, d + 1)
        The derivatives by the coefficients are added to it.
    tallies : float64 ndarray of shape (2, k)
        The weight with a margin above 0, and the number of rows near the boundary, are added to it.

    Returns
    -------
    int
        The number of rows or entries refused. 0 means success.
    """
    n = len(margins)
    n_cells = len(widths)
    d = slopes.shape[1] - 1
    refused = 0
    if not _fits(rows, n, d) or len(codes) != n or len(weights) != n:
        return max(n, 1)
    if len(slopes) != n_cells or tallies.shape != (2, n_cells):
        return max(n, 1)
    for i in range(n):
        cell = np.uint64(codes[i])
        if cell >= np.uint64(n_cells):
            refused += 1
            continue
        tallies[0, cell] += weights[i] * (margins[i] > 0)
        if not abs(margins[i]) < widths[cell]:
            continue
        tallies[1, cell] += 1.0
        factor = weights[i] * _bump(margins[i], widths[cell])
        slopes[cell, d] += factor
        if isinstance(rows, tuple):
            if len(rows) == 2:
                for j in range(d):
                    slopes[cell, j] += factor * rows[0][j, np.uint64(rows[1][0] + i)]
                continue
            data, indices, indptr = rows
            for entry in range(max(indptr[i], 0), min(indptr[i + 1], len(data))):
                column = np.uint64(indices[np.uint64(entry)])
                if column >= np.uint64(d):
                    refused += 1
                    break
                slopes[cell, column] += factor * data[np.uint64(entry)]
        else:
            for j in range(d):
                slopes[cell, j] += factor * rows[i, j]
    return refused


@kernel
def boundary_curvatures(
    signed_weights: Array,
    residuals: Array,
    margins: Array,
    draws: Array,
    width: float,
    gain: float,
    threshold: float,
    out: Array,
) -> int:
    """Write `row_curvatures`, with more for rows near the boundary.

    Parameters
    ----------
    signed_weights, residuals, margins : ndarrays of shape (n,)
        As in `logistic_gradient`.
    draws : ndarray of shape (n,)
        From 0 to 1. They choose the sampled rows.
    width, gain : float
        A row gets `gain` times its weight times the slope of a smooth step from `-width` to `width`.
    threshold : float
        As in `row_curvatures`.
    out : ndarray of shape (n,)
        Receives the curvatures.

    Returns
    -------
    int
        The number of rows refused. 0 means success.
    """
    if len(signed_weights) != len(out) or len(residuals) != len(out):
        return max(len(out), 1)
    if len(margins) != len(out) or len(draws) != len(out):
        return max(len(out), 1)
    for i in range(len(out)):
        weight = abs(signed_weights[i])
        miss = abs(residuals[i])
        curvature = max(miss - miss * miss / max(weight, _TINY), 0.0) + gain * weight * _bump(margins[i], width)
        out[i] = max(curvature, threshold) if curvature > draws[i] * threshold else 0.0
    return 0
