"""Values that lie in one piece or in many. Memory is one shard and Dask is many, so no method asks which it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Generic, TypeVar

import numpy as np

from fairkernel.arrays import Array

Value = TypeVar("Value")
Result = TypeVar("Result")

FLOATS = np.empty(0)  # what `per_row` gives, unless it is told otherwise


class _Marker(Enum):
    SHARD_NUMBER = auto()


SHARD_NUMBER = _Marker.SHARD_NUMBER  # as an argument, it gives each shard its own number, counting from 0


class Shards(ABC, Generic[Value]):
    """One value per shard. A shard whose value is None is empty, and every method passes over it."""

    is_local: bool  # the values are in this process
    n_shards: int  # including the empty ones
    is_shuffled: bool = False  # computing them again may give the rows in another order

    @abstractmethod
    def map(self, function: Callable[..., Result | None], *arguments: Any) -> "Shards[Result]":
        """`function(value, *arguments)` for each shard. An argument that is itself `Shards` gives its own value."""

    @abstractmethod
    def collect(self) -> list[Value]:
        """The values, in order and in this process."""

    @abstractmethod
    def keep(self) -> "Shards[Value]":
        """The same values, computed once and held where they lie."""

    @abstractmethod
    def only(self) -> Value:
        """The value of all the rows at once, for work that cannot be done shard by shard."""

    @abstractmethod
    def per_row(self, function: Callable[..., Array], *arguments: Any, like: Array = FLOATS) -> Any:
        """An entry for each row, in the kind of container that the rows came in.

        `like` has no rows, and otherwise the type and shape of what `function` returns.
        """

    def exchange(
        self,
        split: Callable[[Value, int, int], list[Any]],
        merge: Callable[[list[Any]], Any],
        finish: Callable[..., Any],
    ) -> Any:
        """A summary of all shards that is made where they lie, to pass as an argument to `map` or `per_row`.

        `split(value, shard's number, n)` cuts n pieces. `merge` gets the pieces in one place from every shard, so that
        no process holds them all. `finish` gets the n results.
        """
        return finish([merge(split(self.only(), 0, 1))])

    def exchange_back(
        self,
        split: Callable[[Value, int, int], list[Any]],
        merge: Callable[[list[Any]], list[Any]],
        finish: Callable[[list[Any]], Result],
        most_pieces: int,
    ) -> "Shards[Result]":
        """As `exchange`, but `merge` gives an answer for every shard's number, and each shard finishes its own n."""
        return InMemory(finish(merge(split(self.only(), 0, 1))))

    def presumed_aligned(self) -> "Shards[Value]":
        """Without the pass that counts rows to see if the arguments are cut alike. If not, computing raises."""
        return self

    def repeatable(self) -> "Shards[Value]":
        """For several passes that must see the rows in one order. Only values that need it are kept."""
        return self

    def streamed_if_large(self) -> "Shards[Value]":
        """The same values, read again in each pass if there is no room to keep them. So is what `map` makes of them."""
        return self

    def keep_unless_streamed(self) -> "Shards[Value]":
        """`keep`, for values that hold X."""
        return self.keep()

    def by_number(self) -> dict[int, Value]:
        """As `collect`, under the shards' numbers."""
        return dict(self.map(_numbered, SHARD_NUMBER).collect())

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of `function(value, *arguments)` over the shards."""
        first, *others = self.map(function, *arguments).collect()
        return sum(others, first)


def _numbered(value: Value, number: int) -> tuple[int, Value]:
    return number, value


class InMemory(Shards[Value]):
    is_local = True
    n_shards = 1

    def __init__(self, value: Any) -> None:
        self._value: Value = value

    def map(self, function: Callable[..., Result | None], *arguments: Any) -> "InMemory[Result]":
        return InMemory(self.total(function, *arguments))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._value, *map(_own, arguments))

    def collect(self) -> list[Value]:
        return [self._value]

    def keep(self) -> "InMemory[Value]":
        return self

    def only(self) -> Value:
        return self._value

    def by_number(self) -> dict[int, Value]:
        return {0: self._value}

    def per_row(self, function: Callable[..., Array], *arguments: Any, like: Array = FLOATS) -> Any:
        return self.total(function, *arguments)


def _own(argument: Any) -> Any:
    if argument is SHARD_NUMBER:
        return 0
    return argument._value if type(argument) is InMemory else argument
