"""Dask collections as aligned partitions, over which a function is mapped. Dask is imported only on use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from fairkernel.data.columns import is_dask, is_mapping, row_count
from fairkernel.data.dask.alignment import (
    Source,
    cut_alike,
    is_dask_frame,
    may_match_unmeasured,
    part_length,
    read_sources,
)
from fairkernel.data.dask.joining import anchors_of, is_shuffled, map_together
from fairkernel.data.shards import Shards


def any_dask(*values: Any) -> bool:
    return any(any_dask(*value.values()) if is_mapping(value) else is_dask(value) for value in values)


def _title(name: str, key: Any) -> str:
    return f"{name}[{key!r}]"


def _collections(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that are given, with each entry of a dict of columns under a title of its own."""
    collections = {}
    for name, value in arguments.items():
        if is_mapping(value) and value:
            collections.update({_title(name, key): column for key, column in value.items()})
        elif value is not None:
            collections[name] = value
    return collections


class _Reader:
    """Puts one partition of each collection back into the form of the arguments, and calls a function on them."""

    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any], extra: tuple[Any, ...]) -> None:
        self.call = _Call(function, extra)
        given = {name: value for name, value in arguments.items() if value is not None}
        self.keys = {name: list(value) if is_mapping(value) else None for name, value in given.items()}

    def read(self, columns: dict[str, Any]) -> Any:
        if not any(row_count(column, title) for title, column in columns.items()):
            return None
        arguments = {
            name: columns[name] if keys is None else {key: columns[_title(name, key)] for key in keys}
            for name, keys in self.keys.items()
        }
        return _apply(self.call, arguments)


class _Uneven:
    """Stands for the value of a partition whose sources turned out to hold different numbers of rows."""


def _read_partition(reader: _Reader, titles: list[str], number: int, *parts: Any) -> Any:
    if len(set(map(part_length, parts))) > 1:
        return _Uneven()
    columns = [column for part in parts for column in (part if isinstance(part, tuple) else [part])]
    try:
        return reader.read(dict(zip(titles, columns, strict=True)))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {number}: {error}") from error


def _read_sources(reader: _Reader, sources: list[Source]) -> list[Any]:
    import dask

    task = dask.delayed(_read_partition)
    shared_reader = dask.delayed(reader, traverse=False)
    titles = [title for source in sources for title in source.titles]
    partitions = zip(*(source.parts for source in sources), strict=True)
    return [task(shared_reader, titles, number, *parts) for number, parts in enumerate(partitions)]


def are_shuffled_frames(arguments: dict[str, Any]) -> bool:
    """Whether the arguments are all Dask series or dataframes, with a shuffle behind their rows."""
    collections = _collections(arguments).values()
    return all(map(is_dask_frame, collections)) and any(map(is_shuffled, collections))


def map_to_series(function: Callable[..., Any], arguments: dict[str, Any], *extra: Any) -> Any:
    """`function(arguments of one partition, *extra)`, a float per row, as a lazy Dask series.

    Unlike an array, it stays part of the frames' own expression, so it shares their shuffle when computed with them.
    """
    frames = _collections(arguments)
    as_series = partial(_as_series, _Reader(function, arguments, extra), list(frames))
    return map_together(as_series, frames, meta=(None, float), anchors=anchors_of(frames))


def _as_series(reader: _Reader, titles: list[str], columns: list[Any]) -> Any:
    import pandas

    values = reader.read(dict(zip(titles, columns, strict=True)))
    index = getattr(columns[0], "index", columns[0])  # the column can itself be an index
    return pandas.Series(_or_empty(values), index=index)


class _Origin(NamedTuple):
    arguments: dict[str, Any]
    read: "_Call"


def _read_and_apply(arguments: dict[str, Any], read: "_Call", call: "_Call") -> Any:
    return _apply(call, _apply(read, arguments))


