"""Rows reduced to tables. Each kernel adds into `out` and returns how many rows it refused."""

import numpy as np

from fairkernel.kernels._compile import Array, kernel

LOG_LOSS_FLOOR = 2.220446049250313e-16  # scikit-learn clips probabilities here too


@kernel
def group_counts(y_true: Array, y_pred: Array, groups: Array, out: Array) -> int:
    """Count rows into `out[group, true, pred]`.

    y_true, y_pred: (n,) of 0 or 1. groups: (n,) integer codes. out: (n_groups, 2, 2) int64.
    """
    n = len(groups)
    if len(y_true) != n or len(y_pred) != n or out.shape[1] != 2 or out.shape[2] != 2:
        return max(n, len(y_true), len(y_pred))
    n_groups, refused = np.uint64(len(out)), 0
    for i in range(n):
        true, pred, group = np.int64(y_true[i]), np.int64(y_pred[i]), np.int64(groups[i])
        whole = true == y_true[i] and pred == y_pred[i] and group == groups[i]  # free for integer arrays
        if whole and np.uint64(true | pred) < np.uint64(2) and np.uint64(group) < n_groups:
            out[np.uint64(group), np.uint64(true), np.uint64(pred)] += 1
        else:
            refused += 1
    return refused


@kernel
def group_weights(y_true: Array, y_pred: Array, groups: Array, weights: Array, out: Array) -> int:
    """Add to `out[group, true, pred]` the weight, its square, a row if it has weight, and its fractional part.

    y_true, y_pred: (n,) of 0 or 1. groups: (n,) integer codes. weights: (n,) finite and not negative.
    out: (n_groups, 2, 2, 4) float64.
    """
    n = len(groups)
    if len(y_true) != n or len(y_pred) != n or len(weights) != n or out.shape[1:] != (2, 2, 4):
        return max(n, len(y_true), len(y_pred), len(weights))
    n_groups, refused = np.uint64(len(out)), 0
    for i in range(n):
        true, pred, group = (
            np.uint64(y_true[i] == 1),
            np.uint64(y_pred[i] == 1),
            np.uint64(np.int64(groups[i])),
        )
        weight = weights[i]
        if true == y_true[i] and pred == y_pred[i] and group < n_groups and 0 <= weight < np.inf:
            out[group, true, pred, 0] += weight
            out[group, true, pred, 1] += weight * weight
            out[group, true, pred, 2] += weight > 0
            out[group, true, pred, 3] += weight - np.floor(weight)
        else:
            refused += 1
    return refused


@kernel
def cell_sums(cells: Array, values: Array | None, weights: Array | None, out: Array) -> int:
    """Add `values * weights` into `out[cell]`. Either may be None, which stands for ones.

    cells: (n,) integer codes. values, weights: (n,). out: (n_cells,) float64, or int64 for plain counts.
    """
    n = len(cells)
    if values is not None and len(values) != n:
        return max(n, len(values))
    if weights is not None and len(weights) != n:
        return max(n, len(weights))
    n_cells, refused = np.uint64(len(out)), 0
    for i in range(n):
        cell = np.uint64(np.int64(cells[i]))
        if cell < n_cells:
            out[cell] += (1 if values is None else values[i]) * (1 if weights is None else weights[i])
        else:
            refused += 1
    return refused


@kernel
def cutoff_sums(cells: Array, scores: Array, weights: Array | None, cutoffs: Array, out: Array) -> int:
    """Add each row's weight into `out[cell, how many cut-offs lie below its score]`. NaN is refused.

    cells: (n,) integer codes. scores, weights: (n,). cutoffs: (k,) ascending. out: (n_cells, k + 1) float64.
    """
    n, k = len(cells), len(cutoffs)
    if len(scores) != n or k == 0 or out.shape[1] != k + 1:
        return max(n, len(scores))
    if weights is not None and len(weights) != n:
        return max(n, len(weights))
    n_cells, refused = np.uint64(len(out)), 0
    per_unit = (k - 1) / (cutoffs[-1] - cutoffs[0]) if cutoffs[-1] > cutoffs[0] else 0.0
    for i in range(n):
        cell, score = np.uint64(np.int64(cells[i])), scores[i]
        if cell >= n_cells or score != score:
            refused += 1
            continue
        # The guess is right for evenly spaced cut-offs; the walks make it right for any.
        guess = (score - cutoffs[0]) * per_unit + 1.0
        below = int(min(guess, k)) if guess > 0 else 0
        while below < k and cutoffs[below] < score:
            below += 1
        while below > 0 and cutoffs[below - 1] >= score:
            below -= 1
        out[cell, np.uint64(below)] += 1.0 if weights is None else weights[i]
    return refused


@kernel
def score_sums(cells: Array, scores: Array, weights: Array | None, out: Array) -> int:
    """Add weight, score, squared error and log-loss, all weighted, into `out[cell, bin of the score]`.

    An odd cell holds positives. The bins divide [0, 1] evenly, and one more takes scores outside it.
    cells: (n,) integer codes. scores, weights: (n,). out: (n_cells, n_bins + 1, 4) float64.
    """
    n, n_bins = len(cells), out.shape[1] - 1
    if len(scores) != n or n_bins < 1 or out.shape[2] != 4:
        return max(n, len(scores))
    if weights is not None and len(weights) != n:
        return max(n, len(weights))
    n_cells, refused = np.uint64(len(out)), 0
    for i in range(n):
        cell, score = np.uint64(np.int64(cells[i])), np.float64(scores[i])
        if cell >= n_cells or score != score:
            refused += 1
            continue
        weight = 1.0 if weights is None else weights[i]
        label = np.float64(cell & np.uint64(1))
        chance = label * score + (1.0 - label) * (1.0 - score)
        slot = max(int(np.ceil(score * n_bins)) - 1, 0) if 0.0 <= score <= 1.0 else n_bins
        out[cell, slot, 0] += weight
        out[cell, slot, 1] += weight * score
        out[cell, slot, 2] += weight * (score - label) ** 2
        out[cell, slot, 3] -= weight * np.log(max(chance, LOG_LOSS_FLOOR))
    return refused
