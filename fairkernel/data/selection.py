"""The rows of each cell that are nearest the boundary, found without sorting."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen, numbers
from fairkernel.kernels import mark_nearest, split_by_bracket
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, private_table, row_blocks

_SMALL = 1 << 14  # rows up to which one direct selection is quicker
_SIGMAS = 3.5  # how far a bracket reaches to each side of the sample's estimate
_SAMPLE_FACTOR = 0.9  # scales the sample size that balances ranking the sample against ranking the rows in brackets
_ROWS_PER_SAMPLED = 4  # a larger sample than one row in so many would save nothing
_SCRAMBLE = 2654435761  # Knuth's multiplicative hash


class _Marks(NamedTuple):
    near: Array  # (n_rows,): 1 for a chosen row
    edges: Array  # (n_cells, 2): the (key, position) of each cell's first row that is not chosen


class _Split(NamedTuple):
    """What the brackets settle in one block, and the rows that they leave undecided."""

    n_chosen: Array  # (n_cells,)
    rows: Array
    cells: Array
    scores: Array


def _mark(cells: Array, scores: Array, quotas: Array) -> _Marks:
    near = np.empty(len(cells), np.uint8)
    edges = np.empty((len(quotas), 2))
    checked(mark_nearest(frozen(cells), frozen(scores), quotas, np.empty(len(cells)), near, edges))
    return _Marks(near, edges)


def spread_rows(n_rows: int, n_sampled: int) -> Array:
    """One row from each equal stretch, at a varying place, so that no periodic row order fools the sample."""
    stride = n_rows // n_sampled
    steps = np.arange(n_sampled)
    starts = steps * n_rows // n_sampled
    offsets = ((steps * steps * _SCRAMBLE) >> 16) % stride
    return np.asarray(starts + offsets)


def _sample_rows(n_rows: int, n_cells: int) -> Array:
    balanced = int(_SAMPLE_FACTOR * n_rows ** (2 / 3) * n_cells ** (1 / 3))
    return spread_rows(n_rows, min(balanced, n_rows // _ROWS_PER_SAMPLED))


def _brackets(cells: Array, scores: Array, counts: Array, quotas: Array) -> Array:
    """From a sample, a narrow range of (key, row) per cell that very likely holds its last chosen row."""
    rows = _sample_rows(len(cells), len(counts))
    sampled_cells = cells[rows]
    sampled_scores = np.fmax(scores[rows], -np.inf)  # the full pass reports NaN

    sizes = np.bincount(sampled_cells, minlength=len(counts))
    shares = quotas / np.maximum(counts, 1)
    reach = _SIGMAS * np.sqrt(sizes * shares * (1 - shares)) + _SIGMAS
    low_ranks = np.rint(sizes * shares - reach).astype(np.int64)
    high_ranks = np.rint(sizes * shares + reach).astype(np.int64)

    starts = _mark(sampled_cells, sampled_scores, low_ranks).edges
    ends = _mark(sampled_cells, sampled_scores, high_ranks).edges
    brackets = np.hstack([starts, ends])
    keys = brackets[:, ::2]
    positions = brackets[:, 1::2]
    positions[:] = rows[positions.astype(np.int64)]  # from the sample's numbering to that of all rows
    keys[low_ranks <= 0, 0] = -np.inf
    keys[quotas == 0] = -np.inf
    return brackets


def _mark_by_brackets(cells: Array, scores: Array, counts: Array, quotas: Array) -> Array | None:
    """The marks, or None in the rare case that a bracket misses its cell's edge."""
    brackets = _brackets(cells, scores, counts, quotas)
    near = np.empty(len(cells), np.uint8)

    def split(rows: slice) -> _Split:
        below = private_table((len(counts),), np.int64)
        inside = np.empty(rows.stop - rows.start, np.int32)
        work = private_table(brackets.shape)
        listed = split_by_bracket(cells[rows], scores[rows], rows.start, brackets, work, near[rows], below, inside)
        if listed < 0:
            numbers(scores, "scores")  # raises, and names the row that is not finite
        undecided = inside[: checked(listed)] + np.int64(rows.start)
        return _Split(below, undecided, cells.take(undecided), scores.take(undecided))

    splits = map_blocks(split, row_blocks(len(cells)))
    left = quotas - sum(part.n_chosen for part in splits)
    their_cells = np.concatenate([part.cells for part in splits])
    available = np.bincount(their_cells, minlength=len(counts))
    if (left < 0).any() or (left > available).any():
        return None
    their_rows = np.concatenate([part.rows for part in splits])
    their_scores = np.concatenate([part.scores for part in splits])
    near[their_rows] = _mark(their_cells, their_scores, left).near
    return near


def nearest_rows(cells: Array, scores: Array, counts: Array, quotas: Array) -> Array:
    """Mark `quotas[cell]` rows of each cell: its lowest-scored positives or highest-scored negatives.

    Ties go to the earlier row. One pass sets aside the few rows near each cell's edge; only they are ranked.
    """
    if len(cells) > _SMALL:
        near = _mark_by_brackets(cells, scores, counts, quotas)
        if near is not None:
            return near
    return _mark(cells, numbers(scores, "scores"), quotas).near
