"""A learner as the search uses it: fitted for given costs, and measured by its scores."""

from collections.abc import Callable
from typing import Any, Protocol

from fairkernel.arrays import Array


class Trainer(Protocol):
    """Fits for given costs, then measures that fit's scores on rows that it holds in one or more parts."""

    log_odds: bool  # scores centre on 0, and not on 0.5

    @property
    def fit_seconds(self) -> list[float]:
        """How long each fit so far took."""

    def fit(self, costs: Array) -> list[Any]:
        """One model per fold, or none if the costs agree in sign."""

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        """The sum over parts of `function(cells, scores, *arguments)`, for the latest fit."""


class FoldTrainer:
    """Trainers that each measure on rows of their own, as one."""

    def __init__(self, trainers: list[Trainer]) -> None:
        self._trainers = trainers
        self.log_odds = trainers[0].log_odds

    @property
    def fit_seconds(self) -> list[float]:
        return [seconds for trainer in self._trainers for seconds in trainer.fit_seconds]

    def fit(self, costs: Array) -> list[Any]:
        models = [model for trainer in self._trainers for model in trainer.fit(costs)]
        return models if len(models) == len(self._trainers) else []

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        first, *others = (trainer.measure(function, *arguments) for trainer in self._trainers)
        return sum(others, first)
