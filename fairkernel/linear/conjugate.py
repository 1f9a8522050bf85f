"""Conjugate gradients for wide Hessians, with a preconditioner that is as good as the problem proves to need."""

from functools import partial

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.design import not_finite
from fairkernel.linear.linalg import Product, Solve
from fairkernel.linear.penalised import Hessian
from fairkernel.linear.preconditioners import Preconditioner, jacobi, plans, product_work
from fairkernel.support.errors import warn

_MAX_ITERATIONS = 5000  # of one solve
_ITERATIONS_PER_DIGIT = 4  # a solve this quick has little to gain from a factorisation
_STALE = 1.5  # renew a preconditioner only when it needs this many times the iterations that it did when new
_EXACT = 1e-3  # a solve that asks for more is a result; a looser one is a step, which later steps correct


class ConjugateGradients:
    """Solves with a series of Hessians on the same columns.

    No rule on X's shape tells whether a factorisation pays. So one is built only when slow solves have wasted as
    much work as it costs, which keeps the total within a small factor of the better choice.

    Parameters
    ----------
    counts : (d + 1,) array
        `Loss.column_counts()`.
    in_memory : bool
        Whether the rows are in this process.
    """

    def __init__(self, counts: Array, in_memory: bool) -> None:
        self._plans = plans(counts, in_memory)
        self._product_work = product_work(counts)
        self._precondition: Preconditioner = jacobi
        self._level = -1  # the position in `_plans` of the present preconditioner
        self._built_for: Hessian | None = None
        self._pace_when_new = 0.0  # iterations per digit
        self._wasted_at_level = 0.0
        self._wasted_since_build = 0.0

    def solver(self, hessian: Hessian, accuracy: float) -> Solve:
        """`accuracy` is the share of the residual that may remain."""
        diagonal = hessian.diagonal() + hessian.penalty
        if not np.isfinite(diagonal).all():
            raise not_finite()
        diagonal[diagonal <= 0] = 1.0
        return lambda target: self._solve(hessian, diagonal, target, accuracy)

    def _solve(self, hessian: Hessian, diagonal: Array, target: Array, accuracy: float) -> Array:
        digits = -np.log10(accuracy)
        run = _Run(partial(self._precondition, diagonal), target)
        for iteration in range(_MAX_ITERATIONS):
            if run.has_reached(accuracy) or not run.step(hessian.times):
                if self._built_for is hessian:
                    self._pace_when_new = run.n_steps / digits
                return run.solution
            if self._rebuild_if_due(hessian, iteration / digits):
                run.restart(partial(self._precondition, diagonal))
        if accuracy < _EXACT:
            warn("Conjugate gradients did not converge, so influence scores are inexact. Lower C or rescale X.")
        return run.solution

    def _rebuild_if_due(self, hessian: Hessian, pace: float) -> bool:
        """Move to the next plan, or renew a stale one, once wasted iterations have paid for it.

        `pace` is this solve's iterations so far, per digit that it was asked for.
        """
        if pace < _ITERATIONS_PER_DIGIT:
            return False
        self._wasted_at_level += self._product_work
        is_stale = self._level >= 0 and self._built_for is not hessian and pace > _STALE * self._pace_when_new
        if is_stale:
            self._wasted_since_build += self._product_work
        has_next = self._level + 1 < len(self._plans)
        if has_next and self._wasted_at_level >= self._plans[self._level + 1].work:
            self._level += 1
            self._wasted_at_level = 0.0
        elif not (is_stale and self._wasted_since_build >= self._plans[self._level].work):
            return False
        self._precondition = self._plans[self._level].build(hessian)
        self._built_for = hessian
        self._wasted_since_build = 0.0
        return True


def solve_iteratively(times: Product, precondition: Solve, target: Array, accuracy: float) -> Array:
    """One solve with a fixed preconditioner. `accuracy` is the share of the residual that may remain."""
    run = _Run(precondition, target)
    for _ in range(_MAX_ITERATIONS):
        if run.has_reached(accuracy) or not run.step(times):
            break
    return run.solution


class _Run:
    """One solve. The squared lengths are measured through the preconditioner, so they have no units."""

    def __init__(self, precondition: Solve, target: Array) -> None:
        self.solution = np.zeros(len(target))
        self._target = target
        self._residual = target
        self.restart(precondition)

    def restart(self, precondition: Solve) -> None:
        """Go on from the present solution with another preconditioner."""
        self.n_steps = 0
        self._precondition = precondition
        self._direction = precondition(self._residual)
        self.squared_residual = float(self._residual @ self._direction)
        self.squared_target = float(self._target @ precondition(self._target))

    def has_reached(self, accuracy: float) -> bool:
        return self.squared_residual <= accuracy**2 * self.squared_target

    def step(self, times: Product) -> bool:
        """Minimise along the direction and choose the next one. False if rounding has left no curvature."""
        product = times(self._direction)
        curvature = float(self._direction @ product)
        if not curvature > 0:
            return False
        length = self.squared_residual / curvature
        self.solution = self.solution + length * self._direction
        self._residual = self._residual - length * product
        preconditioned = self._precondition(self._residual)
        squared_residual = float(self._residual @ preconditioned)
        self._direction = preconditioned + squared_residual / self.squared_residual * self._direction
        self.squared_residual = squared_residual
        self.n_steps += 1
        return True
