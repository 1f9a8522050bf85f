"""The second derivatives of the logistic loss. Arguments and statuses are as in `logistic.py`."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel, simd_inner, stack_floats
from fairkernel.kernels.logistic import Rows

_PANEL_ENTRIES = 20_480  # 160 KB of the stack, which stay in the second-level cache
_PANEL_ROWS = 248  # enough to repay adding up a tile's registers. A power of two would crowd the cache's sets

_TINY = 1e-300  # keeps a row without weight from dividing by zero
_GOLDEN_STEP = 2654435769  # 2 ** 32 over the golden ratio: its multiples spread evenly, and stand in for random draws


@inner
def _fits(rows: Rows, n: int, d: int) -> bool:
    """As in `logistic.py`, which a kernel of this file may not call."""
    if isinstance(rows, tuple):
        if len(rows) == 2:
            first, stop = rows[1]
            return len(rows[0]) == d and 0 <= first <= stop <= rows[0].shape[1] and stop - first == n
        return d >= 0 and len(rows[2]) == n + 1 and len(rows[0]) == len(rows[1])
    return rows.shape == (n, d)


@kernel
def row_curvatures(signed_weights: Array, residuals: Array, threshold: float, out: Array) -> int:
    """Write the second derivative of each row's loss by its margin.

    Parameters
    ----------
    signed_weights : ndarray of shape (n,)
        Positive for a row of label 1, and negative for label 0.
    residuals : ndarray of shape (n,)
        From `logistic_gradient`.
    threshold : float
        A curvature below it becomes the threshold or 0, at the odds that keep its mean.
    out : ndarray of shape (n,)
        Receives the curvatures.

    Returns
    -------
    int
        The number of rows refused. 0 means success.
    """
    if len(signed_weights) != len(out) or len(residuals) != len(out):
        return max(len(out), 1)
    for i in range(len(out)):
        miss = abs(residuals[i])
        curvature = max(miss - miss * miss / max(abs(signed_weights[i]), _TINY), 0.0)
        draw = (((i + 1) * _GOLDEN_STEP) & 0xFFFFFFFF) * 2.0**-32
        out[i] = max(curvature, threshold) if curvature > draw * threshold else 0.0
    return 0


@simd_inner
def _add_panel(panel: Array, n_rows: int, sign: float, out: Array) -> None:
    """Add `sign` times the products of the panel's lines, over their first `n_rows` entries, into the lower triangle.

    A tile of 3 by 4 sums fills the vector registers, and needs only 7 loads for its 12 products.
    """
    last = len(out) - 1
    for j in range(last, -1, -3):
        u, v, w = panel[j], panel[max(j - 1, 0)], panel[max(j - 2, 0)]
        for k in range(0, j + 1, 4):
            p, q, r, s = panel[k], panel[min(k + 1, j)], panel[min(k + 2, j)], panel[min(k + 3, j)]
            up = uq = ur = us = vp = vq = vr = vs = wp = wq = wr = ws = 0.0
            for i in range(n_rows):
                a, b, c = u[i], v[i], w[i]
                x = p[i]
                up, vp, wp = up + a * x, vp + b * x, wp + c * x
                x = q[i]
                uq, vq, wq = uq + a * x, vq + b * x, wq + c * x
                x = r[i]
                ur, vr, wr = ur + a * x, vr + b * x, wr + c * x
                x = s[i]
                us, vs, ws = us + a * x, vs + b * x, ws + c * x
            tile = (up, uq, ur, us, vp, vq, vr, vs, wp, wq, wr, ws)
            for place in range(12):
                line, column = j - place // 4, k + place % 4
                if column <= line:
                    out[np.uint64(line), np.uint64(column)] += sign * tile[place]


@kernel
def logistic_hessian(rows: Rows, curvatures: Array, out: Array) -> int:
    """Add `curvature * outer(x, x)` of each row, with a 1 appended to x, into the lower triangle of `out`.

    Parameters
    ----------
    rows : ndarray of shape (n, d) or tuple
        As in `row_margins`. CSR indices must ascend within a row. Dense rows of over 20,000 columns are refused.
    curvatures : ndarray of shape (n,)
        Rows of zero curvature are skipped, which is how to subsample.
    out : float64 ndarray of shape (d + 1, d + 1)
        Only its lower triangle is touched.

    Returns
    -------
    int
        The number of rows or entries refused. 0 means success.
    """
    n = len(curvatures)
    d = len(out) - 1
    if not _fits(rows, n, d) or out.shape[1] != d + 1:
        return max(n, 1)
    if isinstance(rows, tuple):  # noqa: SIM102  (Numba drops the branches one test at a time)
        if len(rows) == 3:
            data, indices, indptr = rows
            refused = 0
            for i in range(n):
                curvature = curvatures[i]
                if curvature == 0:
                    continue
                out[d, d] += curvature
                first = max(indptr[i], 0)
                for entry in range(first, min(indptr[i + 1], len(data))):
                    column = np.uint64(indices[entry])
                    if column >= np.uint64(d):
                        refused += 1
                        break
                    scaled = curvature * data[entry]
                    out[d, column] += scaled
                    for earlier in range(np.uint64(first), np.uint64(entry + 1)):
                        out[column, np.uint64(indices[earlier])] += scaled * data[earlier]
            return refused

    # Dense rows are copied into a panel with a line for each column, each row times the root of its curvature.
    depth = min(_PANEL_ENTRIES // (d + 1), _PANEL_ROWS)
    if not depth:
        return max(n, 1)
    if depth > 8:
        depth -= depth % 8
    panel = stack_floats(_PANEL_ENTRIES)[: (d + 1) * depth].reshape((d + 1, depth))
    chosen = stack_floats(_PANEL_ROWS).view(np.uint64)
    roots = panel[d]
    for sign in (1.0, -1.0):
        i = 0
        while i < n:
            filled = 0
            while i < n and filled < depth:
                chosen[filled] = i
                roots[filled] = sign * curvatures[i]
                filled += not roots[filled] <= 0  # NaN is kept, so that it shows
                i += 1
            for place in range(filled):
                roots[place] = np.sqrt(roots[place])
            if isinstance(rows, tuple):
                is_one_run = filled > 0 and np.int64(chosen[filled - 1] - chosen[0]) == filled - 1
                for j in range(d):
                    values = rows[0][j][rows[1][0] :]
                    if is_one_run:  # no row is skipped, so the loads vectorise
                        run = values[np.int64(chosen[0]) :]
                        for place in range(filled):
                            panel[j, place] = roots[place] * run[place]
                    else:
                        for place in range(filled):
                            panel[j, place] = roots[place] * values[chosen[place]]
            else:
                for place in range(filled):
                    root, row = roots[place], chosen[place]
                    for j in range(d):
                        panel[j, place] = root * rows[row, j]
            if filled:
                _add_panel(panel, filled, sign, out)
    return 0
