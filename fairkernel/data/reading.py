"""A call's row arguments read shard by shard. This is the one place that acts on whether they lie in Dask."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from fairkernel.data.dask.arguments import any_dask
from fairkernel.data.dask.partitions import Partitions
from fairkernel.data.labels import LabelColumn
from fairkernel.data.shards import InMemory, Shards
from fairkernel.data.vocabulary import check_columns

Value = TypeVar("Value")


def read_shards(
    read: Callable[..., Value | None], columns: Mapping[str, Any], *settings: Any, for_per_row: bool = False
) -> Shards[Value]:
    """`read(one shard's columns, whether that is all the rows, *settings)` for each shard.

    `columns` are the arguments with an entry per row, by name. With `for_per_row`, the shards are cut as the user's
    own, so that `per_row` lines up with their rows.
    """
    if any_dask(*columns.values()):
        return Partitions.read(read, dict(columns), False, *settings, keep_partitions=for_per_row)
    return InMemory(read(columns, True, *settings))


def require_in_memory(columns: Mapping[str, Any], reason: str) -> None:
    """Refuse a Dask collection without loading it. `reason` ends the sentence that says so."""
    for name, value in columns.items():
        if any_dask(value):
            raise TypeError(f"{name} is a Dask collection, {reason}")


def labels_of_all(y: Any, pos_label: Any) -> set[Any] | None:
    """The labels of a `y` that lies in shards, any of which may lack some. None if it lies in memory."""
    if not any_dask(y):
        return None
    labels: set[Any] = set().union(*read_shards(_labels, {"y": y}, pos_label).collect())
    check_columns({"y": labels}, pos_label)
    return labels


def _labels(columns: Mapping[str, Any], is_whole: bool, pos_label: Any) -> set[Any]:
    return LabelColumn.read(columns["y"], "y", pos_label, is_whole=is_whole).labels
