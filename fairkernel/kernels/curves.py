"""ROC curves and their hulls. These serve the rank metrics and post-processing, and are not public."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel

# In tolerances. Near neighbours that stretch further are a dense range of scores, and not one score.
_LONGEST_RUN = 1000.0
_WORTH_SIFTING = 0.8  # a pass that keeps more of its points than this is the last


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
        # The next row's label is as good as a coin, so nothing here branches on it.
        negative = negatives[np.uint64(i)] if i >= 0 else -np.inf
        positive = positives[np.uint64(j)] if j >= 0 else -np.inf
        is_positive = (i < 0) | (positive > negative)
        score = max(positive, negative)
        reach = tolerance * max(abs(score), least_size)
        is_tied = previous - score < reach and run_start - score < _LONGEST_RUN * reach
        if score != previous and not is_tied:
            middle = 0.5 * score + 0.5 * previous
            point = np.uint64(points)
            out[point, 0] = middle if middle < previous or points == 0 else score
            out[point, 1] = negative_total
            out[point, 2] = positive_total
            points += 1
            run_start = score
        previous = score
        if j >= 0:
            positive_total += is_positive * (1.0 if positive_weights is None else positive_weights[np.uint64(j)])
        if i >= 0:
            negative_total += (1 - is_positive) * (1.0 if negative_weights is None else negative_weights[np.uint64(i)])
        j -= is_positive
        i -= 1 - is_positive
    out[points, 0] = -np.inf
    out[points, 1] = negative_total
    out[points, 2] = positive_total
    return points + 1


@kernel
def mark_corners(points: Array, side: float, work: Array, marks: Array) -> int:
    """Mark a ROC curve's corners above it (side 1) or below it (-1). Return their count, or -1.

    points: (n, 3) from `roc_points`. work: (n,) uint32 scratch. marks: (n,) bool.
    """
    n_left = len(points)
    if len(work) != n_left or len(marks) != n_left or points.shape[1] != 3 or not n_left:
        return -1
    for point in range(n_left):
        work[point] = point

    # A corner also bends the right way between its two neighbours. That test needs no branch, and most points fail it.
    while n_left > 2:
        middle = work[1]
        x, y = points[middle, 1], points[middle, 2]
        across, up = x - points[0, 1], y - points[0, 2]
        n_kept = 1
        for at in range(2, n_left):
            last = work[np.uint64(at)]
            next_x, next_y = points[last, 1], points[last, 2]
            is_repeat = (across == 0) & (up == 0)  # after rows without weight; its bend cannot be told yet
            work[np.uint64(n_kept)] = middle
            n_kept += (side * (across * (next_y - y) - up * (next_x - x)) < 0) | is_repeat
            across, up = next_x - x, next_y - y
            middle, x, y = last, next_x, next_y
        work[n_kept] = len(points) - 1
        is_last = n_kept + 1 > _WORTH_SIFTING * n_left
        n_left = n_kept + 1
        if is_last:
            break

    size = 0
    for at in range(n_left):
        last = work[at]
        while size >= 2:
            first = work[size - 2]
            middle = work[size - 1]
            across = points[middle, 1] - points[first, 1]
            up = points[middle, 2] - points[first, 2]
            turn = across * (points[last, 2] - points[first, 2]) - up * (points[last, 1] - points[first, 1])
            if side * turn < 0:
                break
            size -= 1
        work[size] = last
        size += 1
    for at in range(size):
        marks[work[at]] = True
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
