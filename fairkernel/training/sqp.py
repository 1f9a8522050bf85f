"""Sequential quadratic programming for a linear model whose decisions must meet limits.

Each step linearises smoothed rates, but starts them from the hard ones, so the real limits are what converges.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.boundary import BoundaryLoss, CellDesign
from fairkernel.linear.penalised import Objective
from fairkernel.training.bases import Bases, bases_at
from fairkernel.training.linearised import LinearisedLimits

# The objective: the log-loss plus a multiple of the error.
_ERROR_WEIGHT = 4.0  # more follows the noise of the rows near the boundary; less loses where the limits bind hard
_ERROR_CURVATURE = 0.75  # per unit of density at the boundary: 0.5 if the model is calibrated, and more for safety

# The band of rows that count as near the boundary, in log-odds.
_FIRST_WIDTH = 1.5  # wide, since the first steps are long
_LAST_WIDTH = 0.6  # narrower bands give noisier slopes
_NARROWING = 0.8  # per step
_WIDEST_SHARE = 0.7  # of the rows: the most that the first band holds, if a weak model has only small margins
_FEWEST_NEAR = 12  # rows of each cell, or its band is widened
_MOST_WIDENINGS = 8  # doublings in one step
_WIDTH_SAMPLE = 512  # rows that show the size of the margins

# The length of a step, as the typical change in the margins near the boundary over the band's width.
_RADIUS = 0.5  # beyond it, other rows are in the band
_SETTLED = 0.04  # such a step moves too few rows to matter
_LEAST_SOFTNESS = 1e-5  # leaves an excess far under any tolerance
_SOFTNESS_FACTOR = 4.0  # up after a step that was too long, and down after any other
_DAMPING = 0.5  # on the objective's pull when two steps oppose each other, and on a step that the loss refuses
_MOST_BACKTRACKS = 8  # the step is then next to nothing
_MOST_DESCENTS = 20

# The Hessian.
_ROWS_PER_COLUMN = 30  # in its sample
_STALE_DISTANCE = 1.0  # summed lengths of the steps after which it is renewed
_RESAMPLING = 0.25  # on the threshold, after a step that the loss refused: four times the rows halve the error

# Repair, which only looks at the limits.
_MOST_REPAIRS = 60
_DEPTH_GROWTH = 1.3  # per failed repair, on the number of rows by which it aims inside the limits
_LINE_POINTS = 32  # at which the hard rates are measured along a step
_LINE_REACH = 2.0  # in steps
_SHORTEST_REPAIR = 8  # points: a repair that fails moves at least this far, or it would stay in a local minimum
_ROUNDING = 1e-12  # of an excess


@dataclass(frozen=True)
class LinearProblem:
    objective: Objective
    loss: BoundaryLoss
    train: CellDesign
    measured: CellDesign


class Iterate(NamedTuple):
    parameters: Array
    means: Array
    shortfall: float  # 0 if the limits are met
    error: float


Observer = Callable[[Iterate, Array], bool]  # gets each iterate and its multipliers, and returns true to stop


class Search:
    """One run from one start. `best` is the iterate of least error among those nearest to the limits."""

    def __init__(self, problem: LinearProblem, limits: LinearisedLimits, start: Array, observe: Observer) -> None:
        self._problem = problem
        self._limits = limits
        self._observe = observe
        self._intercept = problem.objective.intercept
        self._total_weight = float(np.abs(problem.loss.signed_weights).sum())
        self._parameters = start
        self._value, self._gradient = problem.objective.value_and_gradient(start)
        self._margins = self._measured_margins()
        self._width = _FIRST_WIDTH
        self._unit = self._margin_unit()
        self._widenings = np.ones(len(problem.measured.totals))
        self._fewest_near = np.minimum(_FEWEST_NEAR, problem.measured.cells.counts.ravel() / 2)
        self._bases: Bases | None = None
        self._sampling = 1.0
        self._distance = 0.0  # since the Hessian was made
        self._last_step = np.zeros(len(start))
        self._pull = 1.0  # the share of the objective's own step that is taken
        self._softness = _LEAST_SOFTNESS
        self._is_stopped = False
        self.best = Iterate(start, np.empty(0), np.inf, np.inf)
        self._measure()

    def run(self) -> Iterate:
        for _ in range(_MOST_DESCENTS):
            if self._is_stopped or self._descend() < _SETTLED:
                break
        depth = 1.0
        for _ in range(_MOST_REPAIRS):
            if self._is_stopped or self._latest.shortfall == 0:
                break
            self._repair(depth)
            depth *= _DEPTH_GROWTH
        return self.best

    # The two kinds of step

    def _descend(self) -> float:
        """Step on the objective under the limits, and return the length that the step asked for."""
        if self._bases is None or self._distance > _STALE_DISTANCE:
            self._renew_hessian()
        step, length = self._direction(self._pull, depth=1.0)
        self._move_while_loss_agrees(step * _shortening(length), min(length, _RADIUS))
        self._margins = self._measured_margins()
        self._distance += min(length, _RADIUS)
        self._width = max(self._width * _NARROWING, _LAST_WIDTH)
        self._unit = self._margin_unit()
        self._measure()
        return length

    def _repair(self, depth: float) -> None:
        """Take the shortest step into the limits, and stop on it where the hard rates are best."""
        step, length = self._direction(0.0, depth)
        step = step * _shortening(length) * _LINE_REACH
        measured = self._problem.measured
        changes = measured.design.margins(self._intercept.coef(step))
        means = self._latest.means + measured.mean_changes(self._margins, changes, _LINE_POINTS)
        shortfalls = self._limits.shortfalls(means)
        meets = shortfalls <= _ROUNDING
        if meets.any():
            point = np.where(meets, self._limits.constraints.errors(means), np.inf).argmin()
        else:
            point = _SHORTEST_REPAIR + shortfalls[_SHORTEST_REPAIR:].argmin()
        share = (point + 1) / _LINE_POINTS
        self._last_step = share * step
        self._parameters = self._parameters + self._last_step
        self._margins = self._margins + share * changes
        self._measure()

    def _direction(self, pull: float, depth: float) -> tuple[Array, float]:
        """The step of the quadratic program, and its length."""
        assert self._bases is not None
        measured = self._problem.measured
        slopes = self._band.slopes
        error_gradient = self._error_gradient() if pull else np.zeros(len(self._gradient))
        cell_prices = measured.per_weight(self._limits.constraints.multiplier_prices(self._limits.multipliers))
        lagrangian = pull * (self._gradient + error_gradient) + self._total_weight * (cell_prices @ slopes)
        directions, position = self._bases.basis(self._parameters, slopes, cell_prices, lagrangian, self._last_step)

        # In these units the Hessian of the mean loss is the identity.
        directions = directions * np.sqrt(self._total_weight)
        if not self._intercept.fitted:
            directions[-1] = 0.0
        mean_slopes = _across(measured.per_weight((slopes @ directions).T).T, position)
        gradient = (self._gradient @ directions + _across(error_gradient @ directions, position)) / self._total_weight
        coordinates = self._limits.step(pull * gradient, self._latest.means, mean_slopes, self._softness, depth)

        length = float(np.sqrt(coordinates @ coordinates / self._mean_curvature)) / self._band_width
        factor = _SOFTNESS_FACTOR if length > _RADIUS else 1 / _SOFTNESS_FACTOR
        self._softness = max(self._softness * factor, _LEAST_SOFTNESS)
        return directions @ coordinates, length

    def _move_while_loss_agrees(self, step: Array, length: float) -> None:
        """Shorten a step on which the loss curves far more than the Hessian said, as outliers can make it."""
        allowed = (length * self._band_width) ** 2 * self._mean_curvature * self._total_weight
        for attempt in range(_MOST_BACKTRACKS):
            parameters = self._parameters + step
            value, gradient = self._problem.objective.value_and_gradient(parameters)
            if value - self._value - self._gradient @ step <= allowed + _ROUNDING * value:
                break
            if attempt == 0:
                self._sampling *= _RESAMPLING
                self._distance = np.inf
            step = step * _DAMPING
            allowed *= _DAMPING
        if (gradient - self._gradient) @ self._last_step < 0:
            self._pull *= _DAMPING
        self._last_step = parameters - self._parameters
        self._parameters = parameters
        self._value = value
        self._gradient = gradient

    # What a step needs to know

    @property
    def _band_width(self) -> float:
        return self._width * self._unit

    def _margin_unit(self) -> float:
        """1, or less for a model whose margins are all small."""
        sizes = np.abs(self._margins[:: len(self._margins) // _WIDTH_SAMPLE + 1])
        rank = int(_WIDEST_SHARE * len(sizes))
        return min(float(np.partition(sizes, rank)[rank]) / _FIRST_WIDTH, 1.0) or 1.0

    def _measured_margins(self) -> Array:
        problem = self._problem
        if problem.measured is problem.train:
            return problem.loss.margins
        return problem.measured.design.margins(self._intercept.coef(self._parameters))

    def _renew_hessian(self) -> None:
        loss = self._problem.loss
        loss.width = self._band_width
        loss.gain = _ERROR_WEIGHT * _ERROR_CURVATURE
        total = max(float(loss.curvatures().sum()), _ROUNDING * self._total_weight)
        threshold = self._sampling * total / (_ROWS_PER_COLUMN * len(self._parameters))
        is_cheap = loss.design.sparse  # and a sample would miss its rare columns
        self._bases = bases_at(self._problem.objective, loss, self._parameters, 0.0 if is_cheap else threshold)
        self._mean_curvature = total / self._total_weight
        self._distance = 0.0

    def _error_gradient(self) -> Array:
        """Of the smoothed error of the training rows, in the units of the summed loss."""
        train = self._problem.train
        band = self._band
        if self._problem.measured is not train:
            band = train.band(self._problem.loss.margins, np.full(len(train.totals), self._band_width))
        scale = _ERROR_WEIGHT * self._total_weight / train.totals.sum()
        return np.asarray(scale * self._limits.constraints.unit_costs.ravel() @ band.slopes)

    def _measure(self) -> None:
        """Find the hard rates and their slopes at the present margins, and record the iterate."""
        measured = self._problem.measured
        for _ in range(_MOST_WIDENINGS):
            self._band = measured.band(self._margins, self._band_width * self._widenings)
            is_thin = self._band.counts < self._fewest_near
            self._widenings[is_thin] *= 2
            if self._band.counts[is_thin].all():
                break
        is_ample = self._band.counts > 3 * self._fewest_near
        self._widenings[is_ample] = np.maximum(self._widenings[is_ample] / 2, 1.0)

        means = measured.per_weight(self._band.selected)
        shortfall = float(self._limits.shortfalls(means))
        error = float(self._limits.constraints.errors(means))
        self._latest = Iterate(self._parameters, means, shortfall if shortfall > _ROUNDING else 0.0, error)
        if (self._latest.shortfall, error) < (self.best.shortfall, self.best.error):
            self.best = self._latest
        self._is_stopped = self._observe(self._latest, self._limits.multipliers)


def _shortening(length: float) -> float:
    return _RADIUS / max(length, _RADIUS)


def _across(slopes: Array, position: Array) -> Array:
    """Slopes (..., k) without their part along `position`. Scaling a model moves smoothed rates, but no hard one."""
    size = position @ position
    return np.asarray(slopes - np.multiply.outer(slopes @ position, position) / size) if size > 0 else slopes
