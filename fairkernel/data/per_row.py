"""Results with an entry per row: an array for rows in memory, and a lazy collection for rows in Dask."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import is_mapping, row_count
from fairkernel.data.dask.arguments import any_dask
from fairkernel.data.reading import read_shards
from fairkernel.data.shards import FLOATS, SHARD_NUMBER, Shards

INTEGERS = np.empty(0, np.int64)


def map_rows(function: Callable[..., Array], columns: Mapping[str, Any], like: Array = FLOATS) -> Any:
    """`function(**columns)`, where a row's result depends on that row alone. Dask computes nothing yet.

    `like` has no rows, and otherwise the type and shape of the result.
    """
    return read_lazily(function, columns).per_row(_itself, like=like)


def read_lazily(function: Callable[..., Any], columns: Mapping[str, Any]) -> Shards[Any]:
    """`function(**columns)` for each shard, cut as the user's own rows are."""
    if any_dask(*columns.values()):
        # The user may refit a learner that the function holds before the result is computed.
        with suppress(TypeError):  # one that holds a lock or a handle cannot be copied, yet works in threads
            function = deepcopy(function)
    return read_shards(_call, columns, function, for_per_row=True).presumed_aligned()


def row_numbers(X: Any) -> Any:
    """Each row's position among all the rows. On Dask, counting them takes a pass."""
    lengths = read_lazily(_length, {"X": X})
    return lengths.per_row(_numbers, SHARD_NUMBER, first_rows(lengths.by_number()), like=INTEGERS)


def first_rows(lengths: Mapping[int, int]) -> dict[int, int]:
    """The position among all rows at which each shard starts, by its number."""
    starts = {}
    start = 0
    for number, length in lengths.items():
        starts[number] = start
        start += length
    return starts


def without_lazy_rows(X: Any) -> Any:
    """For checks of the columns: X itself if it is in memory, and otherwise an empty array or frame like it."""
    if not any_dask(X):
        return X
    if is_mapping(X):
        return {name: without_lazy_rows(column) for name, column in X.items()}
    if getattr(X, "ndim", 0) == 0:
        return X
    if not hasattr(X, "chunks"):
        return X._meta
    if np.isnan(X.shape[1:]).any():
        raise ValueError("Dask does not know how many columns X has. Call X.compute_chunk_sizes() first.")
    return np.empty((0, *X.shape[1:]))


def _call(columns: Mapping[str, Any], is_whole: bool, function: Callable[..., Any]) -> Any:
    return function(**columns)


def _itself(values: Array) -> Array:
    return values


def _length(X: Any) -> int:
    return row_count(X, "X")


def _numbers(length: int, number: int, starts: dict[int, int]) -> Array:
    return starts[number] + np.arange(length)
