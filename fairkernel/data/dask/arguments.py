"""A call's Dask arguments, read one partition at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fairkernel.data.columns import is_dask, is_mapping, row_count
from fairkernel.data.dask.alignment import (
    Source,
    part_length,
)
from fairkernel.data.dask.tasks import (
    Call,
    Uneven,
    sent_once,
)
from fairkernel.support.versions import require_supported


def any_dask(*values: Any) -> bool:
    for value in values:
        if value is None or type(value) is np.ndarray:  # the usual cases, which small calls would feel
            continue
        if any_dask(*value.values()) if is_mapping(value) else is_dask(value):
            return True
    return False


def _title(name: str, key: Any) -> str:
    return f"{name}[{key!r}]"


def collections_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that are given, with each entry of a dict of columns under a title of its own."""
    require_supported("dask")  # all work on Dask starts here
    collections = {}
    for name, value in arguments.items():
        if is_mapping(value) and value:
            collections.update({_title(name, key): column for key, column in value.items()})
        elif value is not None:
            collections[name] = value
    return collections


class Reader:
    """Puts one partition of each collection back into the form of the arguments, and calls a function on them."""

    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any], extra: tuple[Any, ...]) -> None:
        self.call = Call(function, extra)
        given = {name: value for name, value in arguments.items() if value is not None}
        self.keys = {name: list(value) if is_mapping(value) else None for name, value in given.items()}

    def read(self, columns: dict[str, Any]) -> Any:
        if not any(row_count(column, title) for title, column in columns.items()):
            return None
        arguments = {
            name: columns[name] if keys is None else {key: columns[_title(name, key)] for key in keys}
            for name, keys in self.keys.items()
        }
        return self.call.function(arguments, *self.call.extra)


def _read_partition(reader: Reader, titles: list[str], number: int, *parts: Any) -> Any:
    if len(set(map(part_length, parts))) > 1:
        return Uneven()
    columns = [column for part in parts for column in (part if isinstance(part, tuple) else [part])]
    try:
        return reader.read(dict(zip(titles, columns, strict=True)))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {number}: {error}") from error


def read_partitions(reader: Reader, sources: list[Source]) -> list[Any]:
    import dask

    task = dask.delayed(_read_partition)
    shared_reader = sent_once(reader)
    titles = [title for source in sources for title in source.titles]
    partitions = zip(*(source.parts for source in sources), strict=True)
    return [task(shared_reader, titles, number, *parts) for number, parts in enumerate(partitions)]
