"""Weights without tuning: linearise, ask for a limited fall in the gap, refit, measure, and keep what helps."""

from dataclasses import dataclass

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.shards import Shards
from fairkernel.influence.fit import Weighting
from fairkernel.influence.margins import Linearisation, Margins
from fairkernel.influence.outcome import Outcome, pair_budget, removal_costs
from fairkernel.influence.pairs import GAP_DECIMALS
from fairkernel.influence.removal import Columns, RemovalProblem
from fairkernel.influence.utility import NO_LIMIT, UtilityLimit
from fairkernel.influence.validation import Measured, Validation
from fairkernel.lp.highs import InfeasibleError

# The radius is the fall in the gap that one step asks for.
_FIRST_RADIUS = 0.04  # influence predicts a fall of this size well
_FIRST_SHARE = 0.25  # of a wide gap, so that it closes in a few steps
_SMALLEST_RADIUS = 1e-3  # a tenth of the usual tolerance
_GOOD_AGREEMENT = 0.7  # the share of the predicted fall that really happened
_POOR_AGREEMENT = 0.3
_GROW = 1.5
_SHRINK = 0.7  # gently, since the step was nearly right
_SHRINK_ON_FAILURE = 0.5
_SHARE_OF_ROOM = 0.95  # under the limit on the error, so that a step aimed at that limit is not just over it
_ROWS_FOR_STEADY_ERROR = 50_000  # on fewer measured rows, one step's rise in the error says little of the next's

_MOST_REMOVED = 0.05  # of the weight in one step; past this, influence predicts badly
_CURVATURE_MARGIN = 1.2  # on the last step's second-order rise in loss, so that the next is not just over the limit
_UTILITY_WEIGHT = 0.3  # how much a row's use to the validation loss counts in the cost of removing it
_LEAST_COST = 0.1  # of a row's weight: at no cost, the LP would remove rows that do nothing for the gap


@dataclass(frozen=True)
class TrustRegion:
    tolerance: float
    max_utility_loss: float | None
    max_iter: int

    def run(self, margins: Margins, validation: Validation, start: Measured, limit: UtilityLimit) -> Outcome:
        search = _Search(margins, validation, start, limit)
        for _ in range(self.max_iter):
            if search.gap <= self.tolerance or search.radius < _SMALLEST_RADIUS:
                break
            search.stop_short_of(self.tolerance / 2)
            search.try_step()
        if search.gap > self.tolerance:
            search.outcome.status = search.obstacle if search.radius < _SMALLEST_RADIUS else "max_iter"
        return search.outcome


