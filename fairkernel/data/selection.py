"""The rows of each cell that are nearest the boundary, found without sorting."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen, numbers
from fairkernel.kernels import mark_nearest, split_by_bracket
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, private_table, row_blocks

_SMALL = 1 << 14  # rows up to which one direct selection is quicker
_SIGMAS = 3.5  # how far a bracket reaches to each side of the sample's estimate


def _mark(cells: Array, scores: Array, quotas: Array) -> tuple[Array, Array]:
    near = np.empty(len(cells), np.uint8)
    edges = np.empty((len(quotas), 2))
    checked(mark_nearest(frozen(cells), frozen(scores), quotas, np.empty(len(cells)), near, edges))
    return near, edges


def _brackets(cells: Array, scores: Array, counts: Array, quotas: Array) -> Array:
    """From a sample, a narrow range of (key, row) per cell that very likely holds its last chosen row."""
    n_rows = len(cells)
    n_sampled = min(int(0.9 * n_rows ** (2 / 3) * len(counts) ** (1 / 3)), n_rows // 4)
    # One row from each equal stretch, at a varying place, so that no periodic row order fools the sample.
    stride = n_rows // n_sampled
    steps = np.arange(n_sampled)
    rows = steps * n_rows // n_sampled + ((steps * steps * 2654435761) >> 16) % stride
    # the pass below reports NaN
    cells = cells[rows]
    scores = np.fmax(scores[rows], -np.inf)
    sizes = np.bincount(cells, minlength=len(counts))
    shares = quotas / np.maximum(counts, 1)
    reach = _SIGMAS * np.sqrt(sizes * shares * (1 - shares)) + _SIGMAS
    ranks = [np.rint(sizes * shares + side * reach).astype(np.int64) for side in (-1, 1)]
    brackets = np.hstack([_mark(cells, scores, rank)[1] for rank in ranks])
    brackets[:, 1::2] = rows[brackets[:, 1::2].astype(np.int64)]
    brackets[ranks[0] <= 0, 0] = -np.inf
    brackets[quotas == 0, ::2] = -np.inf
    return brackets


def nearest_rows(cells: Array, scores: Array, counts: Array, quotas: Array) -> Array:
    """Mark `quotas[cell]` rows of each cell: its lowest-scored positives or highest-scored negatives.

    Ties go to the earlier row. One pass sets aside the few rows near each cell's edge; only they are ranked.
    """
    if len(cells) > _SMALL:
        brackets = _brackets(cells, scores, counts, quotas)
        near = np.empty(len(cells), np.uint8)

        def split(rows: slice) -> tuple[Array, Array, Array, Array]:
            below = private_table((len(counts),), np.int64)
            inside = np.empty(rows.stop - rows.start, np.int32)
            work = private_table(brackets.shape)
            listed = split_by_bracket(cells[rows], scores[rows], rows.start, brackets, work, near[rows], below, inside)
            if listed < 0:
                numbers(scores, "scores")
            undecided = inside[: checked(listed)] + np.int64(rows.start)
            return below, undecided, cells.take(undecided), scores.take(undecided)

        below, *parts = zip(*map_blocks(split, row_blocks(len(cells))), strict=True)
        undecided, their_cells, their_scores = map(np.concatenate, parts)
        left = quotas - sum(below)
        if (left >= 0).all() and (left <= np.bincount(their_cells, minlength=len(counts))).all():
            near[undecided] = _mark(their_cells, their_scores, left)[0]
            return near
    return _mark(cells, numbers(scores, "scores"), quotas)[0]
