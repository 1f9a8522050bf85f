"""A linear model's margins, its log-loss and gradient, and its influence scores.

`rows` is a C-ordered (n, d) array, the tuple (data, indices, indptr) of a CSR matrix, or the tuple
(X.T, (start, stop)) for those rows of a Fortran-ordered X. `coef` is (d + 1,), with the intercept last. A signed
weight is positive for a row of label 1 and negative for label 0. Each kernel returns how many rows or entries
it refused.
"""

import math

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel, simd_inner, simd_kernel, stack_floats

# Rows taken at a time. Sparse rows are short and columns are read in runs, so more of those fit in cache.
_DENSE_CHUNK = 128
_SPARSE_CHUNK = 256
_COLUMN_CHUNK = 1024
_CLASS_CHUNK = 256  # each has an entry for every class in three tables

_N_CHAINS = 16  # sparse rows are chained by their length modulo this. Few chunks have more lengths
_N_LINKS = _SPARSE_CHUNK + _N_CHAINS

# exp(-m) is a power of 2 times a Taylor series, and log(1 + t) is 2 atanh(t / (2 + t)). Both are good to 1e-14.
_LARGEST_MARGIN = 48.0  # exp(-48) is lost when added to 1
_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12))
_ATANH_SERIES = tuple(2 / power for power in range(1, 28, 2))
_FRACTION_BITS = 52  # of a float
_TO_EXPONENT = 2.0**_FRACTION_BITS + 1023  # adding it rounds a number, and leaves that as an exponent in the last bits


Rows = Array | tuple[Array, Array, Array] | tuple[Array, tuple[int, int]]


@inner
def _chunk(rows: Rows) -> int:
    """How many rows to take at a time, so that they stay in cache between two uses."""
    if isinstance(rows, tuple):
        return _COLUMN_CHUNK if len(rows) == 2 else _SPARSE_CHUNK
    return _DENSE_CHUNK


@inner
def _fits(rows: Rows, n: int, d: int) -> bool:
    if isinstance(rows, tuple):
        if len(rows) == 2:
            first, stop = rows[1]
            return len(rows[0]) == d and 0 <= first <= stop <= rows[0].shape[1] and stop - first == n
        return d >= 0 and len(rows[2]) == n + 1 and len(rows[0]) == len(rows[1])
    return rows.shape == (n, d)


@inner
def _chain_by_length(indptr: Array, n: int, links: Array) -> None:
    """Link each of n sparse rows to the next of its length, or to -1. The chains begin at `links[_SPARSE_CHUNK:]`.

    In their own order, short rows of uneven length spend half of their time on mispredicted ends of loops.
    """
    for chain in range(_SPARSE_CHUNK, _N_LINKS):
        links[chain] = -1
    for i in range(n - 1, -1, -1):
        head = np.uint64(_SPARSE_CHUNK + ((indptr[np.uint64(i + 1)] - indptr[np.uint64(i)]) & (_N_CHAINS - 1)))
        links[np.uint64(i)] = links[head]
        links[head] = i


