"""Rows reduced to tables. Each kernel adds into `out` and returns how many rows it refused."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel, simd_inner, stack_floats

LOG_LOSS_FLOOR = 2.220446049250313e-16  # scikit-learn clips probabilities here too

_SCORED_ROWS = 256  # taken at a time, so that they stay in the first-level cache between loops
_MANTISSA_BITS = 52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD  # of the float sqrt(1 / 2)
_LOG_2 = 0.6931471805599453
_ATANH_DEGREE = 19  # the next term is below 3e-17 of the sum


# With few cells, counting in memory stalls on the counter just written. So cells are first counted in the bytes
# of one register, then of four, which also vectorises. A chunk that holds any other cell is left to the next way.
_PACKED_ROWS = 224  # a byte must not overflow
Registers = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@inner
def _count_packed(registers: Registers, cell: int | np.int64, use_all: bool) -> Registers:
    a, b, c, d = registers
    one = np.uint64(1) << np.uint64(8 * (cell & 7))
    zero = np.uint64(0)
    which = cell >> 3  # a register holds eight cells
    if not use_all:
        return a + one, b, c, d
    return (
        a + (one if which == 0 else zero),
        b + (one if which == 1 else zero),
        c + (one if which == 2 else zero),
        d + (one if which == 3 else zero),
    )


@inner
def _unpacked(registers: Registers, cell: int) -> np.int64:
    return np.int64((registers[cell >> 3] >> np.uint64(8 * (cell & 7))) & np.uint64(255))


@kernel
def group_counts(y_true: Array, y_pred: Array, groups: Array, out: Array) -> int:
    """Count rows into `out[group, true, pred]`.

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (n,)
        0 or 1.
    groups : ndarray of shape (n,)
        Integer codes.
    out : int64 ndarray of shape (n_groups, 2, 2)
        The counts are added to it.

    Returns
    -------
    int
        The number of rows refused. 0 means success.
    """
    n = len(groups)
    if len(y_true) != n or len(y_pred) != n or out.shape[1] != 2 or out.shape[2] != 2:
        return max(n, len(y_true), len(y_pred))
    n_groups = np.uint64(len(out))
    done = 0
    refused = 0
    zero = np.uint64(0)
    for most in (2, 8):  # the groups that one register holds, and then four
        few = min(len(out), most)
        while done + _PACKED_ROWS <= n:
            registers = (zero, zero, zero, zero)
            others = zero
            for step in range(_PACKED_ROWS):
                row = np.uint64(done + step)
                is_true = y_true[row] == 1
                is_selected = y_pred[row] == 1
                code = np.int64(groups[row])
                not_binary = (is_true != y_true[row]) | (is_selected != y_pred[row])
                others |= np.uint64(not_binary | (code != groups[row]) | (np.uint64(code) >= np.uint64(few)))
                registers = _count_packed(registers, 4 * code + 2 * is_true + is_selected, most > 2)
            if others:
                break
            for cell in range(4 * few):
                out[cell >> 2, (cell >> 1) & 1, cell & 1] += _unpacked(registers, cell)
            done += _PACKED_ROWS
    for i in range(np.uint64(done), np.uint64(n)):
        true = np.int64(y_true[i])
        pred = np.int64(y_pred[i])
        group = np.int64(groups[i])
        whole = true == y_true[i] and pred == y_pred[i] and group == groups[i]  # free for integer arrays
        if whole and np.uint64(true | pred) < np.uint64(2) and np.uint64(group) < n_groups:
            out[np.uint64(group), np.uint64(true), np.uint64(pred)] += 1
        else:
            refused += 1
    return refused


@kernel
def cell_counts(cells: Array, out: Array) -> int:
    """Count rows into `out[cell]`.

    Parameters
    ----------
    cells : ndarray of shape (n,)
        Integer codes.
    out : int64 ndarray of shape (n_cells,)
        The counts are added to it.

    Returns
    -------
    int
        The number of rows refused. 0 means success.
    """
    n = len(cells)
    done = 0
    refused = 0
    zero = np.uint64(0)
    for most in (8, 32):  # the cells that one register holds, and then four
        few = min(len(out), most)
        while done + _PACKED_ROWS <= n:
            registers = (zero, zero, zero, zero)
            others = zero
            for step in range(_PACKED_ROWS):
                code = np.int64(cells[np.uint64(done + step)])
                others |= np.uint64(np.uint64(code) >= np.uint64(few))
                registers = _count_packed(registers, code, most > 8)
            if others:
                break
            for cell in range(few):
                out[cell] += _unpacked(registers, cell)
            done += _PACKED_ROWS
    for i in range(np.uint64(done), np.uint64(n)):
        if np.uint64(np.int64(cells[i])) < np.uint64(len(out)):
            out[np.uint64(cells[i])] += 1
        else:
            refused += 1
    return refused


@kernel
def group_weights(y_true: Array, y_pred: Array, groups: Array, weights: Array, out: Array) -> int:
    """Add to `out[group, true, pred]` the weight, its square, a row if it has weight, and its fractional part.

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (n,)
        0 or 1.
    groups : ndarray of shape (n,)
        Integer codes.
    weights : ndarray of shape (n,)
        Finite and not negative.
    out : float64 ndarray of shape (n_groups, 2, 2, 4)
        The sums are added to it.

    Returns
    -------
    int
        The number of rows refused. 0 means success.
    """
    n = len(groups)
    if len(y_true) != n or len(y_pred) != n or len(weights) != n or out.shape[1:] != (2, 2, 4):
        return max(n, len(y_true), len(y_pred), len(weights))
    n_groups = np.uint64(len(out))
    refused = 0
    for i in range(n):
        true = np.uint64(y_true[i] == 1)
        pred = np.uint64(y_pred[i] == 1)
        group = np.uint64(np.int64(groups[i]))
        weight = weights[i]
        if true == y_true[i] and pred == y_pred[i] and group < n_groups and 0 <= weight < np.inf:
            out[group, true, pred, 0] += weight
            out[group, true, pred, 1] += weight * weight
            out[group, true, pred, 2] += weight > 0
            out[group, true, pred, 3] += weight - np.floor(weight)
        else:
            refused += 1
    return refused


@kernel
def cell_sums(cells: Array, values: Array | None, weights: Array | None, out: Array) -> int:
    """Add `values * weights` into `out[cell]`.

    Parameters
    ----------
    cells : ndarray of shape (n,)
        Integer codes.
    values, weights : ndarray of shape (n,) or None
        None stands for ones.
    out : float64 ndarray of shape (n_cells,)
        The sums are added to it.

    Returns
    -------
    int
        The number of rows refused. 0 means success.
    """
    n = len(cells)
    if values is not None and len(values) != n:
        return max(n, len(values))
    if weights is not None and len(weights) != n:
        return max(n, len(weights))
    n_cells = np.uint64(len(out))
    refused = 0
    for i in range(n):
        cell = np.uint64(np.int64(cells[i]))
        if cell < n_cells:
            out[cell] += (1 if values is None else values[i]) * (1 if weights is None else weights[i])
        else:
            refused += 1
    return refused


@kernel
def cutoff_sums(cells: Array, scores: Array, weights: Array | None, cutoffs: Array, out: Array) -> int:
    """Add each row's weight into `out[cell, how many cut-offs lie below its score]`.

    Parameters
    ----------
    cells : ndarray of shape (n,)
        Integer codes.
    scores : ndarray of shape (n,)
        A row with NaN is refused.
    weights : ndarray of shape (n,) or None
        None stands for ones.
    cutoffs : ndarray of shape (k,)
        Ascending.
    out : float64 ndarray of shape (n_cells, k + 1)
        The weights are added to it.

    Returns
    -------
    int
        The number of rows refused. 0 means success.
    """
    n = len(cells)
    k = len(cutoffs)
    if len(scores) != n or k == 0 or out.shape[1] != k + 1:
        return max(n, len(scores))
    if weights is not None and len(weights) != n:
        return max(n, len(weights))
    n_cells = np.uint64(len(out))
    refused = 0
    per_unit = (k - 1) / (cutoffs[-1] - cutoffs[0]) if cutoffs[-1] > cutoffs[0] else 0.0
    for i in range(n):
        cell = np.uint64(np.int64(cells[i]))
        score = scores[i]
        if cell >= n_cells or score != score:
            refused += 1
            continue
        # The guess is right for evenly spaced cut-offs; the walks make it right for any.
        guess = (score - cutoffs[0]) * per_unit + 1.0
        below = int(min(guess, k)) if guess > 0 else 0
        while below < k and cutoffs[below] < score:
            below += 1
        while below > 0 and cutoffs[below - 1] >= score:
            below -= 1
        out[cell, np.uint64(below)] += 1.0 if weights is None else weights[i]
    return refused


@simd_inner
def _log(value: float) -> float:
    """The logarithm of a positive normal number, right to rounding. Unlike a call to `log`, it vectorises."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)  # from sqrt(1 / 2) to sqrt(2)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    square = z * z
    even = 2.0 / (_ATANH_DEGREE - 2)
    odd = 2.0 / _ATANH_DEGREE
    for term in range(_ATANH_DEGREE - 4, 0, -4):  # of log(mantissa) = 2 atanh(z), in two chains that run side by side
        even = even * (square * square) + 2.0 / (term - 2)
        odd = odd * (square * square) + 2.0 / term
    return np.int32(exponent) * _LOG_2 + z * (even + odd * square)


