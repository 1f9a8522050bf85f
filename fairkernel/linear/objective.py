"""What a learner minimises for one set of costs: a log-loss in which each cell has a label to learn and a weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells

SELECTING_COSTS = np.array([1.0, -1.0])  # times the error costs: what selecting a negative and a positive row costs
_NEGLIGIBLE = 1e-12  # of all the weight: a label with less than this is rounding


def sigmoid(values: Array) -> Array:
    """Through tanh, which NumPy vectorises: several times quicker than `scipy.special.expit`."""
    result = np.tanh(0.5 * values)
    result += 1.0
    result *= 0.5
    return np.asarray(result)


@dataclass(frozen=True, eq=False)
class RowTerms:
    """Each row's weighted loss, and its first two derivatives by the row's log-odds. Each is computed when read."""

    labels: Array
    weights: Array | float
    margins: Array

    @cached_property
    def chances(self) -> Array:
        return sigmoid(self.margins)

    @property
    def value(self) -> Array:
        losses = np.log1p(np.exp(-np.abs(self.margins)))
        losses += np.maximum(self.margins, 0)
        losses -= self.margins * self.labels
        losses *= self.weights
        return np.asarray(losses)

    @property
    def gradient(self) -> Array:
        slopes = self.chances - self.labels
        slopes *= self.weights
        return np.asarray(slopes)

    @property
    def curvature(self) -> Array:
        curvatures = self.weights * self.chances
        curvatures *= 1 - self.chances
        return np.asarray(curvatures)


@dataclass(frozen=True, eq=False)
class Objective:
    """Both arrays have the shape of the cells. A row's weight is its own times its cell's."""

    labels: Array  # True where the learner is to select
    weights: Array

    @classmethod
    def priced(cls, costs: Array, totals: Array, mean_weight: float = 1.0) -> "Objective | None":
        """For the cost of selecting one unit of weight in each cell. None if only one label would be left.

        The weights average `mean_weight`, so that the learner's penalties keep their strength.
        """
        gains = -costs * totals
        if min(gains.max(), -gains.min()) <= _NEGLIGIBLE * totals.sum():
            return None
        return cls(costs < 0, np.abs(costs) * (totals.sum() / np.abs(gains).sum()) * mean_weight)

    @classmethod
    def of_true_labels(cls, class_weights: Array, shape: tuple[int, ...]) -> "Objective":
        """The plain log-loss."""
        return cls(np.broadcast_to([False, True], shape), np.broadcast_to(class_weights, shape))

    @cached_property
    def signed_weights(self) -> Array:
        """The weights, negative where the learner is not to select."""
        return np.where(self.labels, self.weights, -self.weights)

    @property
    def targets(self) -> Array:
        """(n_cells, 2): the weight with which a cell teaches each label."""
        return np.asarray(np.maximum(np.outer(self.signed_weights, [-1.0, 1.0]), 0.0))

    def row_labels(self, cells: Cells) -> Array:
        return np.asarray(self.labels.ravel().astype(np.int8).take(cells.codes))

    def row_weights(self, cells: Cells) -> Array:
        return cells.expand(self.weights)

    def packed(self, cells: Cells) -> Array:
        """Labels and weights in one column, as the kernels take them: the sign of a weight is its row's label."""
        return cells.expand(self.signed_weights)

    def terms(self, cells: Cells, margins: Array) -> RowTerms:
        return RowTerms(self.row_labels(cells), self.row_weights(cells), margins)
