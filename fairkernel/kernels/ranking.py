"""The rows of each cell nearest the boundary. A kernel returns a negative number if it refuses its input.

The key of a row is its score in an odd (positive) cell and minus its score in an even one, so the rows nearest
the boundary have the lowest keys. Equal keys are ordered by row number.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel

# Ties are settled per cell for a stretch of rows, which must be long enough to repay that.
_LEAST_STRETCH = 512
_STRETCH_PER_CELL = 16

# Pivots come from the MINSTD generator, so that sorted input is no worst case. Any seed would do.
_MINSTD_MULTIPLIER = 48271
_MINSTD_MODULUS = 2147483647
_PIVOT_SEED = 12345

_MOST_BUCKETS = 256  # a row's bucket is held in its mark, which is one byte
_ROWS_PER_BUCKET = 4  # with fewer, clearing and reading the counts costs more than it saves
_LEAST_BUCKETS = 4  # fewer would settle too few rows to repay their two passes
_SAMPLED_PER_CELL = 32  # they span all but a sixteenth of a cell's keys, and seldom hold an outlier
_BUCKET_MARGIN = 0.25  # of the sample's range, added on each side for the keys that it missed
_UNDECIDED = 2  # a mark beside 0 and 1


@inner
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


@inner
def _select(keys: Array, rank: float) -> float:
    """The key of that rank. Reorders `keys`."""
    low = 0
    high = len(keys)
    state = _PIVOT_SEED
    pivot = 0.0
    is_least = False  # no key is below the pivot, so the next round splits off its equals
    while high - low > 1:
        if not is_least:
            state = (state * _MINSTD_MULTIPLIER) % _MINSTD_MODULUS
            pivot = keys[low + np.int64(state * (1.0 / _MINSTD_MODULUS) * (high - low))]
        middle = low
        for i in range(low, high):  # swaps always, so there is no branch to mispredict
            key = keys[np.uint64(i)]
            keys[np.uint64(i)] = keys[np.uint64(middle)]
            keys[np.uint64(middle)] = key
            middle += key == pivot if is_least else key < pivot
        if is_least and rank < middle:
            return pivot
        is_least = middle == low
        if rank < middle:
            high = middle
        else:
            low = middle
    return keys[low]  # type: ignore[no-any-return]


@inner
def _span_buckets(cells: Array, scores: Array, n_buckets: int, out: Array) -> None:
    """Write each cell's (origin, scale), with which `(score - origin) * scale` is a bucket, judged by a sample."""
    n_cells = len(out)
    for code in range(n_cells):
        out[code, 0] = np.inf
        out[code, 1] = -np.inf
    stride = 1 + len(cells) // (_SAMPLED_PER_CELL * n_cells)
    for i in range(0, len(cells), stride | 1):  # an odd stride meets both of two cells that take turns
        cell = np.uint64(np.int64(cells[i]))
        score = np.float64(scores[i])
        if cell < np.uint64(n_cells) and score - score == 0:
            out[cell, 0] = score if score < out[cell, 0] else out[cell, 0]
            out[cell, 1] = score if score > out[cell, 1] else out[cell, 1]
    for code in range(n_cells):
        low = out[code, 0]
        high = out[code, 1]
        margin = _BUCKET_MARGIN * (high - low)
        scale = n_buckets / (high - low + 2.0 * margin) if high > low else 0.0
        out[code, 0] = low - margin if code & 1 else high + margin
        out[code, 1] = scale if code & 1 else -scale


