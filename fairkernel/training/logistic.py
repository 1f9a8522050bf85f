"""Logistic regression trained under limits."""

from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.scored import ScoredRows
from fairkernel.data.shards import Shards
from fairkernel.fairness.confidence import solve_confidently
from fairkernel.fairness.constraints import Constraints
from fairkernel.learners.learner import Learner
from fairkernel.learners.logistic_trainer import as_matrices, common_shift
from fairkernel.linear.newton import LOSS_PRECISION, LogisticSettings, Newton
from fairkernel.linear.objective import SELECTING_COSTS, Objective
from fairkernel.support.arguments import number
from fairkernel.support.threads import serial_blas
from fairkernel.support.versions import inverse_strength
from fairkernel.training.job import Job, Step, Trained
from fairkernel.training.linearised import LinearisedLimits
from fairkernel.training.operating_point import bounded_cutoff
from fairkernel.training.sharded import ShardedDesign
from fairkernel.training.sharded_loss import TrainingRows
from fairkernel.training.sqp import Iterate, LinearProblem, Search

_START_PRECISION = 1e-3  # of the loss. The limits move the model much further than that
_LEAST_COST = 1e-3  # of the other mistake's, in the loss: with a free mistake it would have no minimum
_FURTHEST_CUTOFF = 5.0  # in log-odds. Labels weighted more unevenly would leave few rows that count
_NEAR_MISS = 0.02  # a search that ends this near to the limits was often only unlucky
_MOST_RESTARTS = 3  # after a near miss, each from where the last search ended
_LARGEST_MEDIAN = 12.0  # of the margins' sizes. Even a label of one in 10,000 gives less
_TEMPERED_MEDIAN = 4.0  # the loss then has curvature on about half of the rows
_CLEARANCE = 1e-10  # of the terms in a margin: far above their rounding, and too little to move any other row
_SHIFT_CLEARANCE = 1e-15  # of the terms that the shift took off. A timestamp's are so large that only rounding fits
_MOST_NUDGES = 16  # if rows lie closer together than the clearance, more would move the boundary past them all


def is_logistic(learner: Learner) -> bool:
    """Whether the last step is a LogisticRegression with an L2 penalty or none."""
    last = learner.last
    if type(last) is not LogisticRegression or learner.params or inverse_strength(last) is None:
        return False
    penalty = getattr(last, "penalty", "l2")
    return _strength(last) == np.inf or (penalty != "l1" and not last.l1_ratio)


def _strength(estimator: LogisticRegression) -> float:
    """C, which is infinite without a penalty."""
    C = inverse_strength(estimator)
    if getattr(estimator, "penalty", "l2") is None or np.inf == C:
        return np.inf
    return number("C", C, 0, ends="()")


def train_logistic(job: Job) -> Trained:
    if job.constraints.outputs != ("decision",):
        raise ValueError("One logistic model can be trained under limits on its decisions, but not on its scores.")
    with serial_blas():
        run = _Run(job)
        best, constraints = solve_confidently(job.constraints, job.confidence, lambda: run.plain_means, run.solve)
        return run.deliver(best.parameters, constraints)


class _WarmStart(NamedTuple):
    plain: Array
    fair: Array
    left_out: Shards[Array] | None