@dataclass(frozen=True)
class Partitions(Shards[Any]):
    """One lazy value per partition. Each can be computed again, so losing a worker loses nothing."""

    parts: list[Any]
    lengths: tuple[float, ...]  # NaN where Dask does not know them
    # Set while it is only presumed that the arguments are cut alike. It counts their rows and cuts them so.
    recut: Callable[[], "Partitions"] | None = None
    origin: _Origin | None = None  # set while the values are as they were read
    is_local = False

    @classmethod
    def read(
        cls, function: Callable[..., Any], arguments: dict[str, Any], *extra: Any, keep_partitions: bool = False
    ) -> "Partitions":
        """`function(arguments of one partition, *extra)`, or None for an empty partition.

        With `keep_partitions`, the partitions are the frames' own even where Dask would read files in batches.
        """
        reader = _Reader(function, arguments, extra)
        sources = read_sources(_collections(arguments), keep_partitions=keep_partitions)

        origin = _Origin(arguments, reader.call)

        @cache
        def recut() -> Partitions:
            aligned = cut_alike(sources)
            return cls(_read_sources(reader, aligned), aligned[0].lengths, None, origin)

        if may_match_unmeasured(sources):  # they nearly always do, and `collect` then saves a pass over the rows
            return cls(_read_sources(reader, sources), sources[0].lengths, recut, origin)
        return recut()

    def _aligned(self) -> "Partitions":
        return self if self.recut is None else self.recut()

    def map(self, function: Callable[..., Any], *extra: Any) -> "Partitions":
        import dask

        aligned = self._aligned()
        task = dask.delayed(_apply)
        paired = [each.parts for each in extra if isinstance(each, Partitions)]
        shared = tuple(_Paired if isinstance(each, Partitions) else each for each in extra)
        call = dask.delayed(_Call(function, shared), traverse=False)
        return Partitions([task(call, *parts) for parts in zip(aligned.parts, *paired, strict=True)], aligned.lengths)

    def only(self) -> Any:
        raise TypeError(
            "With Dask collections, rows can be split by a share or a number of folds, but not by a splitter or a "
            "list. Call .compute() on them first."
        )

    def per_row(self, function: Callable[..., Any], *extra: Any) -> Any:
        """A lazy array, or after a shuffle a lazy series, since an array could not follow the order of the rows."""
        if self.origin is not None and are_shuffled_frames(self.origin.arguments):
            return map_to_series(_read_and_apply, self.origin.arguments, self.origin.read, _Call(function, extra))
        return self.map(function, *extra)._to_array()

    def keep(self) -> "Partitions":
        import dask

        aligned = self._aligned()
        return Partitions(list(dask.persist(*aligned.parts)), aligned.lengths)

    def _to_array(self) -> Any:
        """The partitions' float vectors as one lazy Dask array."""
        import dask.array

        aligned = self._aligned()
        vectors = map(dask.delayed(_or_empty), aligned.parts)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(vector, (length,), float)
                for vector, length in zip(vectors, aligned.lengths, strict=True)
            ]
        )

    def collect(self) -> list[Any]:
        """The values of the partitions that are not empty, in order."""
        import dask

        results = [result for result in dask.compute(*self.parts) if result is not None]
        if any(isinstance(result, _Uneven) for result in results):
            if self.recut is None:
                raise ValueError("The Dask partitions do not hold the numbers of rows that their chunks declare.")
            return self.recut().collect()
        if not results:
            raise ValueError("There are no rows: every Dask partition is empty.")
        return results


class _Call:
    """A call that Dask passes on whole, without looking for tasks inside its arguments."""

    def __init__(self, function: Callable[..., Any], extra: tuple[Any, ...]) -> None:
        self.function = function
        self.extra = extra


class _Paired:
    """Holds the place of an argument that has a value of its own in each partition."""


def _apply(call: _Call, value: Any, *paired: Any) -> Any:
    if value is None or isinstance(value, _Uneven):
        return value
    own = iter(paired)
    return call.function(value, *(next(own) if each is _Paired else each for each in call.extra))


def _or_empty(vector: Any) -> Any:
    return np.empty(0) if vector is None else vector
