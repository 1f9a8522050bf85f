"""Sequential quadratic programming for a linear model whose decisions must meet limits.

Each step linearises smoothed rates, but starts them from the hard ones, so the real limits are what converges.
Slopes always come from the training rows. Held-out rows give only their rates, or the steps would learn them by heart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.penalised import Objective
from fairkernel.training.bases import Bases, bases_at
from fairkernel.training.linearised import LinearisedLimits
from fairkernel.training.sharded import Margins, ShardedDesign, moved
from fairkernel.training.sharded_loss import ShardedLoss

# The objective: the log-loss plus a multiple of the error.
_ERROR_WEIGHT = 8.0  # more follows the noise of the rows near the boundary; less loses where the limits bind hard
_ROWS_TO_HALVE = 50  # per column. With fewer, the error term would learn single rows by heart, so it fades
_ERROR_CURVATURE = 0.75  # per unit of density at the boundary: 0.5 if the model is calibrated, and more for safety

# The band of rows that count as near the boundary, in log-odds.
_FIRST_WIDTH = 1.2  # wide, since the first steps are long
_LAST_WIDTH = 0.45  # narrower bands give noisier slopes
_NARROWING = 0.8  # per step. Any quicker, and the band is narrow before the long steps are over
_WIDEST_SHARE = 0.5  # of the rows: the most that the first band holds, if a weak model has only small margins
_FEWEST_NEAR = 12  # rows of each cell, or its band is widened
_AMPLE = 3  # times those rows: half the width will then still hold enough
_MOST_WIDENINGS = 8  # doublings in one step

# The length of a step, as the typical change in the margins near the boundary over the band's width.
_RADIUS = 0.5  # beyond it, other rows are in the band
_LEAST_RADIUS = 0.05  # a repair must still move some rows
_PROGRESS = 0.8  # a step that leaves less than this share of the shortfall earns a larger radius
_RECOVERY = 1.4  # on the radius and the pull after a good step: less than a bad one takes
_OVERREACH = 1.2  # in radii. A longer step is solved again with softer limits, since cutting it would keep its noise
_MOST_SOLVES = 4  # of one step; the softness carries over to the next
_SETTLED = 0.08  # such a step moves too few rows to matter
_FIRST_SOFTNESS = 1e-2  # limits that tighten by degrees lead to a better optimum than a rush to meet them
_DESCENT_SOFTNESS = 1e-4  # the least while the objective pulls. Harder limits follow the noise of the slopes
_REPAIR_SOFTNESS = 1e-5  # without that pull, prices are small, and this leaves next to no excess
_SOFTNESS_FACTOR = 4.0  # up when a step is too long, and down before each new one
_DAMPING = 0.5  # on the objective's pull when two steps oppose each other, and on a step that the loss refuses
_MOST_BACKTRACKS = 8  # the step is then next to nothing
_MOST_DESCENTS = 20  # twice what most runs take

# The Hessian.
_ROWS_PER_COLUMN = 30  # in its sample, for a relative error near 1 / sqrt(30), which only slows the steps a little
_STALE_DISTANCE = 1.0  # summed lengths of the steps after which it is renewed
_RESAMPLING = 0.25  # on the threshold, after a step that the loss refused: four times the rows halve the error

# Repair, which only looks at the limits.
_MOST_REPAIRS = 150  # most runs take under 5; many small groups can take 100
_PATIENCE = 40  # repairs in a row that come no nearer to the limits
_FAR = 0.06  # a shortfall of more than two rows in a group of forty
_PATIENCE_IF_FAR = 12  # enough to try a restored radius once
_NEARER = 0.99  # of the least shortfall so far. Gains smaller than this would never reach the limits
_KICK = 8  # after so many such repairs the radius is restored, to leave a local minimum
_DEPTHS = (1.0, 2.0, 0.5, 4.0)  # in turn, the rows by which a repair aims inside the limits. Variety breaks cycles
_REPAIR_WIDTH = 0.2  # short steps are foreseen best by the nearest rows
_LINE_POINTS = 32  # at which the hard rates are measured along a step
_LINE_REACH = 2.0  # in steps, so that the predicted point lies in the middle
_SHORTEST_REPAIR = 8  # points: a repair that fails moves at least this far, or it would stay in a local minimum
_ROUNDING = 1e-12  # of an excess


@dataclass(frozen=True)
class LinearProblem:
    objective: Objective
    loss: ShardedLoss
    train: ShardedDesign
    measured: ShardedDesign

    @property
    def holds_out(self) -> bool:
        return self.measured is not self.train


class Iterate(NamedTuple):
    parameters: Array
    means: Array
    shortfall: float  # 0 if the limits are met
    error: float

    def rank(self) -> tuple[float, float]:
        """Lower is better: nearer to the limits, and then less error."""
        return self.shortfall, self.error


Observer = Callable[[Iterate, Array], bool]  # gets each iterate and its multipliers, and returns true to stop


class Search:
    """One run from one start. `best` is the iterate of least error among those nearest to the limits."""

    _latest: Iterate
    _margins: Margins  # of the measured rows
    _train_margins: Margins

    def __init__(self, problem: LinearProblem, limits: LinearisedLimits, start: Array, observe: Observer) -> None:
        self._problem = problem
        self._limits = limits
        self._observe = observe
        self._intercept = problem.objective.intercept
        self._total_weight = problem.loss.total_weight
        self._error_weight = _error_weight(problem.train)
        self.parameters = start
        self._value, self._gradient = problem.objective.value_and_gradient(start)
        self._find_margins()
        self._width = _FIRST_WIDTH
        self._unit = self._margin_unit()
        self._widenings = np.ones(len(problem.train.totals))
        self._fewest_near = np.minimum(_FEWEST_NEAR, problem.train.table.counts.ravel() / 2)
        self._bases: Bases | None = None
        self._sampling = 1.0
        self._distance = 0.0  # since the Hessian was made
        self._last_step = np.zeros(len(start))
        self._pull = 1.0  # the share of the objective's own step that is taken
        self._softness = _FIRST_SOFTNESS
        self._radius = _RADIUS
        self.is_stopped = False
        self.best = Iterate(start, np.empty(0), np.inf, np.inf)
        self._measure()

    def run(self) -> Iterate:
        for _ in range(_MOST_DESCENTS):
            if self.is_stopped or self._descend() < _SETTLED:
                break
        self._repair_until_met()
        return self.best

    def _repair_until_met(self) -> None:
        nearest = np.inf
        n_idle = 0
        for depth in islice(cycle(_DEPTHS), _MOST_REPAIRS):
            patience = _PATIENCE if self.best.shortfall < _FAR else _PATIENCE_IF_FAR
            if self.is_stopped or self._latest.shortfall == 0 or n_idle >= patience:
                break
            self._repair(depth)
            n_idle = 0 if self._latest.shortfall < _NEARER * nearest else n_idle + 1
            nearest = min(nearest, self._latest.shortfall)
            if n_idle % _KICK == _KICK - 1:
                self._radius = _RADIUS

    # The two kinds of step

    def _descend(self) -> float:
        """Step on the objective under the limits, and return the length of the step."""
        if self._bases is None or self._distance > _STALE_DISTANCE:
            self._renew_hessian()
        step, length = self._direction(self._pull, depth=1.0)
        self._move_while_loss_agrees(step, length)
        self._find_margins()
        self._distance += length
        self._width = max(self._width * _NARROWING, _LAST_WIDTH)
        self._unit = self._margin_unit()
        before = self._latest.shortfall
        self._measure()
        if length == self._radius or self._latest.shortfall < before:
            self._adapt_radius(before)
        return length

    def _repair(self, depth: float) -> None:
        """Take the shortest step into the limits, and stop on it where the hard rates are best."""
        step, _ = self._direction(0.0, depth)
        step = step * _LINE_REACH
        measured = self._problem.measured
        changes = measured.margins(self._intercept.coef(step))
        means = self._latest.means + measured.mean_changes(self._margins, changes, _LINE_POINTS)
        shortfalls = self._limits.shortfalls(means)
        meets = shortfalls <= _ROUNDING
        if meets.any():
            point = np.where(meets, self._limits.constraints.errors(means), np.inf).argmin()
        else:
            point = _SHORTEST_REPAIR + shortfalls[_SHORTEST_REPAIR:].argmin()
        share = (point + 1) / _LINE_POINTS
        self._last_step = share * step
        self.parameters = self.parameters + self._last_step
        self._margins = moved(self._margins, changes, share)
        self._train_margins = self._margins
        if self._problem.holds_out:
            self._train_margins = self._problem.train.margins(self._intercept.coef(self.parameters))
        self._width = max(self._width * _NARROWING, _REPAIR_WIDTH)
        before = self._latest.shortfall
        self._measure()
        self._adapt_radius(before)

    def _adapt_radius(self, shortfall_before: float) -> None:
        if self._latest.shortfall <= _PROGRESS * shortfall_before:
            self._radius = min(self._radius * _RECOVERY, _RADIUS)
        elif self._latest.shortfall >= shortfall_before:
            self._radius = max(self._radius * _DAMPING, _LEAST_RADIUS)

    def _direction(self, pull: float, depth: float) -> tuple[Array, float]:
        """The step of the quadratic program, and its length."""
        assert self._bases is not None
        train = self._problem.train
        slopes = self._band.slopes
        error_gradient = self._error_gradient() if pull else np.zeros(len(self._gradient))
        cell_prices = train.per_weight(self._limits.constraints.multiplier_prices(self._limits.multipliers))
        lagrangian = pull * (self._gradient + error_gradient) + self._total_weight * (cell_prices @ slopes)
        directions, position = self._bases.basis(self.parameters, slopes, cell_prices, lagrangian, self._last_step)

        # In these units the Hessian of the mean loss is the identity.
        directions = directions * np.sqrt(self._total_weight)
        if not self._intercept.fitted:
            directions[-1] = 0.0
        mean_slopes = _across(train.per_weight((slopes @ directions).T).T, position)
        gradient = (self._gradient @ directions + _across(error_gradient @ directions, position)) / self._total_weight

        self._softness = max(self._softness / _SOFTNESS_FACTOR, _DESCENT_SOFTNESS if pull else _REPAIR_SOFTNESS)
        program = self._limits.linearised(self._latest.means, mean_slopes, depth)
        for _ in range(_MOST_SOLVES):
            coordinates = self._limits.step(program, pull * gradient, self._softness)
            length = float(np.sqrt(coordinates @ coordinates / self._mean_curvature)) / self._band_width
            if length <= _OVERREACH * self._radius:
                break
            self._softness *= _SOFTNESS_FACTOR
            pull *= _DAMPING
        return directions @ coordinates * (self._radius / max(length, self._radius)), min(length, self._radius)

    def _move_while_loss_agrees(self, step: Array, length: float) -> None:
        """Shorten a step on which the loss curves far more than the Hessian said, as outliers can make it."""
        allowed = (length * self._band_width) ** 2 * self._mean_curvature * self._total_weight
        for attempt in range(_MOST_BACKTRACKS):
            parameters = self.parameters + step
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
        else:
            self._pull = min(self._pull * _RECOVERY, 1.0)
        self._last_step = parameters - self.parameters
        self.parameters = parameters
        self._value = value
        self._gradient = gradient

    # What a step needs to know

    @property
    def _band_width(self) -> float:
        return self._width * self._unit

    def _margin_unit(self) -> float:
        """1, or less for a model whose margins are all small."""
        sizes = np.abs(self._problem.loss.sampled_margins)
        rank = int(_WIDEST_SHARE * len(sizes))
        return min(float(np.partition(sizes, rank)[rank]) / _FIRST_WIDTH, 1.0) or 1.0

    def _find_margins(self) -> None:
        problem = self._problem
        coef = self._intercept.coef(self.parameters)
        self._train_margins = problem.loss.margins(coef)
        self._margins = self._train_margins
        if problem.holds_out:
            self._margins = problem.measured.margins(coef)

    def _renew_hessian(self) -> None:
        coef = self._intercept.coef(self.parameters)
        loss = self._problem.loss.with_band(coef, self._band_width, self._error_weight * _ERROR_CURVATURE)
        total = max(loss.total_curvature(), _ROUNDING * self._total_weight)
        threshold = self._sampling * total / (_ROWS_PER_COLUMN * len(self.parameters))
        is_cheap = loss.sparse  # and a sample would miss its rare columns
        self._bases = bases_at(self._problem.objective, loss, self.parameters, 0.0 if is_cheap else threshold)
        self._mean_curvature = total / self._total_weight
        self._distance = 0.0

    def _error_gradient(self) -> Array:
        """Of the smoothed error of the training rows, in the units of the summed loss."""
        train = self._problem.train
        scale = self._error_weight * self._total_weight / train.totals.sum()
        return np.asarray(scale * self._limits.constraints.unit_costs.ravel() @ self._band.slopes)

    def _measure(self) -> None:
        """Find the hard rates and their slopes at the present margins, and record the iterate."""
        problem = self._problem
        for _ in range(_MOST_WIDENINGS):
            self._band = problem.train.band(self._train_margins, self._band_width * self._widenings)
            is_thin = self._band.counts < self._fewest_near
            self._widenings[is_thin] *= 2
            if self._band.counts[is_thin].all():
                break
        is_ample = self._band.counts > _AMPLE * self._fewest_near
        self._widenings[is_ample] = np.maximum(self._widenings[is_ample] / 2, 1.0)

        measured = problem.measured
        means = measured.means(self._margins) if problem.holds_out else measured.per_weight(self._band.selected)
        shortfall = float(self._limits.shortfalls(means))
        error = float(self._limits.constraints.errors(means))
        self._latest = Iterate(self.parameters, means, shortfall if shortfall > _ROUNDING else 0.0, error)
        if self._latest.rank() < self.best.rank():
            self.best = self._latest
        self.is_stopped = self._observe(self._latest, self._limits.multipliers)


def _error_weight(design: ShardedDesign) -> float:
    return float(_ERROR_WEIGHT / (1 + (_ROWS_TO_HALVE * design.n_columns / design.table.n_rows) ** 2))


def _across(slopes: Array, position: Array) -> Array:
    """Slopes (..., k) without their part along `position`. Scaling a model moves smoothed rates, but no hard one."""
    size = position @ position
    return np.asarray(slopes - np.multiply.outer(slopes @ position, position) / size) if size > 0 else slopes