class _Run:
    """The plain fit, and then a search for each set of margins that the confidence asks for."""

    def __init__(self, job: Job) -> None:
        self._job = job
        last = job.learner.learner.last
        settings = LogisticSettings(_strength(last), bool(last.fit_intercept))
        part = job.part
        matrices = as_matrices(part.train)
        shift = common_shift(matrices) * settings.fit_intercept
        self._train = ShardedDesign(matrices, shift, part.train.table)
        self._measured = self._train
        if part.measured is not part.train:
            self._measured = ShardedDesign(as_matrices(part.measured), shift, part.measured.table)
        self._rows = TrainingRows(matrices, self._train)
        self._reached = np.empty(0)  # where the latest search ended
        self._newton = Newton(settings, shift, self._rows.sparse)
        self._history: list[Step] = []
        self._stopped_at: Iterate | None = None
        warm: _WarmStart | None = job.warm_start
        self._start = None if warm is None else warm.fair
        plain, self._left_out = self._first_fit() if warm is None else (warm.plain, warm.left_out)
        self._keep_plain(plain)

    def _first_fit(self) -> tuple[Array, Shards[Array] | None]:
        """A loose plain fit, and the far rows if it is better without them."""
        objective = _cost_weighted(self._job, cutoff=0.0)
        far = self._rows.far
        if far is None:
            return self._newton.fit(self._rows.loss(objective), None, _START_PRECISION), None

        @cache
        def fit(with_far: bool) -> tuple[Array, Array]:
            loss = self._rows.loss(objective, None if with_far else far.positions)
            parameters = self._newton.fit(loss, None, _START_PRECISION)
            return parameters, self._newton.original(parameters)

        best = far.better_fit(lambda: fit(True)[1], lambda: fit(False)[1], objective.targets, is_own=False)
        with_far = best is not fit(False)[1]
        return fit(with_far)[0], None if with_far else far.positions

    def _problem_at(self, cutoff: float) -> LinearProblem:
        """With the labels weighted so that the loss itself puts the boundary at about these plain log-odds.

        Far rows that are left out of the loss still count in the rates and in the error like any other.
        """
        loss = self._rows.loss(_cost_weighted(self._job, cutoff), self._left_out)
        return LinearProblem(self._newton.objective(loss), loss, self._train, self._measured)

    def _fit(self, problem: LinearProblem, start: Array | None) -> Array:
        return self._newton.fit(problem.loss, start, _START_PRECISION)

    def _keep_plain(self, parameters: Array) -> None:
        self._plain = parameters
        self._plain_margins = self._margins(parameters)
        self.plain_means = self._plain_margins.selected_shares()

    def _margins(self, parameters: Array) -> ScoredRows:
        return self._measured.scored(self._newton.coef(parameters))

    def solve(self, constraints: Constraints) -> Iterate:
        if self._stopped_at is not None:
            return self._stopped_at
        if self._plain_is_enough(constraints):
            plain = Iterate(self._plain, self.plain_means, 0.0, float(constraints.errors(self.plain_means)))
            self._record(plain, np.zeros((2, len(constraints))))
            return plain
        cutoff = bounded_cutoff(constraints, self._plain_margins)
        problem = self._problem_at(cutoff)
        if self._start is None:
            self._start = self._start_at(cutoff, problem, constraints) if cutoff else self._tempered_plain()
        best = self._search(problem, constraints, self._start)
        for _ in range(_MOST_RESTARTS):
            if self._stopped_at is not None or not 0 < best.shortfall < _NEAR_MISS:
                break
            best = min(best, self._search(problem, constraints, self._reached), key=Iterate.rank)
        self._start = best.parameters
        return best

    def _search(self, problem: LinearProblem, constraints: Constraints, start: Array) -> Iterate:
        search = Search(problem, LinearisedLimits(constraints, self.plain_means), start, self._record)
        best = search.run()
        self._reached = search.parameters
        if search.is_stopped:
            self._stopped_at = best
        return best

    def _tempered_plain(self) -> Array:
        """The plain fit, scaled down if separable labels have left no row near its boundary."""
        (size,) = self._plain_margins.rescored(np.abs).quantiles(1)
        return self._plain if size <= _LARGEST_MEDIAN else self._plain * (_TEMPERED_MEDIAN / size)

    def _start_at(self, cutoff: float, problem: LinearProblem, constraints: Constraints) -> Array:
        """The weighted fit, with its intercept moved onto the bounds."""
        if not self._newton.settings.fit_intercept:
            return self._fit(problem, self._plain)
        start = self._fit(problem, _cut_at(self._plain, cutoff))
        return _cut_at(start, bounded_cutoff(constraints, self._margins(start)))

    def _plain_is_enough(self, constraints: Constraints) -> bool:
        """Only a plain fit that may be delivered is solved exactly, and on all rows."""
        if constraints.worst_excess(self.plain_means) > 0:
            return False
        loss = self._rows.loss(_cost_weighted(self._job, cutoff=0.0))
        start = self._plain if self._left_out is None else None  # their loss there may be huge
        exact = self._newton.fit(loss, start, LOSS_PRECISION)
        if constraints.worst_excess(self._margins(exact).selected_shares()) > 0:
            return False
        self._keep_plain(exact)
        return True

    def _record(self, iterate: Iterate, multipliers: Array) -> bool:
        violation = self._job.constraints.violation(iterate.means)
        step = Step(iteration=len(self._history), error=iterate.error, violation=violation, multipliers=multipliers)
        self._history.append(step)
        return self._job.report(step)

    def deliver(self, parameters: Array, constraints: Constraints) -> Trained:
        job = self._job
        coef = self._newton.original(parameters)
        margins = self._margins(parameters)
        shifted_terms = np.abs(self._newton.shift) @ np.abs(parameters[:-1])
        nudge = _nudge(margins, _CLEARANCE * (1 + abs(parameters[-1])) + _SHIFT_CLEARANCE * shifted_terms)
        coef[-1] += nudge
        model = job.learner.exporter(job.part.train.columns, [])(coef).learner
        if isinstance(model, Pipeline):
            model = model[-1]
        warm_start = _WarmStart(self._plain, parameters, self._left_out)
        return Trained(model, margins.rescored(np.add, nudge), constraints, self._history, self.plain_means, warm_start)


def _cut_at(parameters: Array, cutoff: float) -> Array:
    return np.append(parameters[:-1], parameters[-1] - cutoff)


def _cost_weighted(job: Job, cutoff: float) -> Objective:
    """The log-loss with each mistake weighted by its cost. With class weights as the costs, it is the learner's own."""
    costs = np.abs(job.constraints.unit_costs)
    costs = np.maximum(costs, _LEAST_COST * costs.max())
    costs[..., 0] *= np.exp(np.clip(cutoff, -_FURTHEST_CUTOFF, _FURTHEST_CUTOFF))
    objective = Objective.priced(SELECTING_COSTS * costs, job.part.train.table.totals, job.learner.mean_weight)
    if objective is None:
        raise ValueError("y has one class only in the rows that the estimator is trained on.")
    return objective


def _nudge(margins: ScoredRows, clearance: float) -> float:
    """What to add to the intercept so that no row lies within `clearance` of the boundary. It is nearly always 0."""
    nudges = (-2 * clearance * step for step in range(_MOST_NUDGES))
    return next((nudge for nudge in nudges if not margins.total(_count_near, nudge, clearance)), 0.0)


def _count_near(cells: Cells, margins: Array, nudge: float, clearance: float) -> int:
    return int(np.count_nonzero(np.abs(margins + nudge) < clearance))