@simd_inner
def _dot_rows(rows: Rows, start: int, coef: Array, out: Array) -> int:
    d = len(coef) - 1
    refused = 0
    if isinstance(rows, tuple):
        if len(rows) == 2:
            for i in range(len(out)):
                out[i] = coef[d]
            columns = rows[0]
            first = rows[1][0] + start
            for j in range(0, d - 3, 4):  # four columns at a time keep more reads from memory under way
                p = columns[j][first:]
                q = columns[j + 1][first:]
                r = columns[j + 2][first:]
                s = columns[j + 3][first:]
                a = coef[j]
                b = coef[j + 1]
                c = coef[j + 2]
                e = coef[j + 3]
                for i in range(len(out)):
                    out[i] += a * p[i] + b * q[i] + c * r[i] + e * s[i]
            for j in range(d - d % 4, d):
                p = columns[j][first:]
                a = coef[j]
                for i in range(len(out)):
                    out[i] += a * p[i]
            return 0
        data, indices, indptr = rows
        starts = indptr[start:]
        links = stack_floats(_N_LINKS).view(np.int64)
        _chain_by_length(starts, len(out), links)
        for chain in range(_SPARSE_CHUNK, _N_LINKS):
            link = links[chain]
            while link >= 0:
                row = np.uint64(link)
                total = coef[d]
                for entry in range(max(starts[row], 0), min(starts[np.uint64(link + 1)], len(data))):
                    column = np.uint64(indices[np.uint64(entry)])
                    if column >= np.uint64(d):
                        refused += 1
                        break
                    total += data[np.uint64(entry)] * coef[column]
                out[row] = total
                link = links[row]
        return refused
    block = rows[start:]
    n = len(out)
    i = 0
    while i + 4 <= n:  # four rows share each load of coef
        a = b = c = e = 0.0
        for j in range(d):
            a += block[i, j] * coef[j]
            b += block[i + 1, j] * coef[j]
            c += block[i + 2, j] * coef[j]
            e += block[i + 3, j] * coef[j]
        out[i] = a + coef[d]
        out[i + 1] = b + coef[d]
        out[i + 2] = c + coef[d]
        out[i + 3] = e + coef[d]
        i += 4
    for last in range(i, n):
        total = coef[d]
        for j in range(d):
            total += block[last, j] * coef[j]
        out[last] = total
    return 0


@simd_inner
def _add_rows(rows: Rows, start: int, factors: Array, out: Array) -> int:
    d = len(out) - 1
    n = len(factors)
    refused = 0
    total = 0.0
    for i in range(n):
        total += factors[i]
    out[d] += total
    if isinstance(rows, tuple):
        if len(rows) == 2:
            columns = rows[0]
            first = rows[1][0] + start
            for j in range(0, d, 4):  # four columns share each load of a factor. The last may stand in several times
                p = columns[j][first:]
                q = columns[min(j + 1, d - 1)][first:]
                r = columns[min(j + 2, d - 1)][first:]
                s = columns[min(j + 3, d - 1)][first:]
                a = b = c = e = 0.0
                for i in range(n):
                    a += factors[i] * p[i]
                    b += factors[i] * q[i]
                    c += factors[i] * r[i]
                    e += factors[i] * s[i]
                sums = (a, b, c, e)
                for place in range(min(d - j, 4)):
                    out[j + place] += sums[place]
            return 0
        data, indices, indptr = rows
        starts = indptr[start:]
        links = stack_floats(_N_LINKS).view(np.int64)
        _chain_by_length(starts, n, links)
        for chain in range(_SPARSE_CHUNK, _N_LINKS):
            link = links[chain]
            while link >= 0:
                row = np.uint64(link)
                factor = factors[row]
                for entry in range(max(starts[row], 0), min(starts[np.uint64(link + 1)], len(data))):
                    column = np.uint64(indices[np.uint64(entry)])
                    if column >= np.uint64(d):
                        refused += 1
                        break
                    out[column] += factor * data[np.uint64(entry)]
                link = links[row]
        return refused
    block = rows[start:]
    i = 0
    while i + 4 <= n:  # four rows share each store to out
        a = factors[i]
        b = factors[i + 1]
        c = factors[i + 2]
        e = factors[i + 3]
        for j in range(d):
            out[j] += a * block[i, j] + b * block[i + 1, j] + c * block[i + 2, j] + e * block[i + 3, j]
        i += 4
    for last in range(i, n):
        for j in range(d):
            out[j] += factors[last] * block[last, j]
    return 0


