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
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.training.engines import Engine
from fairkernel.training.job import Job, Step, Trained

_ROUNDING = 1e-9  # of rates, which are sums of shares


@dataclass(frozen=True)
class Run:
    classifier: CutoffClassifier  # the whole learner, at its own cut-off
    trained: Trained
    parity: Parity
    seconds: float
    was_stopped: bool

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
        (self.part,) = problem.plan.parts()
        self._engine = engine
        self._warm_start: Any = None

    def run(self, parity: Parity, report: Callable[[Step], bool] | None = None) -> Run:
        was_stopped = False

        def report_step(step: Step) -> bool:
            nonlocal was_stopped
            was_stopped = report is not None and report(step)
            return was_stopped

        learner = self.problem.binary
        constraints = for_one_model(parity.constraints(self.problem.plan.measured))
        started = time.perf_counter()
        trained = self._engine(Job(learner, self.part, constraints, parity.confidence, self._warm_start, report_step))
        seconds = time.perf_counter() - started
        self._warm_start = trained.warm_start
        classifier = learner.classifier(self.part.front, trained.model)
        return Run(classifier, trained, parity, seconds, was_stopped)
