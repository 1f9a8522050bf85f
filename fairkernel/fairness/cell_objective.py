"""What a fit minimises, as a linear function of its mean output in each cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.class_rates import class_outputs


@dataclass(frozen=True, eq=False)
class CellObjective:
    """The mean error per unit of weight.

    Attributes
    ----------
    outputs : tuple of str
        What has a mean in each cell: ("decision",), ("decision", "score"), ("loss",), or the choice of each class.
    totals : array
        The weight in each cell, in the shape that an oracle sees. Several outputs make a first axis.
    unit_costs : array like `totals`
        The error that one unit of output adds on one unit of weight.
    total_weight : float
    offset : float
        The error when every output is 0.
    """

    outputs: tuple[str, ...]
    totals: Array
    unit_costs: Array
    total_weight: float
    offset: float

    @classmethod
    def of_mistakes(
        cls, totals: Array, error_costs: tuple[float, float], outputs: tuple[str, ...] = ("decision",)
    ) -> "CellObjective":
        """The cost of false positives and false negatives. The last axis of `totals` is the label."""
        false_positive, false_negative = error_costs
        unit_costs = np.broadcast_to([false_positive, -false_negative], totals.shape).astype(float)
        total_weight = float(totals.sum())
        offset = false_negative * float(totals[..., 1].sum()) / total_weight
        if len(outputs) > 1:
            totals = np.stack([totals] * len(outputs))
            unit_costs = np.stack([unit_costs * (output == "decision") for output in outputs])
        return cls(outputs, totals, unit_costs, total_weight, offset)

    @classmethod
    def of_confusions(cls, totals: Array, error_costs: Array) -> "CellObjective":
        """`error_costs` is (k, k), by the true and the chosen class. The last axis of `totals` is the true class."""
        n_classes = len(error_costs)
        shape = (n_classes, *totals.shape)
        by_chosen = np.expand_dims(error_costs.T, tuple(range(1, totals.ndim)))
        unit_costs = np.broadcast_to(by_chosen, shape).astype(float)
        return cls(
            class_outputs(n_classes), np.broadcast_to(totals, shape).copy(), unit_costs, float(totals.sum()), 0.0
        )

    @classmethod
    def of_costs(cls, totals: Array, error_costs: Array, outputs: tuple[str, ...] = ("decision",)) -> "CellObjective":
        """`error_costs` is a pair for yes or no, or a matrix for classes."""
        if error_costs.ndim == 2:
            return cls.of_confusions(totals, error_costs)
        return cls.of_mistakes(totals, (error_costs[0], error_costs[1]), outputs)

    @classmethod
    def of_losses(cls, totals: Array) -> "CellObjective":
        return cls(("loss",), totals, np.ones_like(totals), float(totals.sum()), 0.0)

    @cached_property
    def prices(self) -> Array:
        """(n_cells,): the error per unit of each cell's mean."""
        return np.asarray((self.unit_costs * self.totals).ravel() / self.total_weight)

    @property
    def chooses_a_class(self) -> bool:
        """Whether the outputs are classes, whose means add up to 1 in each cell."""
        return self.outputs[:1] == class_outputs(1)

    @property
    def largest_mean(self) -> float:
        return np.inf if "loss" in self.outputs else 1.0

    def decisions_among(self, means: Array) -> Array:
        """The cell means without those of the scores."""
        return means if self.chooses_a_class else means[: self.totals.size // len(self.outputs)]

    def constant_means(self) -> Array:
        """(n_constants, n_cells): selecting nobody and everybody, or always choosing each class. A loss has none."""
        if self.chooses_a_class:
            return np.repeat(np.eye(len(self.outputs)), self.totals[0].size, axis=1)
        constants = [0.0, 1.0] if "decision" in self.outputs else []
        return np.outer(constants, np.ones(self.totals.size))

    def unit_costs_with(self, prices: Array) -> Array:
        """The unit costs when `prices` (n_cells,) are added per unit of each cell's mean."""
        added = prices.reshape(self.totals.shape) * self.total_weight / np.where(self.totals > 0, self.totals, np.inf)
        return np.asarray(self.unit_costs + added)