@simd_inner
def _tails(margins: Array, out: Array) -> None:
    """Write `exp(-|margin|)`.

    A call to exp would stop the loop from vectorising, so it is a series. That is summed as its even and its odd terms,
    since the processor would wait on one long chain of products.
    """
    for i in range(len(margins)):
        x = -min(abs(margins[i]), _LARGEST_MARGIN)
        halvings = np.rint(x * (1 / _LOG_2))
        x -= halvings * _LOG_2
        square = x * x
        even, odd = _EXP_SERIES[-2], _EXP_SERIES[-1]
        for term in range(len(_EXP_SERIES) - 4, -1, -2):
            even = even * square + _EXP_SERIES[term]
            odd = odd * square + _EXP_SERIES[term + 1]
        power_of_two = np.int64(np.float64(halvings + _TO_EXPONENT).view(np.int64) << _FRACTION_BITS).view(np.float64)
        out[i] = (even + odd * x) * power_of_two


@simd_inner
def _loss_terms(margins: Array, signed_weights: Array, residuals: Array) -> float:
    """Write each row's derivative by its margin, and return the summed loss. The logarithm is a series too."""
    _tails(margins, residuals)
    loss = 0.0
    for i in range(len(margins)):
        weight = signed_weights[i]
        wrong_margin = -margins[i] if weight > 0 else margins[i]
        tail = residuals[i]  # exp(-|margin|)
        z = tail / (2.0 + tail)
        square = z * z
        fourth = square * square
        even, odd = _ATANH_SERIES[-2], _ATANH_SERIES[-1]
        for term in range(len(_ATANH_SERIES) - 4, -1, -2):
            even = even * fourth + _ATANH_SERIES[term]
            odd = odd * fourth + _ATANH_SERIES[term + 1]
        loss += abs(weight) * (0.5 * (wrong_margin + abs(wrong_margin)) + z * (even + odd * square))
        residuals[i] = -weight * (1.0 if wrong_margin > 0 else tail) / (1.0 + tail)
    return loss


@kernel
def row_margins(rows: Rows, coef: Array, out: Array) -> int:
    """Write `X @ coef[:-1] + coef[-1]`.

    Parameters
    ----------
    rows : ndarray of shape (n, d) or tuple
        A C-ordered X, `(data, indices, indptr)` of a CSR matrix, or `(X.T, (start, stop))` for those rows of a
        Fortran-ordered X.
    coef : ndarray of shape (d + 1,)
        The intercept is last.
    out : float64 ndarray of shape (n,)
        Receives the margins.

    Returns
    -------
    int
        The number of rows or entries refused. 0 means success.
    """
    if not _fits(rows, len(out), len(coef) - 1):
        return max(len(out), 1)
    refused = 0
    for start in range(0, len(out), _chunk(rows)):
        refused += _dot_rows(rows, start, coef, out[start : start + _chunk(rows)])
    return refused


@kernel
def weighted_row_sum(rows: Rows, factors: Array, out: Array) -> int:
    """Add `factors @ X` into `out[:-1]` and `factors.sum()` into `out[-1]`.

    Parameters
    ----------
    rows : ndarray of shape (n, d) or tuple
        As in `row_margins`.
    factors : ndarray of shape (n,)
        What each row is multiplied by.
    out : ndarray of shape (d + 1,)
        The sums are added to it.

    Returns
    -------
    int
        The number of rows or entries refused. 0 means success.
    """
    if not _fits(rows, len(factors), len(out) - 1):
        return max(len(factors), 1)
    refused = 0
    for start in range(0, len(factors), _chunk(rows)):
        refused += _add_rows(rows, start, factors[start : start + _chunk(rows)], out)
    return refused


