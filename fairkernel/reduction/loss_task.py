"""The driver's task for regression: the least mean loss, with a bound on each group's."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import numbers
from fairkernel.data.features import rows_for
from fairkernel.data.rows import Shard
from fairkernel.fairness.capacity import INTERVAL_LEVEL, effective_rows
from fairkernel.fairness.confidence import solve_with_margins
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.estimates import skewed_mean_bounds
from fairkernel.learners.learner import Learner, Part
from fairkernel.learners.validation import Plan
from fairkernel.reduction.driver import Solve, Solved
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.result import Member, Units
from fairkernel.reduction.search import ROUNDING, Settings, Solution

Loss = Callable[[Array, Array], Array]  # from the targets and the predictions to each row's loss

_LEAST_WEIGHT = 1e-9  # some learners refuse rows without any


def target_of(shard: Shard) -> Array:
    assert shard.target is not None
    return shard.target


def checked_predictions(model: Any, X: Any) -> Array:
    return numbers(model.predict(rows_for(model, X)), "the learner's prediction")


def mean_prediction(models: Sequence[Any], weights: Sequence[float] | Array, X: Any) -> Array:
    predictions = (checked_predictions(model, X) for model in models)
    return np.asarray(sum(weight * own for weight, own in zip(weights, predictions, strict=True)))


class _GroupLosses(NamedTuple):
    """For each group that has rows, in units of the limit."""

    means: Array
    variances: Array
    sizes: Array

    @classmethod
    def of(cls, losses: Array, cells: Cells) -> "_GroupLosses":
        present = cells.totals > 0
        means = cells.table.means(cells.sums(losses))[present]
        squares = cells.table.means(cells.sums(losses**2))[present]
        return cls(means, np.maximum(squares - means**2, 0), effective_rows(cells.totals, cells.squares))


class LossTask:
    """The search works in units of `max_loss`."""

    def __init__(self, learner: Learner, plan: Plan, loss: Loss, max_loss: float, confidence: float | None) -> None:
        self._learner = learner
        self._plan = plan
        self._parts = list(plan.parts())
        self._cells = plan.measured_cells()
        self._loss = loss
        self._max_loss = max_loss
        self._confidence = confidence
        self._fits: list[list[Any]] = []  # for each call of the oracle, each fold's model
        self.constraints = Constraints.bounded_loss(plan.measured.totals[..., 0], 1.0)
        self.units = Units(max_loss, max_loss)
        self.fit_seconds: list[float] = []

    def oracle(self, group_weights: Array) -> Array:
        weights = np.maximum(group_weights, _LEAST_WEIGHT)
        self._fits.append([self._fit(part, weights) for part in self._parts])
        return self._cells.sums(self._row_losses([len(self._fits) - 1], np.ones(1)))[..., 0]

    def _fit(self, part: Part, group_weights: Array) -> Any:
        weights = part.cells.expand(group_weights)
        weights *= part.cells.totals.sum() / weights.sum()
        started = time.perf_counter()
        model = self._learner.fit_last(part, target_of(part.train.whole()), weights)
        self.fit_seconds.append(time.perf_counter() - started)
        return model

    def _row_losses(self, calls: list[int], weights: Array) -> Array:
        """Of the measured rows, under the mean prediction of their own fold's models from these calls."""
        losses = []
        for fold, part in enumerate(self._parts):
            measured = part.measured.whole()
            predictions = mean_prediction([self._fits[call][fold] for call in calls], weights, measured.X)
            losses.append(np.asarray(self._loss(target_of(measured), predictions), float))
        return np.asarray(np.concatenate(losses) / self._max_loss)

    def _delivered(self, solution: Solution, constraints: Constraints) -> Solution:
        """The search mixes the members' losses. Their mean prediction, which is delivered, may do better."""
        calls = [call for call, _ in solution.members]
        self._losses = _GroupLosses.of(self._row_losses(calls, solution.weights), self._cells)
        means = np.zeros(self._cells.size)
        means[self._cells.totals.ravel() > 0] = self._losses.means
        status = solution.status
        if status != "max_iter":
            status = "converged" if constraints.worst_excess(means) <= ROUNDING else "infeasible"
        error = float(constraints.errors(means))
        return replace(solution, status=status, means=means, error=error, violation=float(means.max()))

    def _margins(self, solution: Solution) -> Array:
        if self._confidence is None:
            return np.zeros(len(self.constraints))
        highest = skewed_mean_bounds(*self._losses, self._confidence, two_sided=False).high
        return np.asarray(np.minimum(highest - self._losses.means, 1.0))

    def with_margins(self, constraints: Constraints, solve: Solve) -> Solved:
        def solve_and_measure(tightened: Constraints) -> Solution:
            return self._delivered(solve(tightened), tightened)

        return Solved(*solve_with_margins(constraints, np.zeros(len(constraints)), self._margins, solve_and_measure))

    def finish(self, solved: Solved, pool: Pool, settings: Settings, more_fits: int) -> Solution:
        return solved.solution

    def resolution(self, pool: Pool) -> float:
        return 0.0  # a loss changes smoothly with the model

    def members(self, solution: Solution) -> list[Member]:
        members = []
        for (call, _), weight in zip(solution.members, solution.weights.tolist(), strict=True):
            for part, model, share in zip(self._parts, self._fits[call], self._plan.shares.tolist(), strict=True):
                members.append(Member(self._learner.whole(part.front, model), weight * share))
        return members

    def violation_interval(self, solved: Solved) -> tuple[float, float]:
        bounds = skewed_mean_bounds(*self._losses, INTERVAL_LEVEL)
        low = float(bounds.low.max())
        if len(self._parts) > 1:  # the folds' mean is no better than it looks on rows that most of them have seen
            seen = skewed_mean_bounds(*self._losses_on_all_rows(solved.solution), INTERVAL_LEVEL)
            low = min(low, float(seen.low.max()))
        return low * self._max_loss, float(bounds.high.max()) * self._max_loss

    def _losses_on_all_rows(self, solution: Solution) -> _GroupLosses:
        models, weights, _ = zip(*self.members(solution), strict=True)
        shard = self._plan.rows.whole()
        losses = np.asarray(self._loss(target_of(shard), mean_prediction(models, weights, shard.X)), float)
        return _GroupLosses.of(losses / self._max_loss, shard.cells)