class _Search:
    """Where the search stands, and the steps that move it on."""

    def __init__(self, margins: Margins, validation: Validation, start: Measured, limit: UtilityLimit) -> None:
        self.radius = max(_FIRST_RADIUS, _FIRST_SHARE * start.gap)
        self.obstacle = "stalled"  # the status if the radius runs out
        self._margins = margins
        self._validation = validation
        self._limit = limit
        self._loss_curvature = 0.0  # the loss's rise above its linear prediction, per squared radius
        self._moves: dict[float, Array] = {}  # by radius: how refused steps from here moved the parameters
        linear = self._linearise(start)
        self._linear: Linearisation | None = linear
        self.outcome = Outcome.first(margins.fit, start, linear, validation.total_cost)

    @property
    def gap(self) -> float:
        return self.outcome.measured.gap

    def stop_short_of(self, gap: float) -> None:
        self.radius = min(self.radius, max(self.gap - gap, _SMALLEST_RADIUS))

    def try_step(self) -> None:
        current = self.outcome.measured
        linear = self._linear = self._linear or self._linearise(current)
        removed = self._cheapest_removal()
        weighting = None if removed is None else self.outcome.fit.weighting.without(removed)
        if weighting is None or not self._is_small_step(weighting):
            self._found_no_step()
            return
        predicted_loss = current.loss + linear.scores.total(_change_in_loss, removed)
        fit = self.outcome.fit.refit(weighting, self._guess())
        self._moves[self.radius] = fit.parameters - self.outcome.fit.parameters
        # A training row cannot steer through the loss's gradient, since the fit cancels its part in that.
        loss_steers = self._limit != NO_LIMIT and not self._validation.is_training_set(fit)
        margins = self._margins.after_step(fit, linear if loss_steers else linear.gaps_only())
        trial = self._validation.calibrated(margins.values(), current.scale)
        self._loss_curvature = _CURVATURE_MARGIN * max(trial.loss - predicted_loss, 0.0) / self.radius**2
        self._judge(margins, trial)

    def _guess(self) -> Array | None:
        """The parameters after this step, if it is a shorter form of one that was refused. It saves solver passes."""
        if not self._moves:
            return None
        nearest = min(self._moves)
        return self.outcome.fit.parameters + self._moves[nearest] * (self.radius / nearest)

    def _linearise(self, measured: Measured) -> Linearisation:
        self._pairs = measured.decision_pairs(pair_budget(self._margins.fit))
        linear = self._margins.linearise(measured.decision_slopes(self._pairs))
        self._problem = RemovalProblem(self._columns(linear.scores))
        return linear

    def _columns(self, scores: Shards[Array]) -> Shards[Columns]:
        weighting = self._margins.fit.weighting
        if self._limit == NO_LIMIT:
            return scores.map(_gap_columns, weighting.cells)
        total_utility = scores.total(_total_utility)
        price = _UTILITY_WEIGHT * weighting.total / total_utility if total_utility > 0 else 0.0
        return scores.map(_columns_with_utility, weighting.cells, price)

    def _cheapest_removal(self) -> Shards[Array] | None:
        """The share to remove of each row for a fall of one radius, or None if no removal gives that."""
        limits = [self.gap - self.radius - pair.excess for pair in self._pairs]
        if self._limit != NO_LIMIT:
            limits.append(self._limit.loss - self.outcome.measured.loss - self._loss_curvature * self.radius**2)
        try:
            return self._problem.solve(np.array(limits))
        except InfeasibleError:
            return None

    def _is_small_step(self, weighting: Weighting) -> bool:
        return weighting.has_both_labels and weighting.total >= (1 - _MOST_REMOVED) * self.outcome.fit.weighting.total

    def _found_no_step(self) -> None:
        self.radius *= _SHRINK_ON_FAILURE
        self.obstacle = "stalled" if self._limit == NO_LIMIT else "utility_limit"

    def _judge(self, margins: Margins, trial: Measured) -> None:
        fall = self.gap - trial.gap
        error_slope = (trial.smoothed_error - self.outcome.measured.smoothed_error) / self.radius
        if not self._limit.admits(trial):
            self.radius *= _SHRINK
            self.obstacle = "utility_limit"
        elif round(fall, GAP_DECIMALS) <= 0:
            self.radius *= _SHRINK_ON_FAILURE
        else:
            self.outcome.move_to(margins.fit, trial)
            self.radius = _next_radius(self.radius, fall / self.radius)
            self._margins = margins
            self._linear = None
            self._moves.clear()
        if trial.loss <= self._limit.loss:  # otherwise the error rose with the loss, which the LP will hold down
            self._stay_within_error_limit(error_slope)

    def _stay_within_error_limit(self, slope: float) -> None:
        """The LP does not see the error, which rises about in proportion to the radius. This saves refused refits."""
        room = self._limit.smoothed_error - self.outcome.measured.smoothed_error
        if slope > 0 and self._validation.table.n_rows >= _ROWS_FOR_STEADY_ERROR:
            self.radius = min(self.radius, max(_SHARE_OF_ROOM * room / slope, _SMALLEST_RADIUS))


def _gap_columns(scores: Array, cells: Cells) -> Columns:
    return Columns(scores[:-1], removal_costs(cells))


def _columns_with_utility(scores: Array, cells: Cells, price: float) -> Columns:
    """Rows that help the loss cost more to remove, which saves room under the limit for later steps."""
    costs = removal_costs(cells)
    priced = price * scores[-1]
    priced += costs
    costs *= _LEAST_COST
    return Columns(scores, np.maximum(priced, costs, out=priced))


def _total_utility(scores: Array) -> float:
    return float(np.abs(scores[-1]).sum())


def _change_in_loss(scores: Array, removed: Array) -> float:
    return float(np.einsum("i,i", scores[-1], removed))


def _next_radius(radius: float, agreement: float) -> float:
    """Trust the linear model further when it predicted well."""
    if agreement > _GOOD_AGREEMENT:
        return radius * _GROW
    if agreement < _POOR_AGREEMENT:
        return radius * _SHRINK
    return radius
