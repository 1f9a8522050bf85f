"""The models along a frontier: mixtures from one shared pool, or single models that each start from the last."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.assess import assess
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.data.rows import RowArguments
from fairkernel.data.scored import ScoredShard
from fairkernel.fairness.constant import beats_a_constant, warn_if_constant
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.notes import remark_on
from fairkernel.fairness.one_model import for_one_model
from fairkernel.fairness.parity import Parity
from fairkernel.learners.base import or_logistic
from fairkernel.learners.binary import blas_for
from fairkernel.learners.copies import fresh_copy
from fairkernel.learners.learner import Learner, Part
from fairkernel.learners.problem import Problem
from fairkernel.reduction.class_oracle import ClassOracle
from fairkernel.reduction.classifier import ExponentiatedGradient, Setup, rule_of
from fairkernel.reduction.driver import Solved
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.search import ROUNDING, Solution
from fairkernel.rules.class_rule import ClassScores
from fairkernel.rules.cutoff_classifier import LearnerScores
from fairkernel.rules.lottery import ScoredSample
from fairkernel.rules.row_sample import sample_rows
from fairkernel.support.arguments import number, seed
from fairkernel.support.errors import listing, warn
from fairkernel.training.classifier import FairClassifier
from fairkernel.training.log_odds import last_class_log_odds
from fairkernel.training.runs import Run


class Point(NamedTuple):
    """One model's figures on the measured rows."""

    auc: float
    error: float
    selection_rate: float
    worst_ratio: float
    violation: float
    status: str


class Axis(NamedTuple):
    """The setting that a frontier varies."""

    name: str  # "tolerance" or "ratio"

    def checked(self, value: Any) -> float:
        return number("ratio", value, 0, 1, "(]") if self.name == "ratio" else number("tolerance", value, 0)

    def tightest_first(self, values: list[float]) -> list[float]:
        return sorted(set(values), reverse=self.name == "ratio")

    def parity_at(self, parity: Parity, value: float) -> Parity:
        return replace(parity, ratio=value) if self.name == "ratio" else replace(parity, tolerance=value)

    def model_at(self, template: Any, value: float) -> Any:
        """An unfitted estimator."""
        return copy.copy(template).set_params(estimator=fresh_copy(template.estimator), **{self.name: value})


class Curve(Protocol):
    plain: Point
    n_fits: int
    measured_on: str

    def point(self, value: float) -> Point: ...

    def model(self, value: float) -> Any: ...


def _point(means: Array, constraints: Constraints, table: CellTable, parity: Parity, status: str) -> Point:
    """Without a score, the AUC is that of the decisions: for several classes, each one's against the rest."""
    totals = table.class_totals
    decisions = constraints.objective.decisions_among(means).reshape(-1, *table.totals.shape)
    selected = (decisions * table.totals).sum(axis=(1, 2))  # by the decision and the label
    is_yes_or_no = len(selected) == 1
    hits, positives = (selected[:, 1], totals[1:]) if is_yes_or_no else (selected.diagonal(), totals)
    aucs = (1 + divide(hits, positives) - divide(selected.sum(axis=1) - hits, totals.sum() - positives)) / 2
    return Point(
        auc=float(aucs[0] if is_yes_or_no else np.nanmean(aucs)),
        error=float(constraints.errors(means)) * parity.cost_scale,
        selection_rate=float(selected.sum() / totals.sum()) if is_yes_or_no else np.nan,
        worst_ratio=constraints.worst_ratio(means),
        violation=constraints.violation(means),
        status=status,
    )


def _middle_first(values: list[float]) -> Iterator[float]:
    """In this order each fit serves the points on both of its sides."""
    if values:
        middle = len(values) // 2
        yield values[middle]
        yield from _middle_first(values[:middle])
        yield from _middle_first(values[middle + 1 :])


