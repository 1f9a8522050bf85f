"""Directions for a step of the coefficients, scaled so that the Hessian is the identity among them."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.linalg import cholesky_solver
from fairkernel.linear.newton import ALWAYS_FACTORISE
from fairkernel.linear.penalised import Hessian, Objective
from fairkernel.linear.preconditioners import block_jacobi
from fairkernel.training.sharded_loss import ShardedLoss

_RIDGE = 1e-9  # on a unit diagonal. It keeps steps out of the directions in which columns are collinear
_EXACT_COLUMNS = 256  # the densest columns of a wide X, whose correlations the preconditioner undoes
_MOST_BUNDLES = 40  # of cells, in a wide X. Each costs a pass; 20 groups still get a direction for each cell


class Basis(NamedTuple):
    directions: Array  # (d + 1, k)
    position: Array  # (k,): the parameters as a sum of the directions. Moving along it changes no decision


class Bases(Protocol):
    def basis(self, parameters: Array, slopes: Any, cell_prices: Array, gradient: Array, last_step: Array) -> Basis:
        """`slopes` (n_cells, d + 1) and `gradient` are by the coefficients. `gradient` is the Lagrangian's."""


def bases_at(objective: Objective, loss: ShardedLoss, parameters: Array, threshold: float) -> Bases:
    """From the Hessian at these parameters, in which rows with less curvature than `threshold` are sampled."""
    hessian = Hessian(replace(objective, loss=loss), parameters, threshold)
    if len(parameters) - 1 <= ALWAYS_FACTORISE:
        return _WholeSpace(hessian)
    return _Subspaces(objective, loss, hessian)


class _WholeSpace:
    def __init__(self, hessian: Hessian) -> None:
        matrix = hessian.matrix() + np.diag(hessian.penalty)
        factor = cholesky_solver(matrix, matrix.diagonal(), _RIDGE)
        factor.remeasure(hessian.product, hessian.penalty)
        root = factor.root()
        self._directions = root.T
        # The matrix has lost the curvature of the flat directions, which come last.
        self._coordinates = np.vstack([root[: len(matrix)] @ matrix, *map(hessian.times, factor.flat)])

    def basis(self, parameters: Array, slopes: Any, cell_prices: Array, gradient: Array, last_step: Array) -> Basis:
        return Basis(self._directions, self._coordinates @ parameters)


class _Subspaces:
    """For a wide X: preconditioned gradients and the last step, as in conjugate gradients, with exact curvature."""

    def __init__(self, objective: Objective, loss: ShardedLoss, hessian: Hessian) -> None:
        self._objective = objective
        self._curvature_among = loss.curvature_among()
        diagonal = hessian.diagonal() + hessian.penalty
        self._diagonal = np.where(diagonal > 0, diagonal, np.inf)
        self._precondition = block_jacobi(loss.column_counts(), _EXACT_COLUMNS, hessian)

    def basis(self, parameters: Array, slopes: Any, cell_prices: Array, gradient: Array, last_step: Array) -> Basis:
        intercept = self._objective.intercept
        gradients = intercept.pull_back(np.vstack([gradient, _bundles(cell_prices) @ slopes]).T).T
        descents = [self._precondition(self._diagonal, one) for one in gradients]
        spanning = np.array([parameters, last_step, *descents])
        matrix = self._curvature_among(list(map(intercept.coef, spanning)))
        matrix = matrix + (spanning * self._objective.penalty) @ spanning.T
        whitening = cholesky_solver(matrix, matrix.diagonal(), _RIDGE).root().T
        return Basis(spanning.T @ whitening, whitening.T @ matrix[0])


def _bundles(cell_prices: Array) -> Array:
    """(n_bundles, n_cells): 1 for the cells in each. Cells of about the same price move together."""
    n_cells = len(cell_prices)
    n_bundles = min(n_cells, _MOST_BUNDLES)
    members = np.zeros((n_bundles, n_cells))
    members[np.arange(n_cells) * n_bundles // n_cells, np.argsort(cell_prices, kind="stable")] = 1.0
    return members
