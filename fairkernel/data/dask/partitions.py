"""Dask collections as aligned partitions, over which a function is mapped. Dask is imported only on use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

from fairkernel.arrays import Array
from fairkernel.data.dask.alignment import (
    cut_alike,
    may_match_unmeasured,
    read_sources,
)
from fairkernel.data.dask.arguments import Reader, collections_among, read_partitions
from fairkernel.data.dask.frame_results import Origin, are_shuffled_frames, to_frame
from fairkernel.data.dask.room import have_room
from fairkernel.data.dask.shuffles import LOOKED_UP
from fairkernel.data.dask.tasks import (
    Call,
    Calls,
    Summary,
    Uneven,
    added,
    apply_in_turn,
    as_like,
    gather,
    piece,
    sent_once,
)
from fairkernel.data.shards import FLOATS, SHARD_NUMBER, Shards

# In an exchange, one task merges about as much as this many partitions send.
_PARTITIONS_PER_PIECE = 4
_MOST_SUMMANDS = 16  # in one task or on the client. Fewer would add tasks, and more would hold more in memory
_MOST_PIECES = 32  # each piece costs a task in every partition


class _Stream(NamedTuple):
    """Calls that run as one task, so that no worker stores or sends what lies between them."""

    calls: tuple["Call", ...]
    inputs: list[list[Any]]  # the first call's values, and then every call's paired arguments in turn


def _regrouped(lists: list[Any], n_places: int, function: Callable[..., Any]) -> list[Any]:
    """For each place in some lazy lists, `function` of the entries that they have there."""
    import dask

    pick = dask.delayed(piece)
    join = dask.delayed(gather)
    return [join(Call(function, ()), *(pick(each, place) for each in lists)) for place in range(n_places)]


@dataclass(frozen=True)
class Partitions(Shards[Any]):
    """One lazy value per partition. Each can be computed again, so losing a worker loses nothing."""

    parts: list[Any]
    lengths: tuple[float, ...]  # NaN where Dask does not know them
    # Set while it is only presumed that the arguments are cut alike. It counts their rows and cuts them so.
    recut: Callable[[], "Partitions"] | None = None
    origin: Origin | None = None  # set while the values are as they were read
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
        reader = Reader(function, arguments, extra)
        sources = read_sources(collections_among(arguments), keep_partitions=keep_partitions)

        origin = Origin(arguments, reader, sources)
        is_shuffled = any(source.shuffles for source in sources)

        @cache
        def recut() -> Partitions:
            aligned = cut_alike(sources)
            return cls(read_partitions(reader, aligned), aligned[0].lengths, None, origin, is_shuffled)

        if may_match_unmeasured(sources):  # they nearly always do, and `collect` then saves a pass over the rows
            return cls(read_partitions(reader, sources), sources[0].lengths, recut, origin, is_shuffled)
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
            if isinstance(each, Partitions | Summary)
        ]
        earlier = self.stream or _Stream((), [aligned.parts])
        stream = _Stream((*earlier.calls, Call.of(function, extra)), [*earlier.inputs, *paired])
        task = dask.delayed(apply_in_turn)
        calls = sent_once(Calls(stream.calls))
        parts = [task(calls, number, *own) for number, own in enumerate(zip(*stream.inputs, strict=True))]
        return Partitions(parts, aligned.lengths, is_shuffled=self.is_shuffled, stream=stream if self.stream else None)

    def exchange(self, split: Callable[..., Any], merge: Callable[..., Any], finish: Callable[..., Any]) -> Summary:
        import dask

        merged = self._merged(split, merge, _MOST_PIECES)
        return Summary(dask.delayed(gather)(Call(finish, ()), *merged, dask_key_name=f"{LOOKED_UP}{uuid4().hex}"))

    def exchange_back(
        self, split: Callable[..., Any], merge: Callable[..., Any], finish: Callable[..., Any], most_pieces: int
    ) -> "Partitions":
        aligned = self._aligned()
        merged = aligned._merged(split, merge, most_pieces)
        return Partitions(_regrouped(merged, aligned.n_shards, finish), aligned.lengths)

    def _merged(self, split: Callable[..., Any], merge: Callable[..., Any], most_pieces: int) -> list[Any]:
        n_pieces = min(-(-self.n_shards // _PARTITIONS_PER_PIECE), most_pieces, _MOST_PIECES)
        return _regrouped(self.map(split, SHARD_NUMBER, n_pieces).parts, n_pieces, merge)

    def total(self, function: Callable[..., Any], *extra: Any) -> Any:
        """Many partitions are first added up on the workers, so that the client gets a bounded number of sums."""
        import dask

        parts = self.map(function, *extra).parts
        while len(parts) > _MOST_SUMMANDS:
            starts = range(0, len(parts), _MOST_SUMMANDS)
            parts = [dask.delayed(added)(*parts[start : start + _MOST_SUMMANDS]) for start in starts]
        return added(*Partitions(parts, ()).collect())

    def only(self) -> Any:
        raise TypeError(
            "With Dask collections, rows can be split by a share or a number of folds, but not by a splitter or a "
            "list. Call .compute() on them first."
        )

    def per_row(self, function: Callable[..., Any], *extra: Any, like: Array = FLOATS) -> Any:
        """A lazy array, or after a shuffle a lazy series, since an array could not follow the order of the rows."""
        if self.origin is not None and are_shuffled_frames(self.origin.arguments):
            return to_frame(self.origin, function, extra, like)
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
        tasks = {(name, number, *further_axes): (as_like, part.key, like) for number, part in enumerate(aligned.parts)}
        graph = HighLevelGraph.from_collections(name, tasks, dependencies=aligned.parts)
        return dask.array.Array(graph, name, (aligned.lengths, *((size,) for size in like.shape[1:])), meta=like)

    def collect(self) -> list[Any]:
        """The values of the partitions that are not empty, in order."""
        import dask

        results = [result for result in dask.compute(*self.parts) if result is not None]
        if any(isinstance(result, Uneven) for result in results):
            if self.recut is None:
                raise Uneven.error()
            return self.recut().collect()
        if not results:
            raise ValueError("There are no rows: every Dask partition is empty.")
        return results