class MixtureCurve:
    """A classifier that was found for one point serves the others too. It keeps the fitted learners and no rows."""

    def __init__(
        self,
        template: ExponentiatedGradient,
        arguments: RowArguments,
        fit_params: dict[str, Any],
        axis: Axis,
        values: list[float],
    ) -> None:
        self._template = template
        self._axis = axis
        settings = template._search_settings()
        model_seed = seed(template.random_state)
        learner = Learner(or_logistic(template.estimator), model_seed, fit_params, verbose=template.verbose)
        self._searched: dict[float, Solution] = {}
        tightest, *looser = axis.tightest_first(values)
        with blas_for(learner), Progress(template.verbose, template.callback) as progress:
            problem = template._problem(arguments, learner, template._parity(), model_seed)
            self._setup = Setup.of(problem, model_seed)
            self._task = template._task(problem)
            self._driver = self._task.driver(settings)
            for value in (tightest, *_middle_first(looser)):
                self._searched[value] = self._driver.search(self._constraints_at(value), progress).solution
                if progress.stopped:
                    break
        oracle = self._task.oracle
        sample = sample_rows(problem.rows, model_seed)
        if isinstance(oracle, ClassOracle):
            self._sample = ScoredSample(sample, ClassScores(oracle.models), self._setup.outcomes.shape)
        else:
            self._sample = ScoredSample(sample, LearnerScores(oracle.models))
        oracle.release_rows()
        self.n_fits = len(self._task.fit_seconds)
        self.measured_on = self._setup.measured_on
        self.plain = self._point_of(self._driver.plain_means, self._task.constraints, "plain")
        self._mixed: dict[float, Solved] = {}
        for value in axis.tightest_first(values):
            self._mixed[value] = self._mix(value)
        self._warn(values)

    def _warn(self, values: list[float]) -> None:
        done = [value for value, solution in self._searched.items() if solution.status == "converged"]
        if unfinished := [value for value in values if value not in done]:
            warn(
                f"The search did not converge for the {self._axis.name}s {unfinished}, so their errors may be too high."
            )
        # Only the loosest point speaks for the whole curve; each model says its own.
        loosest = self._axis.tightest_first(list(self._searched))[-1]
        constraints = self._constraints_at(loosest)
        is_useful = beats_a_constant(self._driver.plain_means, constraints)
        warn_if_constant(self._searched[loosest].means, constraints, is_useful)

    def _constraints_at(self, value: float) -> Constraints:
        if self._axis.name == "tolerance":  # the limits stay the same, and so the pool's prices hold
            return self._task.constraints.with_tolerance(value)
        constraints = self._axis.parity_at(self._setup.parity, value).constraints(self._setup.measured)
        return constraints if self._template.randomized else for_one_model(constraints)

    def _mix(self, value: float) -> Solved:
        if value in self._mixed:
            return self._mixed[value]
        solution, constraints = self._driver.mix(self._constraints_at(value))
        solution = self._no_worse_than_tighter(value, solution, constraints)
        if (searched := self._searched.get(value)) is not None:
            is_met = constraints.worst_excess(solution.means) <= ROUNDING
            status = "infeasible" if searched.status == "converged" and not is_met else searched.status
            solution = replace(solution, status=status, gap=min(solution.gap, searched.gap))
        return Solved(solution, constraints)

    def _no_worse_than_tighter(self, value: float, solution: Solution, constraints: Constraints) -> Solution:
        """A mixture gives up a little error for a smaller lottery, which must not make the curve dip."""
        in_order = self._axis.tightest_first([*self._mixed, value])
        position = in_order.index(value)
        if not position:
            return solution
        tighter = self._mixed[in_order[position - 1]].solution
        if tighter.error >= solution.error or constraints.worst_excess(tighter.means) > ROUNDING:
            return solution
        violation = constraints.violation(tighter.means)
        return replace(tighter, violation=violation, status=solution.status, gap=solution.gap, bound=solution.bound)

    def _point_of(self, means: Array, constraints: Constraints, status: str) -> Point:
        return _point(means, constraints, self._setup.measured, self._setup.parity, status)

    def point(self, value: float) -> Point:
        solution, constraints = self._mix(value)
        return self._point_of(solution.means, constraints, solution.status)

    def model(self, value: float) -> ExponentiatedGradient:
        solution, constraints = self._mix(value)
        result = self._driver.result(Solved(replace(solution, history=self._driver.replay(constraints)), constraints))
        model: ExponentiatedGradient = self._axis.model_at(self._template, value)
        model._store(self._setup, result, self._sample.study(rule_of(result), constraints, self._setup.seed))
        name = self._axis.name
        if result.status == "max_iter" and value not in self._searched:
            warn(f"The error at {name} {value:g} may be {result.optimality_gap:.3g} above the best. Add it to {name}s.")
        else:
            result.warn_unless_converged(model.max_iter, f"Loosen the {name}.")
        remark_on(result.means, result.plain_means, constraints)
        return model


def _auc(cells: Cells, margins: Array) -> float:
    cells, scores = ScoredShard(cells, margins).by_layer()
    everyone = np.zeros(len(cells), np.int8)
    report = assess(cells.labels, y_score=scores, sensitive_features=everyone, sample_weight=cells.weights)
    return float(report.overall("auc"))


def _plain_point(problem: Problem, run: Run, part: Part) -> Point:
    """The plain model learns its rows' own labels, so its rates are always counted."""
    plan = run.plan
    if plan.by_counts is not None:
        plan = plan.by_counts()
        (part,) = plan.parts()
    plain = problem.binary.fit_own(part)
    measured = part.measured.whole()
    log_odds = last_class_log_odds(plain.last_step, measured.X)
    margins = -log_odds if plain.is_backwards else log_odds
    constraints = run.parity.constraints(plan.measured)
    point = _point(measured.cells.selected_shares(margins), constraints, plan.measured, run.parity, "plain")
    return point._replace(auc=_auc(measured.cells, margins))


class SingleCurve:
    """One FairClassifier per point, from the loosest to the tightest."""

    def __init__(
        self,
        template: FairClassifier,
        arguments: RowArguments,
        fit_params: dict[str, Any],
        axis: Axis,
        values: list[float],
    ) -> None:
        self._axis = axis
        self._models: dict[float, FairClassifier] = {}
        self._points: dict[float, Point] = {}
        runner = template._runner(arguments, fit_params)
        problem = runner.problem
        for value in reversed(axis.tightest_first(values)):
            run = runner.run(axis.parity_at(problem.parity, value))
            self._models[value] = axis.model_at(template, value)
            self._models[value]._store(problem, run)
            point = _point(run.means, run.constraints, run.cells.table, run.parity, run.status)
            self._points[value] = point._replace(auc=_auc(run.cells, run.trained.margins))
            if len(self._points) == 1:
                run.remark()

        self.plain = _plain_point(problem, run, runner.part)
        self.n_fits = len(self._models) + 1
        self.measured_on = run.plan.measured_on
        if unmet := [value for value, point in self._points.items() if point.status != "converged"]:
            warn(f"The constraint was not met for the {axis.name}s {unmet}.")

    def point(self, value: float) -> Point:
        return self._points[value]

    def model(self, value: float) -> FairClassifier:
        nearest = min(self._models, key=lambda known: abs(known - value))
        if not np.isclose(nearest, value):
            known = listing([f"{known:g}" for known in self._models])
            raise ValueError(f"Each FairClassifier is a run of its own, so {self._axis.name} must be one of {known}.")
        model = copy.copy(self._models[nearest])
        model._warn_if_unmet()
        return model
