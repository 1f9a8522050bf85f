"""`randomized=False` for the learners that can be trained fairly in one run, with the reduction's form of result."""

import math

from fairkernel.learners.problem import Problem
from fairkernel.learners.validation import Plan
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.result import FitResult, Member, Units
from fairkernel.reduction.search import Record
from fairkernel.training.engines import Engine
from fairkernel.training.job import Step
from fairkernel.training.runs import Runner


def fit_in_one_run(problem: Problem, engine: Engine, progress: Progress) -> tuple[FitResult, Plan]:
    """The plan is the one that the run followed in the end."""
    units = Units(error=problem.parity.cost_scale)
    constraints = problem.parity.constraints(problem.plan.measured)

    def as_record(step: Step) -> Record:
        costs = constraints.objective.unit_costs_with(constraints.multiplier_prices(step["multipliers"]))
        return {**step, "optimality_gap": math.nan, "bound": math.nan, "cell_weights": -costs}

    def report(step: Step) -> bool:
        return progress.report(units, as_record(step))

    run = Runner(problem, engine).run(problem.parity, report if progress.is_watched else None)
    run.require_bounds_met()
    result = FitResult(
        members=[Member(run.classifier, 1.0, run.classifier.cutoff)],
        status=run.status,
        error=run.error,
        violation=run.constraints.violation(run.means),
        violation_interval=run.violation_interval,
        optimality_gap=math.nan,
        bound=math.nan,
        history=[units.convert(as_record(step)) for step in run.trained.history],
        fit_seconds=[run.seconds],
        was_stopped=run.was_stopped,
        constraints=run.constraints,
        means=run.means,
        plain_means=run.means if run.trained.plain_means is None else run.trained.plain_means,
    )
    return result, run.plan
