"""The functions that run on Dask's workers, and the calls that travel to them."""

from collections.abc import Callable
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.dask.shuffles import LOOKED_UP
from fairkernel.data.shards import SHARD_NUMBER, Shards


def sent_once(value: Any) -> Any:
    """One task holds the value, so each worker gets one copy however many partitions it has."""
    import dask

    return dask.delayed(value, name=f"{LOOKED_UP}{uuid4().hex}", traverse=False)


class Summary(NamedTuple):
    """The lazy result of an exchange."""

    value: Any


class Uneven:
    """Stands for the value of a partition whose sources turned out to hold different numbers of rows."""

    @staticmethod
    def error() -> ValueError:
        return ValueError(
            "The Dask partitions do not hold the numbers of rows that their chunks declare, or that the other "
            "arguments' partitions hold. Take the arguments from one dataframe, or call .compute_chunk_sizes() on "
            "arrays and .to_dask_array(lengths=True) on frames."
        )


class Call:
    """A call that Dask passes on whole, without looking for tasks inside its arguments."""

    def __init__(self, function: Callable[..., Any], extra: tuple[Any, ...]) -> None:
        self.function = function
        self.extra = extra

    @classmethod
    def of(cls, function: Callable[..., Any], extra: tuple[Any, ...]) -> "Call":
        return cls(function, tuple(_Paired if isinstance(each, Shards | Summary) else each for each in extra))


class _Paired:
    """Holds the place of an argument that Dask computes."""


class Calls:
    """Several calls, which Dask passes on whole."""

    def __init__(self, calls: tuple[Call, ...]) -> None:
        self.calls = calls


def apply_in_turn(calls: Calls, number: int, value: Any, *paired: Any) -> Any:
    own = iter(paired)
    for call in calls.calls:
        value = apply(call, number, value, *[next(own) for each in call.extra if each is _Paired])
    return value


def apply(call: Call, number: int, value: Any, *paired: Any) -> Any:
    if value is None or isinstance(value, Uneven):
        return value
    own = iter(paired)
    extra = [next(own) if each is _Paired else number if each is SHARD_NUMBER else each for each in call.extra]
    return call.function(value, *extra)


def piece(pieces: Any, place: int) -> Any:
    if isinstance(pieces, Uneven):
        raise Uneven.error()
    return None if pieces is None else pieces[place]


def gather(call: Call, *values: Any) -> Any:
    present = [value for value in values if value is not None]
    return call.function(present) if present else None


def added(*values: Any) -> Any:
    if any(isinstance(value, Uneven) for value in values):
        return Uneven()
    present = [value for value in values if value is not None]
    return sum(present[1:], present[0]) if present else None


def as_like(values: Any, like: Array) -> Array:
    if isinstance(values, Uneven):
        raise Uneven.error()
    return like if values is None else np.asarray(values, like.dtype)
