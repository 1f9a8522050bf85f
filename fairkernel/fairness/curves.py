"""One ROC curve for each part of the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels.curves import hull_side, roc_points
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks

_DOUBLE_DUST = 1e-13  # some hundred roundings, as in a long sum taken in another order
_SINGLE_DUST = 1e-6  # about ten roundings; more would merge scores that really differ
_SCORES_SEEN = 1024  # enough to tell the precision and the size of scores
_THREADED_CELL_ROWS = 20_000  # smaller cells are sorted before another thread would wake


class Dust(NamedTuple):
    """Scores are one if they differ by less than `relative` times their size, or times `least_size`."""

    relative: float
    least_size: float


NO_DUST = Dust(0.0, 0.0)


def rounding_dust(scores: Array) -> Dust:
    """How far the scores of identical rows can differ when they are computed in different batches."""
    some = scores[:: len(scores) // _SCORES_SEEN + 1]
    with np.errstate(over="ignore"):
        is_single = (some.astype(np.float32) == some).all() and (some % 0.5).any()  # points and ranks are exact
    # A signed score near 0 is what is left of larger terms, and has their rounding. A small probability has its own.
    is_signed = some.min() < 0 < some.max()
    relative = _SINGLE_DUST if is_single else _DOUBLE_DUST
    least_size = float(np.median(np.abs(some))) if is_signed else 0.0
    return Dust(relative, least_size)


class _Ranked(NamedTuple):
    """The rows of one cell, by ascending score."""

    scores: Array
    weights: Array | None


def roc_curves(
    codes: Array, n_parts: int, scores: Array, weights: Array | None, dust: Dust = NO_DUST
) -> Iterator[Array]:
    """Per part, the points (cut-off, negative weight above it, positive weight above it).

    A code is `2 * part + label`.
    """
    n_cells = 2 * n_parts
    narrow_codes = codes.astype(np.min_scalar_type(n_cells))  # NumPy sorts narrow integers by radix
    order = np.argsort(narrow_codes, kind="stable")
    ends = np.cumsum(np.bincount(codes, minlength=n_cells))
    cells = np.split(order, ends[:-1])

    def rank(rows: Array) -> _Ranked:
        if weights is None:
            return _Ranked(np.sort(scores.take(rows)), None)
        ascending = rows[scores.take(rows).argsort()]
        return _Ranked(scores.take(ascending), weights.take(ascending))

    is_large = len(codes) > _THREADED_CELL_ROWS * len(cells)
    ranked = map_blocks(rank, cells) if is_large else list(map(rank, cells))
    for negatives, positives in zip(ranked[::2], ranked[1::2], strict=True):
        points = np.empty((len(negatives.scores) + len(positives.scores) + 1, 3))
        n_points = roc_points(negatives.scores, positives.scores, negatives.weights, positives.weights, *dust, points)
        yield points[: checked(n_points)]


def corners(curve: Array) -> Array:
    """The points of a curve that no mixture of its other points can stand in for."""
    return np.asarray(curve[corner_positions(curve)])


def corner_positions(curve: Array) -> Array:
    found = np.empty(len(curve), np.int64)
    n_above = checked(hull_side(curve, 1.0, found))
    above = found[:n_above].copy()
    n_below = checked(hull_side(curve, -1.0, found))
    return np.union1d(above, found[:n_below])
