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
    return Dust(_SINGLE_DUST if is_single else _DOUBLE_DUST, float(np.median(np.abs(some))) if is_signed else 0.0)


def roc_curves(
    codes: Array, n_parts: int, scores: Array, weights: Array | None, dust: Dust = NO_DUST
) -> Iterator[Array]:
    """Per part, the points (cut-off, negative weight above it, positive weight above it).

    A code is `2 * part + label`.
    """
    order = np.argsort(codes.astype(np.min_scalar_type(2 * n_parts)), kind="stable")  # a radix sort, when narrow
    cells = np.split(order, np.cumsum(np.bincount(codes, minlength=2 * n_parts))[:-1])

    def ascending(rows: Array) -> tuple[Array, Array | None]:
        if weights is None:
            return np.sort(scores.take(rows)), None
        ranked = rows[scores.take(rows).argsort()]
        return scores.take(ranked), weights.take(ranked)

    ranked = map_blocks(ascending, cells) if len(codes) > 20_000 * len(cells) else list(map(ascending, cells))
    for (negatives, negative_weights), (positives, positive_weights) in zip(ranked[::2], ranked[1::2], strict=True):
        points = np.empty((len(negatives) + len(positives) + 1, 3))
        yield points[: checked(roc_points(negatives, positives, negative_weights, positive_weights, *dust, points))]


def corners(curve: Array) -> Array:
    """The points of a curve that no mixture of its other points can stand in for."""
    return np.asarray(curve[corner_positions(curve)])


def corner_positions(curve: Array) -> Array:
    found = np.empty(len(curve), np.int64)
    above = found[: checked(hull_side(curve, 1.0, found))].copy()
    return np.union1d(above, found[: checked(hull_side(curve, -1.0, found))])
