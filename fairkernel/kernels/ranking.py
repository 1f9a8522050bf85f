"""Rows ranked within cells. Each kernel returns a negative number if it refuses its input.

The key of a row is its score in an odd (positive) cell and minus its score in an even one, so the rows nearest
the boundary have the lowest keys. Equal keys are ordered by row number.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel

# Ties are settled per cell for a stretch of rows, which must be long enough to repay that.
_LEAST_STRETCH = 512
_STRETCH_PER_CELL = 16

# Pivots come from the MINSTD generator, so that sorted input is no worst case. Any seed would do.
_MINSTD_MULTIPLIER = 48271
_MINSTD_MODULUS = 2147483647
_PIVOT_SEED = 12345

_FEW_COPIES = 4  # nearly every row has at most so many, and they take one vector store


@kernel
def class_leads(labels: Array, scores: Array, out: Array) -> int:
    """Write by how much each row's score for its label exceeds its best other score.

    Parameters
    ----------
    labels : integer ndarray of shape (n,)
        A column of `scores` for each row.
    scores : float64 ndarray of shape (n, k)
        Finite, with at least two columns.
    out : float64 ndarray of shape (n,)
        Receives the leads, which are negative where another class scores higher.

    Returns
    -------
    int
        0, or -1 if the input is refused.
    """
    n, k = scores.shape
    if len(labels) != n or len(out) != n or k < 2:
        return -1
    for i in range(n):
        label = np.int64(labels[i])
        if not 0 <= label < k:
            return -1
        best_other = -np.inf
        for other in range(k):
            best_other = max(best_other, -np.inf if other == label else scores[i, other])
        out[i] = scores[i, label] - best_other
    return 0


@kernel
def _split_four(cells: Array, scores: Array, edges: Array, near: Array) -> tuple[np.uint64, int]:
    """For two groups, whose edges fit in registers, so that the loop vectorises. Marks 1 below and 2 inside.

    Returns each cell's count below in 16 bits, and the number of bad rows.
    """
    lows = edges[0, 0], edges[1, 0], edges[2, 0], edges[3, 0]
    highs = edges[0, 1], edges[1, 1], edges[2, 1], edges[3, 1]
    counts = np.uint64(0)
    bad = 0
    for i in range(len(cells)):
        cell = np.int64(cells[i])
        score = scores[i]
        bad += (np.uint64(cell) > np.uint64(3)) | (score - score != 0)
        key = score if cell & 1 else -score
        low = (lows[3] if cell & 1 else lows[2]) if cell & 2 else (lows[1] if cell & 1 else lows[0])
        high = (highs[3] if cell & 1 else highs[2]) if cell & 2 else (highs[1] if cell & 1 else highs[0])
        near[i] = 1 if key < low else 2 * (key < high)
        counts += np.uint64(key < low) << np.uint64(16 * (cell & 3))
    return counts, bad


@kernel
def split_by_bracket(
    cells: Array, scores: Array, first_row: int, brackets: Array, work: Array, near: Array, below: Array, inside: Array
) -> int:
    """Mark the rows below their cell's bracket, and list those inside it.

    Parameters
    ----------
    cells : ndarray of shape (n,)
        Integer codes.
    scores : ndarray of shape (n,)
        Finite. A row's key is its score in an odd cell, and minus its score in an even one.
    first_row : int
        The row number at which this block starts.
    brackets : float64 ndarray of shape (n_cells, 4)
        The (key, row) where the bracket starts, and the (key, row) after its end. Among equal keys it may be widened
        by a stretch of rows.
    work : float64 ndarray of shape (n_cells, 4)
        Scratch space.
    near : uint8 ndarray of shape (n,)
        Receives the marks.
    below : int64 ndarray of shape (n_cells,)
        The counts of the marks are added to it.
    inside : integer ndarray of shape (n,)
        Receives the list, as positions within this block.

    Returns
    -------
    int
        How many rows are listed, or -1 if the input is refused.
    """
    n = len(cells)
    n_cells = len(brackets)
    if len(scores) != n or len(near) != n or len(inside) < n or len(below) != n_cells:
        return -1
    if brackets.shape[1] != 4 or work.shape != brackets.shape:
        return -1
    listed = np.uint64(0)
    stretch = _LEAST_STRETCH + _STRETCH_PER_CELL * n_cells
    for start in range(0, n, stretch):
        stop = min(start + stretch, n)
        for code in range(n_cells):  # settle the ties for the whole stretch, so that rows need only their keys
            low = brackets[code, 0]
            high = brackets[code, 2]
            work[code, 0] = np.nextafter(low, np.inf) if first_row + stop <= brackets[code, 1] else low
            work[code, 1] = np.nextafter(high, np.inf) if first_row + start < brackets[code, 3] else high
            work[code, 2] = 2.0 * (code & 1) - 1.0
        if n_cells == 4:
            counts, bad = _split_four(cells[start:stop], scores[start:stop], work, near[start:stop])
            if bad:
                return -1
            for code in range(4):
                below[code] += np.int64((counts >> np.uint64(16 * code)) & np.uint64(65535))
            for i in range(np.uint64(start), np.uint64(stop)):
                inside[listed] = i
                listed += np.uint64(near[i] >> 1)
            for i in range(np.uint64(start), np.uint64(stop)):
                near[i] &= 1
            continue
        for i in range(np.uint64(start), np.uint64(stop)):
            cell = np.uint64(np.int64(cells[i]))
            score = scores[i]
            if cell >= np.uint64(n_cells) or score - score != 0:
                return -1
            key = score * work[cell, 2]
            is_below = key < work[cell, 0]
            before_end = key < work[cell, 1]
            near[i] = is_below
            below[cell] += is_below
            inside[listed] = i
            listed += np.uint64(before_end > is_below)
    return np.int64(listed)  # type: ignore[return-value]


@kernel
def _select(keys: Array, rank: int) -> float:
    """The key of that rank. Reorders `keys`."""
    low = 0
    high = len(keys)
    state = _PIVOT_SEED
    while True:
        state = (state * _MINSTD_MULTIPLIER) % _MINSTD_MODULUS
        pivot = keys[low + state % (high - low)]
        less = low
        for i in range(low, high):  # swaps always, so there is no branch to mispredict
            key = keys[np.uint64(i)]
            keys[np.uint64(i)] = keys[np.uint64(less)]
            keys[np.uint64(less)] = key
            less += key < pivot
        if rank < less:
            high = less
            continue
        equal = less
        for i in range(less, high):
            key = keys[np.uint64(i)]
            keys[np.uint64(i)] = keys[np.uint64(equal)]
            keys[np.uint64(equal)] = key
            equal += key == pivot
        if rank < equal:
            return pivot  # type: ignore[no-any-return]
        low = equal


@kernel
def mark_nearest(cells: Array, scores: Array, quotas: Array, work: Array, out: Array, edges: Array) -> int:
    """Mark in `out` the `quotas[cell]` rows of each cell that are nearest the boundary, by selection.

    Parameters
    ----------
    cells : ndarray of shape (n,)
        Integer codes.
    scores : ndarray of shape (n,)
        Without NaN. The nearest rows have the lowest scores in an odd cell, and the highest in an even one.
    quotas : integer ndarray of shape (n_cells,)
        How many rows to mark in each cell.
    work : float64 ndarray of shape (n,)
        Scratch space.
    out : uint8 ndarray of shape (n,)
        Receives the marks.
    edges : float64 ndarray of shape (n_cells, 2)
        Receives the (key, position) of each cell's first row that is not marked, or (infinity, 0) if it has none.

    Returns
    -------
    int
        0, or -1 if the input is refused.
    """
    n = len(cells)
    n_cells = len(quotas)
    if len(scores) != n or len(work) < n or len(out) != n or edges.shape != (n_cells, 2):
        return -1
    for cell in range(n_cells):
        edges[cell, 1] = 0  # first a count, then a cursor into work, then the ties left to mark
    for i in range(n):
        if np.uint64(np.int64(cells[i])) >= np.uint64(n_cells) or scores[i] != scores[i]:
            return -1
        edges[np.uint64(cells[i]), 1] += 1
    start = 0
    for cell in range(n_cells):
        count = int(edges[cell, 1])
        edges[cell, 1] = start
        start += count
    for i in range(n):
        code = np.uint64(cells[i])
        work[np.uint64(edges[code, 1])] = scores[i] * (2.0 * (code & np.uint64(1)) - 1.0)
        edges[code, 1] += 1
    start = 0
    for cell in range(n_cells):
        keys = work[start : int(edges[cell, 1])]
        quota = max(quotas[cell], 0)
        start += len(keys)
        edge = _select(keys, quota) if quota < len(keys) else np.inf
        for key in keys:
            quota -= key < edge
        edges[cell, 0] = edge
        edges[cell, 1] = -1 - quota
    for i in range(n):
        code = np.uint64(cells[i])
        key = scores[i] * (2.0 * (code & np.uint64(1)) - 1.0)
        out[i] = key < edges[code, 0]
        if key == edges[code, 0] and edges[code, 1] < 0:
            out[i] = edges[code, 1] < -1
            edges[code, 1] = edges[code, 1] + 1 if out[i] else i
    for cell in range(n_cells):
        edges[cell, 1] = max(edges[cell, 1], 0)
    return 0


@kernel
def copy_counts(cells: Array, near: Array, copies: Array, out: Array) -> int:
    """Write `copies[cell, near]` for each row.

    Parameters
    ----------
    cells : ndarray of shape (n,)
        Integer codes.
    near : ndarray of shape (n,)
        The marks from `mark_nearest`.
    copies : integer ndarray of shape (n_cells, 2)
        How often an unmarked and a marked row of each cell appear.
    out : integer ndarray of shape (n,)
        Receives the counts.

    Returns
    -------
    int
        The total of the counts, or -1 if the input is refused.
    """
    if len(near) != len(cells) or len(out) != len(cells) or copies.shape[1] != 2:
        return -1
    total = 0
    packed = np.uint64(0)
    bad = 0
    if len(copies) == 4:  # two groups: the table fits in the bytes of a register, so that the loop vectorises
        for entry in range(8):
            packed |= np.uint64(copies[entry >> 1, entry & 1]) << np.uint64(8 * entry)
            bad += not 0 <= copies[entry >> 1, entry & 1] < 256
        for i in range(len(cells)):
            bad += int(np.uint64(np.int64(cells[i])) > np.uint64(3))
            count = np.int64((packed >> np.uint64(16 * (cells[i] & 3) + 8 * (near[i] != 0))) & np.uint64(255))
            out[i] = count
            total += count  # type: ignore[assignment]
        if not bad:
            return total
    total = 0
    for i in range(len(cells)):
        cell = np.uint64(np.int64(cells[i]))
        if cell >= np.uint64(len(copies)):
            return -1
        count = copies[cell, np.uint64(near[i] != 0)]
        out[i] = count
        total += count
    return total


@kernel
def repeat_rows(counts: Array, first_row: int, out: Array) -> int:
    """Write each row's number `counts[row]` times.

    Parameters
    ----------
    counts : integer ndarray of shape (n,)
        How often each row appears.
    first_row : int
        The row number at which this block starts.
    out : integer ndarray of shape (counts.sum(),)
        Receives the row numbers.

    Returns
    -------
    int
        How many were written, or -1 if a count is negative or they do not fit.
    """
    written = 0
    room = len(out)
    for i in range(len(counts)):
        count = np.int64(counts[i])
        if np.uint64(count) <= np.uint64(_FEW_COPIES) and written + _FEW_COPIES <= room:
            for copy in range(_FEW_COPIES):  # the next row overwrites the spare copies: no branch on the count
                out[np.uint64(written + copy)] = first_row + i
        elif 0 <= count <= room - written:
            for copy in range(count):
                out[np.uint64(written + copy)] = first_row + i
        else:
            return -1
        written += count  # type: ignore[assignment]
    return written
