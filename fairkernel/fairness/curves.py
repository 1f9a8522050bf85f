"""One ROC curve for each part of the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.slot_order import SlotOrder
from fairkernel.kernels.curves import mark_corners, roc_points
from fairkernel.support.errors import checked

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
    relative = _SINGLE_DUST if is_single else _DOUBLE_DUST
    least_size = float(np.median(np.abs(some))) if is_signed else 0.0
    return Dust(relative, least_size)


def roc_curves(
    codes: Array, n_parts: int, scores: Array, weights: Array | None, dust: Dust = NO_DUST
) -> Iterator[Array]:
    """Per part, the points (cut-off, negative weight above it, positive weight above it).

    A code is `2 * part + label`.
    """
    order = SlotOrder.of(codes, 2 * n_parts)
    scores, weights = order.ranked(scores, weights)
    for start, sizes in zip(order.starts[::2].tolist(), order.counts.reshape(-1, 2).tolist(), strict=True):
        negatives = slice(start, start + sizes[0])
        positives = slice(negatives.stop, negatives.stop + sizes[1])
        own_weights: tuple[Array | None, Array | None] = None, None
        if weights is not None:
            own_weights = weights[negatives], weights[positives]
        points = np.empty((sum(sizes) + 1, 3))
        yield points[: checked(roc_points(scores[negatives], scores[positives], *own_weights, *dust, points))]


def corner_marks(curve: Array) -> Array:
    """(n,): True at the points of a curve that no mixture of its other points can stand in for."""
    work = np.empty(len(curve), np.uint32)
    marks = np.zeros(len(curve), bool)
    for side in (1.0, -1.0):
        checked(mark_corners(curve, side, work, marks))
    return marks
