"""Dask collections as aligned partitions, over which a function is mapped. Dask is imported only on use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from fairkernel.arrays import Array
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
from fairkernel.data.dask.numbering import Fingerprint, true_number
from fairkernel.data.dask.room import have_room
from fairkernel.data.dask.shuffles import LOOKED_UP
from fairkernel.data.shards import FLOATS, SHARD_NUMBER, Shards

# In an exchange, one task merges about as much as this many partitions send.
_PARTITIONS_PER_PIECE = 4
_MOST_SUMMANDS = 16  # in one task or on the client. Fewer would add tasks, and more would hold more in memory
_MOST_PIECES = 32  # each piece costs a task in every partition


def any_dask(*values: Any) -> bool:
    for value in values:
        if value is None or type(value) is np.ndarray:  # the usual cases, which small calls would feel
            continue
        if any_dask(*value.values()) if is_mapping(value) else is_dask(value):
            return True
    return False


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
        return self.call.function(arguments, *self.call.extra)


class _Uneven:
    """Stands for the value of a partition whose sources turned out to hold different numbers of rows."""

    @staticmethod
    def error() -> ValueError:
        return ValueError(
            "The Dask partitions do not hold the numbers of rows that their chunks declare, or that the other "
            "arguments' partitions hold. Take the arguments from one dataframe, or call .compute_chunk_sizes() on "
            "arrays and .to_dask_array(lengths=True) on frames."
        )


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
    shared_reader = _sent_once(reader)
    titles = [title for source in sources for title in source.titles]
    partitions = zip(*(source.parts for source in sources), strict=True)
    return [task(shared_reader, titles, number, *parts) for number, parts in enumerate(partitions)]


def are_shuffled_frames(arguments: dict[str, Any]) -> bool:
    """Whether the arguments are all Dask series or dataframes, with a shuffle behind their rows."""
    collections = _collections(arguments).values()
    return all(map(is_dask_frame, collections)) and any(map(is_shuffled, collections))


class _Origin(NamedTuple):
    arguments: dict[str, Any]
    reader: _Reader
    sources: list[Source]


def _to_frame(origin: _Origin, function: Callable[..., Any], extra: tuple[Any, ...], like: Array) -> Any:
    """`function(one partition as it is read, *extra)` as a lazy Dask series, or a dataframe for several columns.

    Unlike an array, it stays part of the frames' own expression, so it shares their shuffle when computed with them.
    """
    frames = _collections(origin.arguments)
    summaries = [each.value for each in extra if isinstance(each, _Summary)]
    if any(isinstance(each, Partitions) for each in extra):
        raise TypeError(
            "Rows of a shuffled Dask dataframe cannot be matched with values from an earlier pass. "
            "Call .persist() on the dataframe first."
        )
    known = _fingerprints(origin.sources[0]) if any(each is SHARD_NUMBER for each in extra) else _sent_once([])
    work = _FrameWork(origin.reader, list(frames), _Call.of(function, extra), like)
    return map_together(
        _as_frame, frames, _with_index(like, None), anchors_of(frames), [_sent_once(work), known, *summaries]
    )


def _fingerprints(source: Source) -> Any:
    import dask

    own = map(dask.delayed(Fingerprint.of), source.parts)
    return dask.delayed(_gather)(_Call(list, ()), *own, dask_key_name=f"{LOOKED_UP}{uuid4().hex}")


@dataclass(frozen=True)
class _FrameWork:
    reader: _Reader
    titles: list[str]
    call: "_Call"
    like: Array


def _as_frame(columns: list[Any], number: int, work: _FrameWork, known: list[Fingerprint], *summaries: Any) -> Any:
    if known:
        number = true_number(Fingerprint.of(columns), known, number)
    value = work.reader.read(dict(zip(work.titles, columns, strict=True)))
    values = _as_like(_apply(work.call, number, value, *summaries), work.like)
    return _with_index(values, getattr(columns[0], "index", columns[0]))  # the column can itself be an index


def _with_index(values: Array, index: Any) -> Any:
    import pandas

    kind = pandas.Series if values.ndim == 1 else pandas.DataFrame
    return kind(values, index=index, dtype=object if values.dtype.kind in "OU" else None)


def _sent_once(value: Any) -> Any:
    """One task holds the value, so each worker gets one copy however many partitions it has."""
    import dask

    return dask.delayed(value, name=f"{LOOKED_UP}{uuid4().hex}", traverse=False)


class _Summary(NamedTuple):
    """The lazy result of an exchange."""

    value: Any


class _Stream(NamedTuple):
    """Calls that run as one task, so that no worker stores or sends what lies between them."""

    calls: tuple["_Call", ...]
    inputs: list[list[Any]]  # the first call's values, and then every call's paired arguments in turn


@dataclass(frozen=True)
class Partitions(Shards[Any]):
    """One lazy value per partition. Each can be computed again, so losing a worker loses nothing."""

    parts: list[Any]
    lengths: tuple[float, ...]  # NaN where Dask does not know them
    # Set while it is only presumed that the arguments are cut alike. It counts their rows and cuts them so.
    recut: Callable[[], "Partitions"] | None = None
    origin: _Origin | None = None  # set while the values are as they were read
    is_shuffled: bool = False
    stream: _Stream | None = None  # set while the values come from rows too large to hold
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

        origin = _Origin(arguments, reader, sources)
        is_shuffled = any(source.shuffles for source in sources)

        @cache
        def recut() -> Partitions:
            aligned = cut_alike(sources)
            return cls(_read_sources(reader, aligned), aligned[0].lengths, None, origin, is_shuffled)

        if may_match_unmeasured(sources):  # they nearly always do, and `collect` then saves a pass over the rows
            return cls(_read_sources(reader, sources), sources[0].lengths, recut, origin, is_shuffled)
        return recut()

    @property
    def n_shards(self) -> int:  # type: ignore[override]
        return len(self.parts)

    def presumed_aligned(self) -> "Partitions":
        return replace(self, recut=None)

    def repeatable(self) -> "Partitions":
        return self.keep() if self.is_shuffled else self

    def _aligned(self) -> "Partitions":
        return self if self.recut is None else self.recut()

    def map(self, function: Callable[..., Any], *extra: Any) -> "Partitions":
        import dask

        aligned = self._aligned()
        paired = [
            each.parts if isinstance(each, Partitions) else [each.value] * len(aligned.parts)
            for each in extra
            if isinstance(each, Partitions | _Summary)
        ]
        earlier = self.stream or _Stream((), [aligned.parts])
        stream = _Stream((*earlier.calls, _Call.of(function, extra)), [*earlier.inputs, *paired])
        task = dask.delayed(_apply_in_turn)
        calls = _sent_once(_Calls(stream.calls))
        parts = [task(calls, number, *own) for number, own in enumerate(zip(*stream.inputs, strict=True))]
        return Partitions(parts, aligned.lengths, is_shuffled=self.is_shuffled, stream=stream if self.stream else None)

    def exchange(self, split: Callable[..., Any], merge: Callable[..., Any], finish: Callable[..., Any]) -> _Summary:
        import dask

        n_pieces = min(-(-self.n_shards // _PARTITIONS_PER_PIECE), _MOST_PIECES)
        cut = self.map(split, SHARD_NUMBER, n_pieces).parts
        pick, gather = dask.delayed(_piece), dask.delayed(_gather)
        merged = [gather(_Call(merge, ()), *(pick(part, place) for part in cut)) for place in range(n_pieces)]
        return _Summary(gather(_Call(finish, ()), *merged, dask_key_name=f"{LOOKED_UP}{uuid4().hex}"))

    def total(self, function: Callable[..., Any], *extra: Any) -> Any:
        """Many partitions are first added up on the workers, so that the client gets a bounded number of sums."""
        import dask

        parts = self.map(function, *extra).parts
        while len(parts) > _MOST_SUMMANDS:
            starts = range(0, len(parts), _MOST_SUMMANDS)
            parts = [dask.delayed(_added)(*parts[start : start + _MOST_SUMMANDS]) for start in starts]
        return _added(*Partitions(parts, ()).collect())

    def only(self) -> Any:
        raise TypeError(
            "With Dask collections, rows can be split by a share or a number of folds, but not by a splitter or a "
            "list. Call .compute() on them first."
        )

    def per_row(self, function: Callable[..., Any], *extra: Any, like: Array = FLOATS) -> Any:
        """A lazy array, or after a shuffle a lazy series, since an array could not follow the order of the rows."""
        if self.origin is not None and are_shuffled_frames(self.origin.arguments):
            return _to_frame(self.origin, function, extra, like)
        return self.map(function, *extra)._to_array(like)

    def keep(self) -> "Partitions":
        import dask

        aligned = self._aligned()
        return Partitions(list(dask.persist(*aligned.parts)), aligned.lengths)

    def streamed_if_large(self) -> "Partitions":
        aligned = self._aligned()
        return aligned if have_room(aligned.parts) else replace(aligned, stream=_Stream((), [aligned.parts]))

    def keep_unless_streamed(self) -> "Partitions":
        return self if self.stream else self.keep()

    def _to_array(self, like: Array) -> Any:
        """The partitions' arrays as one lazy Dask array."""
        import dask.array
        from dask.highlevelgraph import HighLevelGraph

        # Built by hand, since concatenating drops empty blocks, after which the others would not match the input's.
        aligned = self._aligned()
        name = f"per-row-{uuid4().hex}"
        further_axes = (0,) * (like.ndim - 1)
        tasks = {(name, number, *further_axes): (_as_like, part.key, like) for number, part in enumerate(aligned.parts)}
        graph = HighLevelGraph.from_collections(name, tasks, dependencies=aligned.parts)
        return dask.array.Array(graph, name, (aligned.lengths, *((size,) for size in like.shape[1:])), meta=like)

    def collect(self) -> list[Any]:
        """The values of the partitions that are not empty, in order."""
        import dask

        results = [result for result in dask.compute(*self.parts) if result is not None]
        if any(isinstance(result, _Uneven) for result in results):
            if self.recut is None:
                raise _Uneven.error()
            return self.recut().collect()
        if not results:
            raise ValueError("There are no rows: every Dask partition is empty.")
        return results


