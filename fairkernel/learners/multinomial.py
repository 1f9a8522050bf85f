"""The compiled logistic learner for several classes."""

import copy

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import Shard
from fairkernel.learners.logistic_trainer import LOSS_PRECISION
from fairkernel.linear.design import Design, choose_shift
from fairkernel.linear.matrix import design_matrix
from fairkernel.linear.multinomial import Multinomial
from fairkernel.linear.newton import LogisticSettings


class MultinomialFits:
    """Fits on the same rows, each of which starts from the one before."""

    def __init__(self, settings: LogisticSettings, rows: Shard) -> None:
        matrix = design_matrix(rows.X)
        self._settings = settings
        self._design = Design(matrix, choose_shift(matrix))
        self._cells = rows.cells
        self._solvers: dict[int, Multinomial] = {}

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
        if n_classes not in self._solvers:
            self._solvers[n_classes] = Multinomial(self._settings, self._design)
        coef = self._solvers[n_classes].fit(self._cells, np.ascontiguousarray(targets), LOSS_PRECISION)
        return np.diff(coef, axis=0) if n_classes == 2 else coef
