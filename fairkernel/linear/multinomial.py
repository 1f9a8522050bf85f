"""L2 logistic regression for several classes, by the same Newton steps as for two."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.conjugate import solve_iteratively
from fairkernel.linear.descent import FORCING_TERM, Curvature, minimise
from fairkernel.linear.linalg import Solve, cholesky_solver
from fairkernel.linear.newton import ALWAYS_FACTORISE, LogisticSettings, Newton
from fairkernel.linear.preconditioners import jacobi
from fairkernel.linear.softmax import ClassLoss
from fairkernel.support.threads import serial_blas

_MOST_CLASSES_FACTORISED = 12  # the whole Hessian takes a pass for every two classes
_MOST_PARAMETERS_FACTORISED = 2048  # a factorisation then takes about a tenth of a second
_MOST_BLOCK_ENTRIES = 1 << 25  # in a Hessian for each class: 268 MB


class Multinomial:
    """Solves a series of weighted fits on one design. Each starts from the one before, and from its Hessian."""

    def __init__(self, settings: LogisticSettings, shift: Array, sparse: bool) -> None:
        self._one_class = Newton(settings, shift, sparse)
        self._parameters: Array | None = None
        self._factorised: Solve | None = None

    def fit(self, loss: ClassLoss, precision: float) -> Array:
        """(k, d + 1): each class's weights and intercept for X itself."""
        objective = _Objective(loss, self._one_class)
        start = np.zeros(objective.shape).ravel() if self._parameters is None else self._parameters

        def renew(parameters: Array, value: float, sampling: float) -> Curvature:
            threshold = self._one_class.sampling_threshold(value / objective.shape[0], sampling)
            if not objective.can_be_factorised:
                return Curvature(objective.iterative_solver(threshold), is_reusable=False)
            self._factorised = objective.factorised(threshold)
            return Curvature(self._factorised, is_reusable=True)

        with serial_blas():
            self._parameters = minimise(objective, start, precision, renew, self._factorised)
        return np.array([self._one_class.original(row) for row in self._parameters.reshape(objective.shape)])


@dataclass(frozen=True)
class _Objective:
    """The penalised loss by the flattened parameters. Each class has the intercept and penalty of `one_class`.

    Adding one vector to every class changes no chance, so the optimum's classes add up to 0, and so do all steps.
    """

    loss: ClassLoss
    one_class: Newton

    @property
    def shape(self) -> tuple[int, int]:
        return self.loss.n_classes, self.one_class.size

    @property
    def can_be_factorised(self) -> bool:
        n_classes, size = self.shape
        return n_classes <= _MOST_CLASSES_FACTORISED and n_classes * size <= _MOST_PARAMETERS_FACTORISED

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        table = parameters.reshape(self.shape)
        sums = self.loss.gradient_and_value(self._coef(table))
        shrinkage = self.one_class.penalty * table
        value = float(sums[-1] + 0.5 * np.vdot(shrinkage, table))
        return value, _centred(self._pulled_back(sums[:-1].reshape(self.shape)) + shrinkage).ravel()

    def times(self, vector: Array) -> Array:
        """The Hessian's product."""
        return np.asarray(self._product(vector) + self._penalty * vector)

    def _product(self, vector: Array) -> Array:
        """Without the penalty."""
        return self._pulled_back(self.loss.hessian_product(self._coef(vector.reshape(self.shape)))).ravel()

    @property
    def _penalty(self) -> Array:
        return np.tile(self.one_class.penalty, self.loss.n_classes)

    def _coef(self, table: Array) -> Array:
        return np.array([self.one_class.coef(row) for row in table])

    def _pulled_back(self, table: Array) -> Array:
        return self.one_class.pull_back(table.T).T

    def factorised(self, threshold: float) -> Solve:
        n_classes, size = self.shape
        pull_back = self.one_class.intercept.pull_back_matrix
        blocks = np.array([list(map(pull_back, row)) for row in self.loss.hessian(threshold)])
        # Curvature along the common vector changes no step, and keeps the matrix from being singular.
        own = np.arange(n_classes)
        blocks += np.diag(blocks[own, own].diagonal(axis1=1, axis2=2).min(axis=0)) / n_classes
        matrix = blocks.transpose(0, 2, 1, 3).reshape(n_classes * size, -1)
        solve = cholesky_solver(matrix, matrix.diagonal() + self._penalty)
        solve.remeasure(self._product, self._penalty)
        return lambda target: _centred(solve(target).reshape(self.shape)).ravel()

    def iterative_solver(self, threshold: float) -> Solve:
        by_class = self._class_solvers(threshold)

        def precondition(residual: Array) -> Array:
            table = _centred(residual.reshape(self.shape))
            return _centred(np.array([solve(row) for solve, row in zip(by_class, table, strict=True)])).ravel()

        return lambda target: solve_iteratively(self.times, precondition, target, FORCING_TERM)

    def _class_solvers(self, threshold: float) -> list[Solve]:
        """For each class, a solve with its own block of the Hessian, or with that block's diagonal if X is wide."""
        n_classes, size = self.shape
        penalty = self.one_class.penalty
        if size > ALWAYS_FACTORISE or n_classes * size**2 > _MOST_BLOCK_ENTRIES:
            diagonals = self.loss.hessian_diagonal() + penalty
            return [partial(jacobi, diagonal) for diagonal in np.where(diagonals > 0, diagonals, 1.0)]
        pull_back = self.one_class.intercept.pull_back_matrix
        blocks = (pull_back(self.loss.class_hessian(position, threshold)) for position in range(n_classes))
        return [cholesky_solver(block, block.diagonal() + penalty) for block in blocks]


def _centred(table: Array) -> Array:
    return np.asarray(table - table.mean(axis=0))