@kernel
def score_sums(cells: Array, scores: Array, weights: Array | None, out: Array) -> int:
    """Add weight, score, squared error and log-loss, all weighted, into `out[cell, bin of the score]`.

    Parameters
    ----------
    cells : ndarray of shape (n,)
        Integer codes. An odd cell holds positives.
    scores : ndarray of shape (n,)
        A row with NaN is refused.
    weights : ndarray of shape (n,) or None
        None stands for ones.
    out : float64 ndarray of shape (n_cells, n_bins + 1, 4)
        The bins divide [0, 1] evenly, and the last one takes the scores outside it.

    Returns
    -------
    int
        The number of rows refused. 0 means success.
    """
    n = len(cells)
    n_bins = out.shape[1] - 1
    if len(scores) != n or n_bins < 1 or out.shape[2] != 4:
        return max(n, len(scores))
    if weights is not None and len(weights) != n:
        return max(n, len(weights))
    n_cells = np.uint64(len(out))
    refused = 0
    slots = stack_floats(_SCORED_ROWS)
    squares = stack_floats(_SCORED_ROWS)
    logs = stack_floats(_SCORED_ROWS)
    for start in range(0, n, _SCORED_ROWS):
        size = min(_SCORED_ROWS, n - start)
        for step in range(size):  # the arithmetic has loops of its own, so that it vectorises
            row = np.uint64(start + step)
            score = np.float64(scores[row])
            is_positive = np.int64(cells[row]) & 1
            chance = score if is_positive else 1.0 - score
            error = score - 1.0 if is_positive else score
            slot = np.ceil(score * n_bins) - 1.0 if score > 0.0 else 0.0
            slots[step] = slot if (score >= 0.0) & (score <= 1.0) else np.float64(n_bins)
            squares[step] = error * error
            logs[step] = chance if chance > LOG_LOSS_FLOOR else LOG_LOSS_FLOOR
        for step in range(size):
            score = np.float64(scores[np.uint64(start + step)])
            logs[step] = _log(logs[step]) + (score - score)  # an infinite score makes it NaN
        for step in range(size):
            row = np.uint64(start + step)
            cell = np.uint64(np.int64(cells[row]))
            score = np.float64(scores[row])
            if cell >= n_cells or score != score:
                refused += 1
                continue
            weight = 1.0 if weights is None else weights[row]
            place = np.uint64(np.int64(slots[step]))
            out[cell, place, 0] += weight
            out[cell, place, 1] += weight * score
            out[cell, place, 2] += weight * squares[step]
            out[cell, place, 3] -= weight * logs[step]
    return refused
