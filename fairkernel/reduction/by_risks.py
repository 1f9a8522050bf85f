"""The reduction's rates from risks, where all rows are measured out of fold. The learner keeps the real labels."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import Shard
from fairkernel.learners.folds import split_rows
from fairkernel.learners.problem import Problem
from fairkernel.learners.validation import Plan
from fairkernel.reduction.result import FitResult, Member
from fairkernel.training.engines import engine_for
from fairkernel.training.pilots import by_other_half, risk_table, spread_rows
from fairkernel.training.risks import are_contradicted

_STANDARD_ERRORS = 1.5  # of a count. Out of fold, right risks differ from the counts by about half of one


def search_by_risks(problem: Problem, search: Callable[[Problem], FitResult]) -> FitResult:
    """Search on the risks if the plan suits them, and again on the counts if those contradict the result.

    The error is always counted.
    """
    if not _gains_from_risks(problem):
        return search(problem)
    plan, seconds = _spread_plan(problem)
    result = search(replace(problem, plan=plan))
    counted_means = _counted_means(problem.plan, result.members)
    if not result.was_stopped and are_contradicted(result.constraints, result.means, counted_means, _STANDARD_ERRORS):
        seconds += result.fit_seconds
        result = search(problem)
    else:
        result = replace(result, error=float(result.constraints.errors(counted_means)) * problem.parity.cost_scale)
    return replace(result, fit_seconds=seconds + result.fit_seconds)


def _gains_from_risks(problem: Problem) -> bool:
    """A single tree's risks are too poor. Any risks bias all groups alike, which cancels only in a comparison."""
    parity = problem.parity
    only_compares_decisions = not (parity.limits or parity.group_limits or parity.of_scores)
    return problem.plan.suits_risks and only_compares_decisions and engine_for(problem.learner.learner) is not None


def _spread_plan(problem: Problem) -> tuple[Plan, list[float]]:
    """The same folds with each row's risk, and the seconds of the two plain fits that gave those."""
    learner = problem.binary
    rows = problem.rows
    halves = split_rows(2, rows, problem.seed, "validation")
    models = []
    seconds = []
    for half in halves:
        started = time.perf_counter()
        models.append(learner.fit_own(learner.part(rows, half)))
        seconds.append(time.perf_counter() - started)
    scores = by_other_half(rows, halves[0].test, models)
    rows = spread_rows(rows, scores, risk_table(rows, scores))
    return Plan(rows, problem.plan.folds, partial(learner.part, rows)), seconds


def _counted_means(plan: Plan, members: list[Member]) -> Array:
    """The mixture's cell means by the rows' own labels. Each fit's members are listed fold after fold."""
    fitted = [member for member in members if member.model is not None]
    everybody = sum(member.weight for member in members if member.model is None and member.cutoff < 0)
    sums = everybody * plan.measured.totals
    for place, (fold, share) in enumerate(zip(plan.folds, plan.shares, strict=True)):
        sums = sums + plan.rows.take(fold.test).total(_selected, fitted[place :: len(plan.folds)]) / share
    return plan.measured.means(sums).ravel()


def _selected(shard: Shard, members: list[Member]) -> Array:
    chances = np.zeros(len(shard.cells))
    for model in {member.model for member in members}:
        scores = model.scores(shard.X)
        chances += sum(member.weight * (scores > member.cutoff) for member in members if member.model is model)
    return shard.cells.sums(chances)
