"""The refusal of scores whose columns are plainly not in the order of the classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.shards import Shards
from fairkernel.kernels.class_means import squares_around, sums_by_class
from fairkernel.support.errors import checked, listing
from fairkernel.support.threads import sum_blocks

_BEYOND_DOUBT = 4.0  # standard errors, on average over columns that swap places. The best of 128 reaches 2.6 by chance


Labelled = tuple[Array, Array]  # one shard's logits (n, k), and its classes (n,) as positions or within cells' codes


def _sums_by_class(shard: Labelled) -> Array:
    """(k, k + 1): for each true class, the sum of each column and then the number of rows."""
    logits, codes = shard
    n_classes = logits.shape[1]
    columns = frozen(logits.astype(float, copy=False)), frozen(codes.astype(np.int32, copy=False))
    sums, status = sum_blocks(sums_by_class, columns, shape=(n_classes, n_classes + 1))
    checked(status)
    return sums


def _squares_around(shard: Labelled, centres: Array) -> Array:
    logits = frozen(shard[0].astype(float, copy=False))
    squares, status = sum_blocks(squares_around, (logits,), frozen(centres), shape=centres.shape)
    checked(status)
    return squares


def refuse_shuffled(shards: Shards[Labelled], classes: Sequence[Any]) -> None:
    """Raise ValueError if some columns each score another's class higher than their own."""
    sums = shards.total(_sums_by_class)
    n_rows = sums[:, -1].sum()
    n_classes = len(sums)
    counts = np.maximum(sums[:, -1:], 1)
    means = sums[:, :-1] / counts  # (true class, column)
    means -= means.mean(axis=1, keepdims=True)
    columns, best = linear_sum_assignment(means.T, maximize=True)
    if (best == columns).all():
        return
    variances = shards.total(_squares_around, sums[:, -1] @ means / n_rows) / n_rows
    standard_errors = np.sqrt(variances * (1 / counts[best, 0] + 1 / counts[:, 0]))
    evidence = (means[best, columns] - means.diagonal()) / np.where(standard_errors > 0, standard_errors, np.inf)
    _, cycles = connected_components(csr_array((np.ones(n_classes), (columns, best))))
    is_misplaced = (np.bincount(cycles, evidence) / np.bincount(cycles) > _BEYOND_DOUBT)[cycles]
    if is_misplaced.any():
        misplaced = np.flatnonzero(is_misplaced).tolist()
        found = [f"that for {classes[at]!r} fits {classes[best[at]]!r}" for at in misplaced]
        raise ValueError(
            f"The columns of the scores are not in the sorted order of the classes: {listing(found)}. "
            "Reorder them, or pass a frame whose columns are the labels. Higher scores must mean likelier classes."
        )
