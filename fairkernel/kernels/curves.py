"""ROC curves and their hulls. These serve the rank metrics and post-processing, and are not public."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel

_LONGEST_RUN = (
    1000.0  # in tolerances. Near neighbours that stretch further are a dense range of scores, and not one score
)


@kernel
def roc_points(
    negatives: Array,
    positives: Array,
    negative_weights: Array | None,
    positive_weights: Array | None,
    tolerance: float,
    least_size: float,
    out: Array,
) -> int:
    """Write (cut-off, negative weight above it, positive weight above it), from no row above to all rows.

    negatives, positives: ascending scores. The weights follow their order. out: (rows + 1, 3) float64.
    Each cut-off lies between two neighbouring distinct scores. Neighbours count as one score if they differ by
    less than `tolerance` times their size, which is taken to be at least `least_size`.
    Returns the number of points, or -1.
    """
    i = len(negatives) - 1
    j = len(positives) - 1
    if len(out) < i + j + 3 or out.shape[1] != 3:
        return -1
    if negative_weights is not None and len(negative_weights) != i + 1:
        return -1
    if positive_weights is not None and len(positive_weights) != j + 1:
        return -1
    negative_total = positive_total = 0.0
    points = 0
    previous = run_start = np.inf
    while i >= 0 or j >= 0:
        is_positive = i < 0 or (j >= 0 and positives[j] > negatives[i])
        score = positives[j] if is_positive else negatives[i]
        reach = tolerance * max(abs(score), least_size)
        is_tied = previous - score < reach and run_start - score < _LONGEST_RUN * reach
        if score != previous and not is_tied:
            middle = 0.5 * score + 0.5 * previous
            out[points, 0] = middle if middle < previous or points == 0 else score
            out[points, 1] = negative_total
            out[points, 2] = positive_total
            points += 1
            run_start = score
        previous = score
        if is_positive:
            positive_total += 1.0 if positive_weights is None else positive_weights[j]
            j -= 1
        else:
            negative_total += 1.0 if negative_weights is None else negative_weights[i]
            i -= 1
    out[points, 0] = -np.inf
    out[points, 1] = negative_total
    out[points, 2] = positive_total
    return points + 1


@kernel
def hull_side(points: Array, side: float, out: Array) -> int:
    """Write the positions of a ROC curve's corners above it (side 1) or below it (-1). Return their count.

    points: (n, 3) from `roc_points`. out: (n,) int64.
    """
    if len(out) < len(points) or points.shape[1] != 3:
        return -1
    size = 0
    for point in range(len(points)):
        while size >= 2:
            first = out[size - 2]
            middle = out[size - 1]
            across = points[middle, 1] - points[first, 1]
            up = points[middle, 2] - points[first, 2]
            turn = across * (points[point, 2] - points[first, 2]) - up * (points[point, 1] - points[first, 1])
            if side * turn < 0:
                break
            size -= 1
        out[size] = point
        size += 1
    return size


@kernel
def summarise_curve(points: Array, depth: float) -> tuple[float, float, float]:
    """A curve's AUC, its KS statistic, and the lift of the top `depth` of its weight. NaN where undefined.

    points: (n, 3) from `roc_points`.
    """
    if len(points) < 2 or points.shape[1] != 3 or not points[-1, 2] > 0:
        return np.nan, np.nan, np.nan
    negatives = points[-1, 1]
    positives = points[-1, 2]
    top = depth * (negatives + positives)
    area = 0.0
    widest = 0.0
    caught = 0.0
    for point in range(1, len(points)):
        across = points[point, 1] - points[point - 1, 1]
        up = points[point, 2] - points[point - 1, 2]
        area += across * (points[point, 2] - 0.5 * up)
        widest = max(widest, abs(points[point, 2] * negatives - points[point, 1] * positives))
        room = top - points[point - 1, 1] - points[point - 1, 2]
        if room > 0 and up > 0:  # tied rows count in proportion
            caught += up * min(room / (across + up), 1.0)
    pairs = negatives * positives if negatives > 0 else np.nan
    return area / pairs, widest / pairs, caught / positives / depth
