"""The quadratic program of one step, whose dual is non-negative least squares. With many rows it is solved as it is."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import brentq, nnls

from fairkernel.arrays import Array
from fairkernel.linear.linalg import cholesky_solver

_MOST_DUAL_ROWS = 96  # the dual's cost is cubic in the rows, and that of Newton's method only linear
_MOST_NEWTON_STEPS = 15  # each lowers the objective, so an unfinished solve still gives a useful step
_LEAST_SOFTNESS = 1e-11  # of the largest diagonal entry, so that dependent rows can be factorised
_PIVOTS_PER_ROW = 30  # ten times SciPy's default, which degenerate problems can exceed


class Solution(NamedTuple):
    step: Array
    multipliers: Array


def solve_step(gradient: Array, rows: Array, excesses: Array, softness: Array) -> Solution:
    """Minimise `gradient @ z + |z|^2 / 2 + sum(max(excesses + rows @ z, 0)^2 / softness) / 2`.

    Parameters
    ----------
    gradient : (k,) array
    rows : (r, k) array
    excesses, softness : (r,) arrays
    """
    if len(rows) <= _MOST_DUAL_ROWS:
        multipliers = _dual(rows, excesses - rows @ gradient, softness)
        return Solution(-gradient - multipliers @ rows, multipliers)
    step = _primal(gradient, rows / np.sqrt(softness)[:, None], excesses / np.sqrt(softness))
    return Solution(step, np.maximum(excesses + rows @ step, 0.0) / softness)


def _primal(gradient: Array, rows: Array, excesses: Array) -> Array:
    """Newton's method at a softness of 1. It is exact once a step leaves the same rows broken."""
    step = np.zeros(len(gradient))
    for _ in range(_MOST_NEWTON_STEPS):
        is_broken = excesses > 0
        broken = rows[is_broken]
        matrix = broken.T @ broken
        direction = -cholesky_solver(matrix, matrix.diagonal() + 1)(gradient + step + excesses[is_broken] @ broken)
        changes = rows @ direction
        if np.array_equal(excesses + changes > 0, is_broken):
            return np.asarray(step + direction)
        length = _best_length(float((gradient + step) @ direction), float(direction @ direction), excesses, changes)
        step = step + length * direction
        excesses = excesses + length * changes
    return step


def _best_length(slope: float, curvature: float, excesses: Array, changes: Array) -> float:
    """The t from 0 to 1 that minimises `slope * t + curvature * t^2 / 2 + |max(excesses + t * changes, 0)|^2 / 2`."""

    def derivative(length: float) -> float:
        return float(slope + curvature * length + np.maximum(excesses + length * changes, 0.0) @ changes)

    if derivative(0.0) >= 0:
        return 0.0
    return 1.0 if derivative(1.0) <= 0 else float(brentq(derivative, 0.0, 1.0, disp=False))


def _dual(rows: Array, excesses: Array, softness: Array) -> Array:
    matrix = rows @ rows.T
    diagonal = matrix.diagonal()
    np.fill_diagonal(matrix, diagonal + np.maximum(softness, _LEAST_SOFTNESS * diagonal.max()))
    factor, _ = dpotrf(matrix)
    target, _ = dtrtrs(factor, excesses, trans=1)
    return np.asarray(nnls(factor, target, maxiter=_PIVOTS_PER_ROW * len(rows))[0])
