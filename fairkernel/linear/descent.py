"""Damped Newton steps with a Hessian that is kept while it serves. BFGS updates make up for its age.

`minimise` takes many steps with cheap, sampled Hessians. `approach` takes a few with exact ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.design import not_finite
from fairkernel.linear.linalg import Solve
from fairkernel.support.errors import warn

_MAX_STEPS = 300  # separable data, the slowest kind, takes some tens
_LARGEST_GRADIENT = 1e150  # its square is still finite
_NEGLIGIBLE_DECREMENT = 1e-22  # ends a fit whose loss itself goes to 0
_TINY = 1e-300  # keeps a quotient finite
_NOT_CONVERGED = "The logistic solver did not converge. Lower C, or rescale X."
FORCING_TERM = 0.05  # the residual that conjugate gradients may leave in a step; the next step corrects it

# The backtracking line search.
_ARMIJO = 1e-4  # the share of the predicted fall that a step must achieve; the textbook value
_BACKTRACK = 0.3  # a Newton step that fails is usually far too long, so cut it by more than half
_SHORTEST_STEP = 1e-30  # nearly flat directions can ask for steps that are this much too long
_LOSS_ROUNDING = 1e-13  # the relative error of the loss kernel
_CANCELLED_ROUNDING = 1e-7  # the same, where nearly collinear columns cancel in the margins

_RESAMPLING = 0.25  # on the sampling threshold: four times the rows halve the sample's error

# When to renew the Hessian.
_FAR = 0.01  # with a decrement above this share of the loss, the curvature still changes from step to step
_SLOW = 0.15  # a good Hessian shrinks the decrement to less than this share in one step
_DAMPED_STEPS = 4  # so many first steps are slow with any Hessian, if they start far away

# The same for an exact Hessian, which costs several gradients. Tuned for the least work on heavy-tailed columns.
_LEAST_AGE_IF_EXACT = 2  # steps, in which the updates may still mend it
_SLOW_IF_EXACT = 0.6

_MOST_OF_THE_WAY = 0.03  # of the first decrement: what a fit with leeway may leave undone
_MOST_RESCALING = 5.0  # of an old Hessian. A step that suggests more has met an outlier, and says little of other ways


class Smooth(Protocol):
    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]: ...


class Curvature(NamedTuple):
    solve: Solve
    is_reusable: bool  # at later points. An iterative solver is not


# From the parameters, the loss there and a factor on the sampling threshold. The latest gradient was taken there.
Renew = Callable[[Array, float, float], Curvature]


def minimise(objective: Smooth, start: Array, precision: float, renew: Renew, earlier: Solve | None) -> Array:
    """Step until the Newton decrement, twice the fall that a step predicts, is below `precision` of the loss.

    `earlier` is a factorised Hessian to begin with.
    """
    state = _Descent(objective, start)
    inverse = None if earlier is None else _InverseHessian(Curvature(earlier, is_reusable=True))
    for _ in range(_MAX_STEPS):
        if inverse is None:
            inverse = _InverseHessian(renew(state.parameters, state.value, state.sampling))
        state.choose_direction(inverse)
        if state.has_converged(precision):
            return state.parameters + state.direction
        trial = state.line_search()
        if trial is None:
            break
        if state.sample_is_too_small(trial, inverse.age):
            state.sampling *= _RESAMPLING
        if not inverse.is_reusable or state.hessian_is_stale(trial, inverse.age):
            inverse = None
        else:
            inverse.update(trial.length, state.direction, trial.gradient - state.gradient)
        state.move_to(trial)
    warn(_NOT_CONVERGED)
    return state.parameters


def approach(
    objective: Smooth,
    start: Array,
    precision: float,
    factorise: Callable[[Array], Solve],
    earlier: Solve | None,
    leeway: float,
) -> Array:
    """As `minimise`, with the Hessians of all rows that `factorise` gives for the parameters.

    No step depends on the order or the layout of the rows. So neither does the result, however loose `precision` is.
    A fit that starts far from its optimum may be up to `leeway` times less precise.
    """
    state = _Descent(objective, start, leeway)
    inverse = None if earlier is None else _InverseHessian(Curvature(earlier, is_reusable=True))
    for _ in range(_MAX_STEPS):
        if inverse is not None:
            state.choose_direction(inverse)
        if inverse is None or (state.exact_hessian_is_stale(inverse.age) and not state.has_converged(precision)):
            inverse = _InverseHessian(Curvature(factorise(state.parameters), is_reusable=True))
            state.choose_direction(inverse)
        if state.has_converged(precision):
            return state.parameters + state.direction
        trial = state.line_search()
        if trial is None:
            break
        inverse.update(trial.length, state.direction, trial.gradient - state.gradient)
        if trial.length < 1:  # the Hessian misled the step
            inverse = None
        state.move_to(trial)
    warn(_NOT_CONVERGED)
    return state.parameters


class _Secant(NamedTuple):
    step: Array
    gradient_change: Array
    curvature: float  # their dot product


class _InverseHessian:
    """A solve with the Hessian at an earlier point, and the L-BFGS updates since then."""

    def __init__(self, curvature: Curvature) -> None:
        self.age = 0  # in steps
        self.is_reusable = curvature.is_reusable
        self._solve = curvature.solve
        self._secants: list[_Secant] = []
        self._log_stretches = 0.0  # summed over the secants: how much flatter the loss was than the Hessian says

    def update(self, length: float, direction: Array, gradient_change: Array) -> None:
        self.age += 1
        curvature = length * float(direction @ gradient_change)
        if curvature > 0:  # or the update would not stay positive definite
            self._secants.append(_Secant(length * direction, gradient_change, curvature))
            self._log_stretches += math.log(
                curvature / max(float(gradient_change @ self._solve(gradient_change)), _TINY)
            )

    def _stretch(self) -> float:
        """Curvature changes in all directions alike as the margins grow or shrink (Oren and Luenberger)."""
        mean = self._log_stretches / max(len(self._secants), 1)
        most = math.log(_MOST_RESCALING)
        return math.exp(min(max(mean, -most), most))

    def times(self, vector: Array) -> Array:
        """The two-loop recursion."""
        amounts = []
        for secant in reversed(self._secants):
            amounts.append(secant.step @ vector / secant.curvature)
            vector = vector - amounts[-1] * secant.gradient_change
        result = self._stretch() * self._solve(vector)
        for secant, amount in zip(self._secants, reversed(amounts), strict=True):
            result = result + (amount - secant.gradient_change @ result / secant.curvature) * secant.step
        return result


class _Trial(NamedTuple):
    """The point that a line search accepted."""

    length: float  # 1 for the full Newton step
    parameters: Array
    value: float
    gradient: Array


class _Descent:
    """Where one fit stands, and the steps that move it on."""

    def __init__(self, objective: Smooth, parameters: Array, leeway: float = 1.0) -> None:
        self.parameters = parameters
        self.value, self.gradient = objective.value_and_gradient(parameters)
        if not np.abs(self.gradient).max() < _LARGEST_GRADIENT:
            raise not_finite()
        self.direction = np.zeros(len(parameters))
        self.sampling = 1.0  # a factor on the sampling threshold; a lower one takes more rows
        self._objective = objective
        self._leeway = leeway
        self._first_decrement = 0.0  # known after one step
        self._decrement = np.inf
        self._previous_decrement = np.inf
        self._n_steps = 0

    def choose_direction(self, inverse: _InverseHessian) -> None:
        self.direction = -inverse.times(self.gradient)
        self._decrement = -float(self.gradient @ self.direction)

    def has_converged(self, precision: float) -> bool:
        limit = precision * self.value
        relaxed = min(_MOST_OF_THE_WAY * self._first_decrement, self._leeway * limit)
        return self._decrement <= max(limit, relaxed) + _NEGLIGIBLE_DECREMENT

    def line_search(self) -> _Trial | None:
        """Backtrack until Armijo's condition holds. None if no length lowers the loss."""
        length = 1.0
        while length > _SHORTEST_STEP:
            parameters = self.parameters + length * self.direction
            value, gradient = self._objective.value_and_gradient(parameters)
            has_fallen = value <= self.value * (1 + _LOSS_ROUNDING) - _ARMIJO * length * self._decrement
            if has_fallen or self._slope_shows_fall(value, gradient):
                return _Trial(length, parameters, value, gradient)
            length *= _BACKTRACK
        return None

    def _slope_shows_fall(self, value: float, gradient: Array) -> bool:
        """Armijo's condition for a parabola, where the fall is so small that rounding could hide it."""
        is_hidden = max(self._decrement, value - self.value) <= _CANCELLED_ROUNDING * self.value
        return is_hidden and float(gradient @ self.direction) <= (1 - 2 * _ARMIJO) * self._decrement

    def sample_is_too_small(self, trial: _Trial, hessian_age: int) -> bool:
        """A step that overshoots, or is slow with a fresh Hessian, is put down to the sample."""
        should_be_quick = self._n_steps > _DAMPED_STEPS or not self._is_far()
        return trial.length < 1 or (self._is_slow() and hessian_age <= 1 and should_be_quick)

    def hessian_is_stale(self, trial: _Trial, hessian_age: int) -> bool:
        return self._is_far() or trial.length < 1 or (self._is_slow() and hessian_age > 0)

    def exact_hessian_is_stale(self, hessian_age: int) -> bool:
        return hessian_age >= _LEAST_AGE_IF_EXACT and self._decrement > _SLOW_IF_EXACT * self._previous_decrement

    def move_to(self, trial: _Trial) -> None:
        self.parameters = trial.parameters
        self.value = trial.value
        self.gradient = trial.gradient
        if not self._n_steps:
            self._first_decrement = self._decrement
        self._previous_decrement = self._decrement
        self._n_steps += 1

    def _is_far(self) -> bool:
        return self._decrement > _FAR * self.value

    def _is_slow(self) -> bool:
        return self._decrement > _SLOW * self._previous_decrement
