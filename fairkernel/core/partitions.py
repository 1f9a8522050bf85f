"""Dask collections as aligned partitions, over which a function is mapped. Dask is imported only on use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.core.columns import is_dask, row_count


def any_dask(*values: Any) -> bool:
    return any(map(is_dask, values))


def _pieces(value: Any, name: str) -> list[Any]:
    if hasattr(value, "chunks") and 0 < value.ndim <= 2:
        whole_rows = value.rechunk({1: -1}) if value.ndim == 2 and value.numblocks[1] > 1 else value
        return list(whole_rows.to_delayed().ravel())
    if hasattr(value, "divisions"):
        return list(value.to_delayed())
    raise TypeError(
        f"{name} must be a Dask array, series or dataframe like the other arguments; got {type(value).__name__}."
    )


def _unless_empty(function: Callable[..., Any], number: int, arguments: dict[str, Any], *extra: Any) -> Any:
    if not any(row_count(value, name) for name, value in arguments.items()):
        return None
    try:
        return function(arguments, *extra)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {number}: {error}") from error


@dataclass(frozen=True)
class Partitions:
    """One lazy value per partition. Each can be computed again, so losing a worker loses nothing."""

    parts: list[Any]
    lengths: tuple[float, ...]  # NaN where Dask does not know them

    @classmethod
    def read(cls, function: Callable[..., Any], arguments: dict[str, Any], *extra: Any) -> "Partitions":
        """`function(arguments of one partition, *extra)`, or None for an empty partition."""
        import dask
        import dask.array

        given = {name: value for name, value in arguments.items() if value is not None}
        chunks = [value.chunks[0] for value in given.values() if is_dask(value) and hasattr(value, "chunks")]
        if len(chunks) == len(given) and len(set(chunks)) > 1 and len({sum(sizes) for sizes in chunks}) == 1:
            given = {name: value.rechunk({0: chunks[0]}) for name, value in given.items()}
        pieces = {name: _pieces(value, name) for name, value in given.items()}
        if len({len(parts) for parts in pieces.values()}) > 1:
            counts = ", ".join(f"{name} has {len(parts)}" for name, parts in pieces.items())
            raise ValueError(f"The Dask arguments must have the same length and partitions: {counts}.")
        task, constants = dask.delayed(_unless_empty), [dask.delayed(item, traverse=False) for item in extra]
        lengths = (
            next(iter(given.values())).chunks[0]
            if len(chunks) == len(given)
            else [np.nan] * len(next(iter(pieces.values())))
        )
        rows = enumerate(zip(*pieces.values(), strict=True))
        return cls(
            [task(function, number, dict(zip(pieces, row, strict=True)), *constants) for number, row in rows],
            tuple(lengths),
        )

    def map(self, function: Callable[..., Any], *extra: Any) -> "Partitions":
        """`function(value, *extra)` for each partition that is not empty."""
        import dask

        task, constants = dask.delayed(_apply), dask.delayed(_Call(function, extra), traverse=False)
        return Partitions([task(constants, part) for part in self.parts], self.lengths)

    def persist(self) -> "Partitions":
        import dask

        return Partitions(list(dask.persist(*self.parts)), self.lengths)

    def to_array(self) -> Any:
        """The partitions' float vectors as one lazy Dask array."""
        import dask.array

        vectors = map(dask.delayed(_or_empty), self.parts)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(vector, (length,), float)
                for vector, length in zip(vectors, self.lengths, strict=True)
            ]
        )

    def compute(self) -> list[Any]:
        """The values of the partitions that are not empty, in order."""
        import dask

        results = [result for result in dask.compute(*self.parts) if result is not None]
        if not results:
            raise ValueError("There are no rows: every Dask partition is empty.")
        return results


class _Call:
    """A call that Dask passes on whole, without looking for tasks inside its arguments."""

    def __init__(self, function: Callable[..., Any], extra: tuple[Any, ...]) -> None:
        self.function, self.extra = function, extra


def _apply(call: _Call, value: Any) -> Any:
    return None if value is None else call.function(value, *call.extra)


def _or_empty(vector: Any) -> Any:
    return np.empty(0) if vector is None else vector
