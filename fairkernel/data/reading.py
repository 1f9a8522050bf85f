"""A call's row arguments read shard by shard. This is the one place that asks whether they lie in Dask."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from fairkernel.data.dask.partitions import Partitions, any_dask
from fairkernel.data.shards import InMemory, Shards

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
