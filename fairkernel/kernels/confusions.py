"""Confusion matrices of several classes. Each kernel adds into `out` and returns how many rows it refused."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel


@kernel
def class_counts(y_true: Array, y_pred: Array, groups: Array, out: Array) -> int:
    """Count rows into `out[group, true, pred]`.

    y_true, y_pred, groups: (n,) integer codes. out: (n_groups, n_classes, n_classes) int64.
    """
    n = len(groups)
    if len(y_true) != n or len(y_pred) != n or out.shape[1] != out.shape[2]:
        return max(n, len(y_true), len(y_pred))
    n_groups = np.uint64(len(out))
    n_classes = np.uint64(out.shape[1])
    refused = 0
    for i in range(n):
        true = np.uint64(np.int64(y_true[i]))
        pred = np.uint64(np.int64(y_pred[i]))
        group = np.uint64(np.int64(groups[i]))
        if true < n_classes and pred < n_classes and group < n_groups:
            out[group, true, pred] += 1
        else:
            refused += 1
    return refused


@kernel
def class_weights(y_true: Array, y_pred: Array, groups: Array, weights: Array, out: Array) -> int:
    """Add each row's weight, its square, 1 if it is not zero, and its fractional part to `out[group, true, pred]`.

    y_true, y_pred, groups: (n,) integer codes. weights: (n,), finite and not negative.
    out: (n_groups, n_classes, n_classes, 4) float64.
    """
    n = len(groups)
    if len(y_true) != n or len(y_pred) != n or len(weights) != n or out.shape[1] != out.shape[2] or out.shape[3] != 4:
        return max(n, len(y_true), len(y_pred), len(weights))
    n_groups = np.uint64(len(out))
    n_classes = np.uint64(out.shape[1])
    refused = 0
    for i in range(n):
        true = np.uint64(np.int64(y_true[i]))
        pred = np.uint64(np.int64(y_pred[i]))
        group = np.uint64(np.int64(groups[i]))
        weight = weights[i]
        if true < n_classes and pred < n_classes and group < n_groups and 0 <= weight < np.inf:
            out[group, true, pred, 0] += weight
            out[group, true, pred, 1] += weight * weight
            out[group, true, pred, 2] += weight > 0
            out[group, true, pred, 3] += weight - np.floor(weight)
        else:
            refused += 1
    return refused