class _Call:
    """A call that Dask passes on whole, without looking for tasks inside its arguments."""

    def __init__(self, function: Callable[..., Any], extra: tuple[Any, ...]) -> None:
        self.function = function
        self.extra = extra

    @classmethod
    def of(cls, function: Callable[..., Any], extra: tuple[Any, ...]) -> "_Call":
        return cls(function, tuple(_Paired if isinstance(each, Partitions | _Summary) else each for each in extra))


class _Paired:
    """Holds the place of an argument that Dask computes."""


class _Calls:
    """Several calls, which Dask passes on whole."""

    def __init__(self, calls: tuple[_Call, ...]) -> None:
        self.calls = calls


def _apply_in_turn(calls: _Calls, number: int, value: Any, *paired: Any) -> Any:
    own = iter(paired)
    for call in calls.calls:
        value = _apply(call, number, value, *[next(own) for each in call.extra if each is _Paired])
    return value


def _apply(call: _Call, number: int, value: Any, *paired: Any) -> Any:
    if value is None or isinstance(value, _Uneven):
        return value
    own = iter(paired)
    extra = [next(own) if each is _Paired else number if each is SHARD_NUMBER else each for each in call.extra]
    return call.function(value, *extra)


def _piece(pieces: Any, place: int) -> Any:
    if isinstance(pieces, _Uneven):
        raise _Uneven.error()
    return None if pieces is None else pieces[place]


def _gather(call: _Call, *values: Any) -> Any:
    present = [value for value in values if value is not None]
    return call.function(present) if present else None


def _added(*values: Any) -> Any:
    if any(isinstance(value, _Uneven) for value in values):
        return _Uneven()
    present = [value for value in values if value is not None]
    return sum(present[1:], present[0]) if present else None


def _as_like(values: Any, like: Array) -> Array:
    if isinstance(values, _Uneven):
        raise _Uneven.error()
    return like if values is None else np.asarray(values, like.dtype)
