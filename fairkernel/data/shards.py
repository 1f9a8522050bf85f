"""Values that lie in one piece or in many. Memory is one shard and Dask is many, so no method asks which it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from fairkernel.arrays import Array

Value = TypeVar("Value")
Result = TypeVar("Result")


class Shards(ABC, Generic[Value]):
    """One value per shard. A shard whose value is None is empty, and every method passes over it."""

    is_local: bool  # the values are in this process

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
    def per_row(self, function: Callable[..., Array], *arguments: Any) -> Any:
        """A float for each row, in the kind of container that the rows came in."""

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of `function(value, *arguments)` over the shards."""
        first, *others = self.map(function, *arguments).collect()
        return sum(others, first)


class InMemory(Shards[Value]):
    is_local = True

    def __init__(self, value: Any) -> None:
        self._value: Value = value

    def map(self, function: Callable[..., Result | None], *arguments: Any) -> "InMemory[Result]":
        return InMemory(self.total(function, *arguments))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._value, *[each._value if type(each) is InMemory else each for each in arguments])

    def collect(self) -> list[Value]:
        return [self._value]

    def keep(self) -> "InMemory[Value]":
        return self

    def only(self) -> Value:
        return self._value

    def per_row(self, function: Callable[..., Array], *arguments: Any) -> Any:
        return function(self._value, *arguments)
