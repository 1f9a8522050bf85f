"""L2 logistic regression by damped Newton steps: summed log-loss plus `|w|^2 / 2C`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.conjugate import ConjugateGradients
from fairkernel.linear.design import not_finite
from fairkernel.linear.linalg import Solve, cholesky_solver
from fairkernel.linear.logloss import Loss
from fairkernel.linear.penalised import Hessian, Intercept, Objective
from fairkernel.support.errors import warn

ALWAYS_FACTORISE = 1024  # up to this many columns a factorisation is too cheap to be worth avoiding
_MAX_STEPS = 300  # separable data, the slowest kind, takes some tens
_LARGEST_GRADIENT = 1e150  # its square is still finite
_NEGLIGIBLE_DECREMENT = 1e-22  # ends a fit whose loss itself goes to 0
_FORCING_TERM = 0.05  # the residual that conjugate gradients may leave in a step; the next step corrects it

# The backtracking line search.
_ARMIJO = 1e-4  # the share of the predicted fall that a step must achieve; the textbook value
_BACKTRACK = 0.3  # a Newton step that fails is usually far too long, so cut it by more than half
_SHORTEST_STEP = 1e-30  # nearly flat directions can ask for steps that are this much too long
_LOSS_ROUNDING = 1e-13  # the relative error of the loss kernel

# The subsampled Hessian.
_ROWS_PER_COLUMN = 50  # leaves a relative error near 1 / sqrt(50), which BFGS updates soon remove
_LOSS_PER_CURVATURE = 3  # the summed loss is about this many times the summed curvature
_SHARE_OF_PENALTY = 0.5  # a rare column that the sample misses must not outweigh its penalty
_RESAMPLING = 0.25  # on the threshold: four times the rows halve the sample's error

# When to renew the Hessian.
_FAR = 0.01  # with a decrement above this share of the loss, the curvature still changes from step to step
_SLOW = 0.15  # a good Hessian shrinks the decrement to less than this share in one step
_DAMPED_STEPS = 4  # so many first steps are slow with any Hessian, if they start far away


@dataclass(frozen=True)
class LogisticSettings:
    C: float = 1.0
    fit_intercept: bool = True


class Newton:
    """Solves a series of weighted fits on the same columns, carrying the factorised Hessian between them.

    Parameters are the weights and then the intercept of `X - shift`. Without an intercept the last one stays 0.
    """

    def __init__(self, settings: LogisticSettings, shift: Array, sparse: bool) -> None:
        self.settings = settings
        self.shift = shift
        self.sparse = sparse
        self.size = len(shift) + 1
        self._intercept = Intercept(settings.fit_intercept, shift)
        self._penalty = np.append(np.full(len(shift), 1 / settings.C), 0.0 if settings.fit_intercept else 1.0)
        self._factorised: Solve | None = None  # stays None for wide data, where each step has its own Hessian
        self._iterative: ConjugateGradients | None = None

    def coef(self, parameters: Array) -> Array:
        """The coefficients that the kernels apply to `X - shift`."""
        return self._intercept.coef(parameters)

    def pull_back(self, gradient: Array) -> Array:
        """A derivative by `coef`, along the first axis, as one by the parameters."""
        return self._intercept.pull_back(gradient)

    def original(self, parameters: Array) -> Array:
        """The weights and intercept for X itself."""
        weights = parameters[:-1]
        return np.append(weights, parameters[-1] - self.shift @ weights if self.settings.fit_intercept else 0.0)

    def objective(self, loss: Loss) -> Objective:
        """The loss with this solver's penalty and intercept."""
        return Objective(loss, self._intercept, self._penalty)

    def inverse_hessian(self, loss: Loss, parameters: Array, threshold: float = 0.0, accuracy: float = 1e-10) -> Solve:
        """A solver for the Hessian at these parameters. The next fit starts with its factorisation too."""
        hessian = Hessian(self.objective(loss), parameters, threshold)
        if len(self.shift) <= ALWAYS_FACTORISE:
            matrix = hessian.matrix()
            self._factorised = cholesky_solver(matrix, matrix.diagonal() + self._penalty)
            return self._factorised
        if self._iterative is None:
            self._iterative = ConjugateGradients(loss.column_counts(), loss.in_memory)
        return self._iterative.solver(hessian, accuracy)

    def fit(self, loss: Loss, start: Array | None, precision: float) -> Array:
        """Minimise until the Newton decrement, twice the fall that a step predicts, is below `precision` of the loss.

        The Hessian is sampled and kept while it serves; BFGS updates make up for both.
        """
        objective = self.objective(loss)
        state = _Descent(objective, np.zeros(self.size) if start is None else start)
        inverse = None if self._factorised is None else _InverseHessian(self._factorised)
        for _ in range(_MAX_STEPS):
            if inverse is None:
                threshold = self._sampling_threshold(state)
                inverse = _InverseHessian(self.inverse_hessian(loss, state.parameters, threshold, _FORCING_TERM))
            state.choose_direction(inverse)
            if state.has_converged(precision):
                return state.parameters + state.direction
            trial = state.line_search()
            if trial is None:
                break
            if state.sample_is_too_small(trial, inverse.age):
                state.sampling *= _RESAMPLING
            if self._factorised is None or state.hessian_is_stale(trial, inverse.age):
                inverse = None
            else:
                inverse.update(trial.length, state.direction, trial.gradient - state.gradient)
            state.move_to(trial)
        warn("The logistic solver did not converge. Lower C, or rescale X.")
        return state.parameters

    def _sampling_threshold(self, state: "_Descent") -> float:
        """The curvature below which rows are only sampled for the Hessian."""
        threshold = state.sampling * state.value / (_LOSS_PER_CURVATURE * _ROWS_PER_COLUMN * self.size)
        if self.sparse:
            return min(threshold, state.sampling * _SHARE_OF_PENALTY / self.settings.C)
        return threshold


