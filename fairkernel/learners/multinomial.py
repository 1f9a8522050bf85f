"""The compiled logistic learner for several classes."""

import copy
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import Rows
from fairkernel.data.shards import Shards
from fairkernel.learners.logistic_trainer import Designs
from fairkernel.linear.multinomial import Multinomial
from fairkernel.linear.newton import LOSS_PRECISION, LogisticSettings
from fairkernel.linear.softmax import SoftmaxLoss
from fairkernel.linear.summed_loss import DesignShard


class _SummedSoftmax:
    """`SoftmaxLoss` for all shards together. Only its sums leave them."""

    def __init__(self, designs: Shards[DesignShard], targets: Array) -> None:
        self.n_classes = targets.shape[1]
        self._losses = designs.map(_loss, targets)

    def gradient_and_value(self, coef: Array) -> Array:
        self._moved = self._losses.map(_moved, coef)
        return np.asarray(self._moved.total(itemgetter(1)))

    def _total(self, method: Callable[..., Array], *arguments: Any) -> Array:
        return np.asarray(self._moved.total(_derivative, method, *arguments))

    def hessian_product(self, vector: Array) -> Array:
        return self._total(SoftmaxLoss.hessian_product, vector)

    def hessian_diagonal(self) -> Array:
        return self._total(SoftmaxLoss.hessian_diagonal)

    def hessian(self, threshold: float) -> Array:
        return self._total(SoftmaxLoss.hessian, threshold)

    def class_hessian(self, position: int, threshold: float) -> Array:
        return self._total(SoftmaxLoss.class_hessian, position, threshold)


def _loss(shard: DesignShard, targets: Array) -> SoftmaxLoss:
    return SoftmaxLoss(shard.design, shard.cells, targets)


def _moved(loss: SoftmaxLoss, coef: Array) -> tuple[SoftmaxLoss, Array]:
    """The loss at these coefficients, and its gradient and value there."""
    return loss, loss.gradient_and_value(coef)


def _derivative(moved: tuple[SoftmaxLoss, Array], method: Callable[..., Array], *arguments: Any) -> Array:
    return method(moved[0], *arguments)


class MultinomialFits:
    """Fits on the same rows, each of which starts from the one before."""

    def __init__(self, settings: LogisticSettings, rows: Rows) -> None:
        self._settings = settings
        self._designs = Designs.of(rows)
        self._solvers: dict[int, list[Multinomial]] = {}  # by the number of classes, one for each choice of rows

    def sibling(self) -> "MultinomialFits":
        """Another series of fits, on the same copy of the rows."""
        other = copy.copy(self)
        other._solvers = {}
        return other

    def coefficients(self, targets: Array) -> Array:
        """As scikit-learn holds them, with the intercept last: a row per class, or one row for two classes.

        `targets` is (n_cells, k). Some row must teach each class, or its intercept would have no optimum.
        """
        n_classes = targets.shape[1]
        designs = self._designs
        is_first = n_classes not in self._solvers
        if is_first:
            self._solvers[n_classes] = [
                Multinomial(self._settings, designs.shift, designs.is_sparse) for _ in designs.choices
            ]

        def fit(solver: Multinomial, shards: Shards[DesignShard]) -> Array:
            return solver.fit(_SummedSoftmax(shards, np.ascontiguousarray(targets)), LOSS_PRECISION)

        fits = [partial(fit, *pair) for pair in zip(self._solvers[n_classes], designs.choices, strict=True)]
        coef = designs.best_fit(fits, targets, is_own=is_first)
        return np.diff(coef, axis=0) if n_classes == 2 else coef
