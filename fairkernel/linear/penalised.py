"""What the logistic solver minimises: the summed log-loss plus `|w|^2 / 2C`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.logloss import Loss


@dataclass(frozen=True)
class Intercept:
    """Ties the solver's parameters to the coefficients that the kernels apply to `X - shift`.

    Both are the weights and then the intercept. If no intercept is fitted, the last parameter stays 0 and the last
    coefficient undoes the shift.
    """

    fitted: bool
    shift: Array

    @cached_property
    def _tie(self) -> Array:
        """(d + 1,): what each parameter adds to the last coefficient, beyond its own place."""
        return np.append(self.shift, -1.0)

    def coef(self, parameters: Array) -> Array:
        if self.fitted:
            return parameters
        coef = parameters.copy()
        coef[-1] = self.shift @ parameters[:-1]
        return coef

    def pull_back(self, gradient: Array) -> Array:
        """A derivative by the coefficients, along the first axis, as one by the parameters."""
        if self.fitted:
            return gradient
        return np.asarray(gradient + np.multiply.outer(self._tie, gradient[-1]))

    def pull_back_matrix(self, hessian: Array) -> Array:
        return self.pull_back(self.pull_back(hessian).T)

    def pull_back_rows(self, rows: Any) -> Any:
        """`pull_back` for each row of an array, or of a sparse array, which stays sparse."""
        from scipy.sparse import csr_array

        if isinstance(rows, np.ndarray):
            return self.pull_back(rows.T).T
        return rows if self.fitted else rows + rows[:, [-1]] @ csr_array(self._tie[None])


@dataclass(frozen=True)
class Objective:
    """The penalised loss and its derivatives by the parameters."""

    loss: Loss
    intercept: Intercept
    penalty: Array  # (d + 1,): the penalty's second derivatives

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        sums = self.loss.gradient_and_value(self.intercept.coef(parameters))
        shrinkage = self.penalty * parameters
        value = float(sums[-1] + 0.5 * shrinkage @ parameters)
        return value, self.intercept.pull_back(sums[:-1]) + shrinkage


class Hessian:
    """The objective's Hessian at one point. Its parts leave out the penalty; `times` includes it.

    `matrix` and `block` sample the rows whose curvature is below `threshold`.
    """

    def __init__(self, objective: Objective, parameters: Array, threshold: float) -> None:
        self.loss = objective.loss
        self.penalty = objective.penalty
        self._intercept = objective.intercept
        self._coef = objective.intercept.coef(parameters)
        self._threshold = threshold

    def times(self, vector: Array) -> Array:
        return np.asarray(self.product(vector) + self.penalty * vector)

    def product(self, vector: Array) -> Array:
        return self._intercept.pull_back(self.loss.hessian_product(self._coef, self._intercept.coef(vector)))

    def matrix(self) -> Array:
        return self._intercept.pull_back_matrix(self.loss.hessian(self._coef, self._threshold))

    def block(self, columns: Array) -> Array:
        """(k + 1, k + 1): the part for these k columns of X and the intercept."""
        intercept = Intercept(self._intercept.fitted, self._intercept.shift[columns])
        return intercept.pull_back_matrix(self.loss.hessian_block(self._coef, self._threshold, columns))

    def diagonal(self) -> Array:
        diagonal = self.loss.hessian_diagonal(self._coef)
        if self._intercept.fitted:
            return diagonal
        shift = np.append(self._intercept.shift, -1.0)
        last_unit = np.append(np.zeros(len(shift) - 1), 1.0)
        last_row = self.loss.hessian_product(self._coef, last_unit)
        return np.asarray(np.maximum(diagonal + 2 * shift * last_row + shift**2 * diagonal[-1], 0.0))

    def root(self) -> Any:
        """A new (n, d + 1) array or sparse array whose Gram matrix is `matrix`. Needs `loss.in_memory`."""
        return self._intercept.pull_back_rows(self.loss.hessian_root(self._coef))
