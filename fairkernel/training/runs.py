"""A training run from a problem to its figures. FairClassifier, its frontier and `randomized=False` all use it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.fairness.constant import warn_if_constant
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.feasibility import require_met
from fairkernel.fairness.notes import remark_on
from fairkernel.fairness.one_model import for_one_model
from fairkernel.fairness.parity import Parity
from fairkernel.learners.problem import Problem
from fairkernel.learners.validation import Plan
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.support.errors import warn
from fairkernel.training.engines import Engine
from fairkernel.training.job import Job, Step, Trained
from fairkernel.training.pilots import spread_by_risks
from fairkernel.training.risks import are_contradicted

_STANDARD_ERRORS = 2.5  # of a count on all rows. One on a held-out quarter has a standard error of 2 of them
_ROUNDING = 1e-9  # of rates, which are sums of shares


@dataclass(frozen=True)
class Run:
    classifier: CutoffClassifier  # the whole learner, at its own cut-off
    trained: Trained
    parity: Parity
    seconds: float
    was_stopped: bool
    plan: Plan

    @property
    def constraints(self) -> Constraints:
        return self.trained.constraints

    @property
    def cells(self) -> Cells:
        """Of measured rows that lie in memory."""
        return self.trained.measured.whole().cells

    @cached_property
    def means(self) -> Array:
        return self.trained.measured.selected_shares()

    @property
    def status(self) -> str:
        if self.was_stopped:
            return "max_iter"
        return "converged" if self.constraints.worst_excess(self.means) <= _ROUNDING else "infeasible"

    @property
    def error(self) -> float:
        """In the user's units."""
        return float(self.constraints.errors(self.means)) * self.parity.cost_scale

    @cached_property
    def counted_means(self) -> Array:
        """`means` by the rows' own labels, and not by their risks."""
        return self.means if self.plan.by_counts is None else self.trained.measured.counted().selected_shares()

    @property
    def violation_interval(self) -> tuple[float, float]:
        """Rates from risks are taken to be as noisy as counted ones, and the interval also spans those."""
        estimates = [self.means] if self.plan.by_counts is None else [self.means, self.counted_means]
        ends = [self.plan.optimism.violation_interval(self.constraints, means) for means in estimates]
        return min(low for low, _ in ends), max(high for _, high in ends)

    def require_bounds_met(self) -> None:
        if self.status == "infeasible":
            require_met(self.constraints, self.means)

    def remark(self) -> None:
        """Warn of a result that may not be what its user hopes."""
        if self.trained.plain_means is None:
            warn_if_constant(self.means, self.constraints, bool(np.any(self.trained.history[-1]["multipliers"])))
        else:
            remark_on(self.means, self.trained.plain_means, self.constraints)


class Runner:
    """Its runs share one split of the rows and one fit of a Pipeline's first steps. Each starts from the last."""

    def __init__(self, problem: Problem, engine: Engine) -> None:
        self.problem = problem
        self._engine = engine
        if problem.parity.compares_few_rows:
            warn(
                "Every comparison rests on a rate of only a few rows, which is too noisy to learn from. The model "
                "stays near the plain one, and its gap is only measured. Merge small groups, or collect more rows."
            )
        self._follow(problem.plan)

    def _follow(self, plan: Plan) -> None:
        self._plan = plan
        self._warm_start: Any = None
        self._cell_chances = None
        (self.part,) = plan.parts()
        if plan.by_counts is None:
            return
        if (spread := spread_by_risks(self.problem, self.part)) is None:
            self._follow(plan.by_counts())
        else:
            self.part, self._cell_chances = spread

    def run(self, parity: Parity, report: Callable[[Step], bool] | None = None) -> Run:
        """Rates come from risks where the plan says so, unless the finished model's own counts contradict them."""
        run = self._run(parity, report)
        by_counts = self._plan.by_counts
        if by_counts is None or run.was_stopped:
            return run
        if not are_contradicted(run.constraints, run.means, run.counted_means, _STANDARD_ERRORS):
            return run
        self._follow(by_counts())
        return self._run(parity, report)

    def _run(self, parity: Parity, report: Callable[[Step], bool] | None) -> Run:
        was_stopped = False

        def report_step(step: Step) -> bool:
            nonlocal was_stopped
            was_stopped = report is not None and report(step)
            return was_stopped

        learner = self.problem.binary
        constraints = for_one_model(parity.constraints(self._plan.measured))
        # One model cannot follow a rate of a few rows without harm to the rest, so that gap is only measured.
        asked = constraints.with_tolerance(1.0) if parity.compares_few_rows else constraints
        job = Job(learner, self.part, asked, parity.confidence, self._warm_start, report_step, self._cell_chances)
        started = time.perf_counter()
        trained = self._engine(job)
        if parity.compares_few_rows:
            trained = trained._replace(constraints=constraints)
        seconds = time.perf_counter() - started
        self._warm_start = trained.warm_start
        classifier = learner.classifier(self.part.front, trained.model)
        return Run(classifier, trained, parity, seconds, was_stopped, self._plan)