class _Secant(NamedTuple):
    step: Array
    gradient_change: Array
    curvature: float  # their dot product


class _InverseHessian:
    """A solve with the Hessian at an earlier point, and the L-BFGS updates since then."""

    def __init__(self, solve: Solve) -> None:
        self.age = 0  # in steps
        self._solve = solve
        self._secants: list[_Secant] = []

    def update(self, length: float, direction: Array, gradient_change: Array) -> None:
        self.age += 1
        curvature = length * float(direction @ gradient_change)
        if curvature > 0:  # or the update would not stay positive definite
            self._secants.append(_Secant(length * direction, gradient_change, curvature))

    def times(self, vector: Array) -> Array:
        """The two-loop recursion."""
        amounts = []
        for secant in reversed(self._secants):
            amounts.append(secant.step @ vector / secant.curvature)
            vector = vector - amounts[-1] * secant.gradient_change
        result = self._solve(vector)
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

    def __init__(self, objective: Objective, parameters: Array) -> None:
        self.parameters = parameters
        self.value, self.gradient = objective.value_and_gradient(parameters)
        if not np.abs(self.gradient).max() < _LARGEST_GRADIENT:
            raise not_finite()
        self.direction = np.zeros(len(parameters))
        self.sampling = 1.0  # a factor on the sampling threshold; a lower one takes more rows
        self._objective = objective
        self._decrement = np.inf
        self._previous_decrement = np.inf
        self._n_steps = 0

    def choose_direction(self, inverse: _InverseHessian) -> None:
        self.direction = -inverse.times(self.gradient)
        self._previous_decrement = self._decrement
        self._decrement = -float(self.gradient @ self.direction)

    def has_converged(self, precision: float) -> bool:
        return self._decrement <= precision * self.value + _NEGLIGIBLE_DECREMENT

    def line_search(self) -> _Trial | None:
        """Backtrack until Armijo's condition holds. None if no length lowers the loss."""
        length = 1.0
        while length > _SHORTEST_STEP:
            parameters = self.parameters + length * self.direction
            value, gradient = self._objective.value_and_gradient(parameters)
            if value <= self.value * (1 + _LOSS_ROUNDING) - _ARMIJO * length * self._decrement:
                return _Trial(length, parameters, value, gradient)
            length *= _BACKTRACK
        return None

    def sample_is_too_small(self, trial: _Trial, hessian_age: int) -> bool:
        """A step that overshoots, or is slow with a fresh Hessian, is put down to the sample."""
        should_be_quick = self._n_steps > _DAMPED_STEPS or not self._is_far()
        return trial.length < 1 or (self._is_slow() and hessian_age <= 1 and should_be_quick)

    def hessian_is_stale(self, trial: _Trial, hessian_age: int) -> bool:
        return self._is_far() or trial.length < 1 or (self._is_slow() and hessian_age > 0)

    def move_to(self, trial: _Trial) -> None:
        self.parameters = trial.parameters
        self.value = trial.value
        self.gradient = trial.gradient
        self._n_steps += 1

    def _is_far(self) -> bool:
        return self._decrement > _FAR * self.value

    def _is_slow(self) -> bool:
        return self._decrement > _SLOW * self._previous_decrement