@kernel
def logistic_gradient(
    rows: Rows, signed_weights: Array, coef: Array, margins: Array, residuals: Array, out: Array
) -> int:
    """In one pass, add the weighted log-loss into `out[-1]` and its gradient into `out[:-1]`.

    Parameters
    ----------
    rows : ndarray of shape (n, d) or tuple
        As in `row_margins`.
    signed_weights : ndarray of shape (n,)
        Positive for a row of label 1, and negative for label 0.
    coef : ndarray of shape (d + 1,)
        The intercept is last.
    margins : float64 ndarray of shape (n,)
        Receives each row's log-odds.
    residuals : float64 ndarray of shape (n,)
        Receives the derivative of each row's loss by its log-odds.
    out : float64 ndarray of shape (d + 2,)
        The gradient and then the loss are added to it.

    Returns
    -------
    int
        The number of rows or entries refused. 0 means success.
    """
    n = len(signed_weights)
    d = len(coef) - 1
    refused = 0
    if not _fits(rows, n, d) or len(margins) != n or len(residuals) != n or len(out) != d + 2:
        return max(n, 1)
    for start in range(0, n, _chunk(rows)):
        stop = start + _chunk(rows)
        refused += _dot_rows(rows, start, coef, margins[start:stop])
        out[d + 1] += _loss_terms(margins[start:stop], signed_weights[start:stop], residuals[start:stop])
        _add_rows(rows, start, residuals[start:stop], out[: d + 1])
    return refused


@kernel
def influence_scores(rows: Rows, residuals: Array, directions: Array, out: Array) -> int:
    """Write `out[k, i] = residuals[i] * (x_i . directions[k])`, with a 1 appended to x_i.

    Parameters
    ----------
    rows : ndarray of shape (n, d) or tuple
        As in `row_margins`.
    residuals : ndarray of shape (n,)
        From `logistic_gradient`.
    directions : ndarray of shape (k, d + 1)
        If one is the inverse Hessian times a quantity's gradient, its scores are the changes in that quantity when
        each row is removed.
    out : float64 ndarray of shape (k, n)
        Receives the scores.

    Returns
    -------
    int
        The number of rows or entries refused. 0 means success.
    """
    n = len(residuals)
    refused = 0
    if not _fits(rows, n, directions.shape[1] - 1) or out.shape != (len(directions), n):
        return max(n, 1)
    for start in range(0, n, _chunk(rows)):
        for k in range(len(directions)):
            scores = out[k][start : start + _chunk(rows)]
            refused += _dot_rows(rows, start, directions[k], scores)
            for i in range(len(scores)):
                scores[i] *= residuals[start + i]
    return refused


@simd_kernel
def softmax_terms(margins: Array, taught: Array, weights: Array, chances: Array) -> float:
    """Return the log-loss of several classes, or NaN if refused. Each margin is replaced by the derivative by it.

    margins, taught, chances: (k, n). A row teaches each class with the weight in `taught`, and `weights`, (n,), are
    the sums of those. `chances` gets the softmax of the margins.
    """
    k, n = margins.shape
    if taught.shape != margins.shape or chances.shape != margins.shape or len(weights) != n:
        return np.nan
    largest = stack_floats(_CLASS_CHUNK)
    totals = stack_floats(_CLASS_CHUNK)
    loss = 0.0
    for start in range(0, n, _CLASS_CHUNK):
        count = min(_CLASS_CHUNK, n - start)
        row_weights = weights[start:]
        for i in range(count):
            largest[i] = -np.inf
            totals[i] = 0.0
        for position in range(k):
            own = margins[position][start:]
            for i in range(count):
                largest[i] = max(largest[i], own[i])
        for position in range(k):
            own = margins[position][start : start + count]
            own_taught = taught[position][start:]
            own_chances = chances[position][start:]
            for i in range(count):
                own[i] -= largest[i]
                loss -= own_taught[i] * own[i]
            _tails(own, own_chances)
            for i in range(count):
                totals[i] += own_chances[i]
        for i in range(count):
            loss += row_weights[i] * math.log(totals[i])
        for position in range(k):
            own = margins[position][start:]
            own_taught = taught[position][start:]
            own_chances = chances[position][start:]
            for i in range(count):
                own_chances[i] /= totals[i]
                own[i] = row_weights[i] * own_chances[i] - own_taught[i]
    return loss
