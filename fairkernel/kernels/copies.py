"""From marks to the rows of a sample. Each kernel returns a negative number if it refuses its input."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel

_FEW_COPIES = 4  # nearly every row has at most so many, and they take one vector store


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