@inner
def _sift(cells: Array, scores: Array, quotas: Array, n_buckets: int, work: Array, out: Array, edges: Array) -> int:
    """Count each cell's keys in buckets, and settle all rows but those in the bucket where the quota ends.

    `edges` comes from `_span_buckets`. It receives each cell's quota that is left, and its number of undecided rows.
    If there is room, it lists those rows from the end of `work`. Returns the list's length, or -1 for a bad row.
    """
    n_cells = len(quotas)
    width = np.uint64(n_buckets)
    last = n_buckets - 1.0
    for entry in range(n_cells * n_buckets):
        work[entry] = 0.0
    for i in range(len(cells)):
        cell = np.uint64(np.int64(cells[i]))
        score = np.float64(scores[i])
        if cell >= np.uint64(n_cells) or score != score:
            return -1
        position = (score - edges[cell, 0]) * edges[cell, 1]
        position = position if position > 0.0 else 0.0  # NaN too, which comes only where all keys share a bucket
        bucket = np.uint64(np.int64(position if position < last else last))
        out[i] = bucket
        work[cell * width + bucket] += 1.0
    n_undecided = 0
    for code in range(n_cells):
        first = code * n_buckets
        left = np.float64(quotas[code]) if quotas[code] > 0 else 0.0
        ending = 0
        while ending < n_buckets - 1 and work[first + ending] <= left:
            left -= work[first + ending]
            ending += 1
        edges[code, 0] = left
        edges[code, 1] = work[first + ending]
        n_undecided += np.int64(edges[code, 1])  # type: ignore[assignment]
        work[code] = ending  # over counts that have been read
    has_room = 2 * n_undecided + n_cells < len(work)  # for their keys, their list and the entry after it
    place = np.uint64(len(work) - 1)
    for i in range(len(cells)):
        edge = np.int64(work[np.uint64(np.int64(cells[i]))])
        is_undecided = out[i] == edge
        out[i] = (out[i] < edge) + _UNDECIDED * is_undecided
        work[place] = i  # always, so there is no branch to mispredict
        place -= np.uint64(is_undecided & has_room)
    return n_undecided if has_room else 0


@inner
def _mark_undecided(cells: Array, scores: Array, n_listed: int, work: Array, out: Array, edges: Array) -> None:
    """Settle the undecided rows by selection. `edges` comes as `_sift` leaves it, and ends as in `mark_nearest`.

    Without a list, all rows are looked through.
    """
    n_visited = n_listed if n_listed else len(cells)
    last = len(work) - 1
    start = 0
    for code in range(len(edges)):
        count = np.int64(edges[code, 1])
        edges[code, 1] = start  # now a cursor into work, and later minus one more than the ties left to mark
        start += count  # type: ignore[assignment]
    for visit in range(n_visited):
        i = np.uint64(np.int64(work[last - visit]) if n_listed else visit)
        if out[i] == _UNDECIDED:
            cell = np.uint64(np.int64(cells[i]))
            work[np.uint64(np.int64(edges[cell, 1]))] = scores[i] * (2.0 * (np.int64(cell) & 1) - 1.0)
            edges[cell, 1] += 1
    start = 0
    for code in range(len(edges)):
        keys = work[start : np.int64(edges[code, 1])]
        start += len(keys)
        quota = edges[code, 0]
        edge = _select(keys, quota) if quota < len(keys) else np.inf
        below = 0
        for place in range(len(keys)):
            below += keys[place] < edge
        edges[code, 0] = edge
        edges[code, 1] = below - quota - 1
    for visit in range(n_visited):
        i = np.uint64(np.int64(work[last - visit]) if n_listed else visit)
        if out[i] == _UNDECIDED:
            cell = np.uint64(np.int64(cells[i]))
            key = scores[i] * (2.0 * (np.int64(cell) & 1) - 1.0)
            out[i] = key < edges[cell, 0]
            if (key == edges[cell, 0]) & (edges[cell, 1] < 0):
                out[i] = edges[cell, 1] < -1
                edges[cell, 1] = edges[cell, 1] + 1 if out[i] else i
    for code in range(len(edges)):
        if edges[code, 1] < 0:
            edges[code, 1] = 0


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
    if len(scores) != n or len(work) < n or len(out) != n or len(edges) != n_cells or edges.shape[1] != 2:
        return -1
    n_buckets = min(n // (_ROWS_PER_BUCKET * n_cells + 1), _MOST_BUCKETS)
    n_listed = 0
    if n_buckets >= _LEAST_BUCKETS:
        _span_buckets(cells, scores, n_buckets, edges)
        n_listed = _sift(cells, scores, quotas, n_buckets, work, out, edges)
        if n_listed < 0:
            return -1
    else:
        for code in range(n_cells):
            edges[code, 0] = quotas[code] if quotas[code] > 0 else 0
            edges[code, 1] = 0
        for i in range(n):
            cell = np.uint64(np.int64(cells[i]))
            if cell >= np.uint64(n_cells) or scores[i] != scores[i]:
                return -1
            edges[cell, 1] += 1
            out[i] = _UNDECIDED
    _mark_undecided(cells, scores, n_listed, work, out, edges)
    return 0
