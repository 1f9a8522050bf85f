"""Per-row results for a shuffled Dask frame, which must stay part of its own expression."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import uuid4

from fairkernel.arrays import Array
from fairkernel.data.dask.alignment import (
    Source,
    is_dask_frame,
)
from fairkernel.data.dask.arguments import Reader, collections_among
from fairkernel.data.dask.joining import anchors_of, is_shuffled, map_together
from fairkernel.data.dask.numbering import Fingerprint, true_number
from fairkernel.data.dask.shuffles import LOOKED_UP
from fairkernel.data.dask.tasks import (
    Call,
    Summary,
    apply,
    as_like,
    gather,
    sent_once,
)
from fairkernel.data.shards import SHARD_NUMBER, Shards


def are_shuffled_frames(arguments: dict[str, Any]) -> bool:
    """Whether the arguments are all Dask series or dataframes, with a shuffle behind their rows."""
    collections = collections_among(arguments).values()
    return all(map(is_dask_frame, collections)) and any(map(is_shuffled, collections))


class Origin(NamedTuple):
    arguments: dict[str, Any]
    reader: Reader
    sources: list[Source]


def to_frame(origin: Origin, function: Callable[..., Any], extra: tuple[Any, ...], like: Array) -> Any:
    """`function(one partition as it is read, *extra)` as a lazy Dask series, or a dataframe for several columns.

    Unlike an array, it stays part of the frames' own expression, so it shares their shuffle when computed with them.
    """
    frames = collections_among(origin.arguments)
    summaries = [each.value for each in extra if isinstance(each, Summary)]
    if any(isinstance(each, Shards) for each in extra):
        raise TypeError(
            "Rows of a shuffled Dask dataframe cannot be matched with values from an earlier pass. "
            "Call .persist() on the dataframe first."
        )
    known = _fingerprints(origin.sources[0]) if any(each is SHARD_NUMBER for each in extra) else sent_once([])
    work = _FrameWork(origin.reader, list(frames), Call.of(function, extra), like)
    return map_together(
        _as_frame, frames, _with_index(like, None), anchors_of(frames), [sent_once(work), known, *summaries]
    )


def _fingerprints(source: Source) -> Any:
    import dask

    own = map(dask.delayed(Fingerprint.of), source.parts)
    return dask.delayed(gather)(Call(list, ()), *own, dask_key_name=f"{LOOKED_UP}{uuid4().hex}")


@dataclass(frozen=True)
class _FrameWork:
    reader: Reader
    titles: list[str]
    call: "Call"
    like: Array


def _as_frame(columns: list[Any], number: int, work: _FrameWork, known: list[Fingerprint], *summaries: Any) -> Any:
    if known:
        number = true_number(Fingerprint.of(columns), known, number)
    value = work.reader.read(dict(zip(work.titles, columns, strict=True)))
    values = as_like(apply(work.call, number, value, *summaries), work.like)
    return _with_index(values, getattr(columns[0], "index", columns[0]))  # the column can itself be an index


def _with_index(values: Array, index: Any) -> Any:
    import pandas

    kind = pandas.Series if values.ndim == 1 else pandas.DataFrame
    return kind(values, index=index, dtype=object if values.dtype.kind in "OU" else None)
