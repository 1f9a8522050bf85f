"""One ROC curve for each part of the rows."""

from collections.abc import Iterator

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.errors import checked
from fairkernel.core.threads import map_blocks
from fairkernel.kernels.curves import hull_side, roc_points


def roc_curves(codes: Array, n_parts: int, scores: Array, weights: Array | None) -> Iterator[Array]:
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
        yield points[: checked(roc_points(negatives, positives, negative_weights, positive_weights, points))]


def corners(curve: Array) -> Array:
    """The points of a curve that no mixture of its other points can stand in for."""
    found = np.empty(len(curve), np.int64)
    above = found[: checked(hull_side(curve, 1.0, found))].copy()
    return curve[np.union1d(above, found[: checked(hull_side(curve, -1.0, found))])]
