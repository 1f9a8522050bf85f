"""The one driver of the search: for the classifier, the regressor, the frontier and the plug-in rule.

They differ in their `Task`, as boosters differ in their loss.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.feasibility import Reach, require_met
from fairkernel.reduction.pool import Oracle, Pool
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.result import FitResult, Member, Units
from fairkernel.reduction.search import Record, Search, Settings, Solution

Solve = Callable[[Constraints], Solution]

_BETWEEN_POINTS = 3  # times the precision: where no fit was made for a tolerance, its error may be off by more


class Solved(NamedTuple):
    solution: Solution
    constraints: Constraints  # with the margins that it was solved under


class Task(Protocol):
    """What is learned, and what must be done around the search for it."""

    @property
    def constraints(self) -> Constraints: ...

    @property
    def units(self) -> Units: ...

    @property
    def oracle(self) -> Oracle: ...

    @property
    def fit_seconds(self) -> list[float]: ...

    def with_margins(self, constraints: Constraints, solve: Solve) -> Solved:
        """Solve as often as it takes to find the margins that the user's confidence needs."""

    def finish(self, solved: Solved, pool: Pool, settings: Settings, more_fits: int) -> Solution:
        """The solution to deliver. `more_fits` bounds the iterations, those made so far included."""

    def resolution(self, pool: Pool) -> float:
        """The error by which the learner may miss its best answer unnoticed."""

    def members(self, solution: Solution) -> list[Member]: ...

    def violation_interval(self, solved: Solved) -> tuple[float, float]: ...


class Driver:
    """All solves share one pool, so a fit that was made for one tolerance serves the others."""

    def __init__(self, task: Task, settings: Settings) -> None:
        self._task = task
        self._settings = settings
        self._pool = Pool(task.constraints)
        self._limits = task.constraints.limits  # those that the pool's prices belong to

    def fit(self, progress: Progress) -> FitResult:
        """Search at the task's own tolerance, and deliver the result."""
        solved = self.search(self._task.constraints, progress)
        more_fits = 0 if progress.stopped else self._settings.max_iter
        result = self.result(self._finished(solved, more_fits), was_stopped=progress.stopped)
        if result.status == "infeasible" and result.constraints.bounds:
            require_met(result.constraints, result.means, Reach.of_mixtures(self._pool.means))
        n_fits = len(result.fit_seconds)
        progress.note(f"Ended as {result.status} after {n_fits} fits, with a violation of {result.violation:.4f}.")
        return result

    def search(self, constraints: Constraints, progress: Progress) -> Solved:
        """The solves that it takes share one history and one budget of iterations."""
        self._turn_to(constraints)
        history: list[Record] = []
        report = partial(progress.report, self._task.units)

        def solve(tightened: Constraints) -> Solution:
            left = 0 if progress.stopped else self._settings.max_iter - len(history)
            search = Search(self._pool, tightened, replace(self._settings, max_iter=left))
            solution = search.run(self._task.oracle, report)
            for record in solution.history:
                record["iteration"] = len(history)
                history.append(record)
            return replace(solution, history=list(history))

        return self._task.with_margins(constraints, solve)

    def mix(self, constraints: Constraints) -> Solved:
        """The best that the fits so far offer under these constraints."""
        self._turn_to(constraints)
        settings = replace(self._settings, precision=_BETWEEN_POINTS * self._settings.precision)
        solved = self._task.with_margins(constraints, lambda tightened: Search(self._pool, tightened, settings).mix())
        return self._finished(solved, more_fits=0)

    def replay(self, constraints: Constraints) -> list[Record]:
        """The best mixture under these constraints after each of the fits so far."""
        pool = Pool(constraints)
        search = Search(pool, constraints, self._settings)
        calls = np.array([call for call, _ in self._pool.sources])
        history = []
        for call, multipliers in enumerate(self._pool.asked):
            means = self._pool.means[calls == call].reshape(-1, *constraints.totals.shape)
            best, costs = pool.ask(partial(_recalled, means * constraints.totals), constraints, multipliers)
            history.append(search.mix(np.array([best])).record(call, multipliers, costs))
        return history

    @property
    def plain_means(self) -> Array:
        """The cell means of the least-error member, fair or not."""
        return np.asarray(self._pool.means[self._task.constraints.errors(self._pool.means).argmin()])

    def result(self, solved: Solved, *, was_stopped: bool = False) -> FitResult:
        solution = replace(solved.solution, gap=self._stated_gap(solved.solution))
        units = self._task.units
        return FitResult(
            members=self._task.members(solution),
            status=solution.status,
            error=solution.error * units.error,
            violation=solution.violation * units.violation,
            violation_interval=self._task.violation_interval(solved),
            optimality_gap=solution.gap * units.error,
            bound=solution.bound,
            history=list(map(units.convert, _ending_in(solution))),
            fit_seconds=self._task.fit_seconds,
            was_stopped=was_stopped,
            constraints=solved.constraints,
            means=solution.means,
            plain_means=self.plain_means,
        )

    def _stated_gap(self, solution: Solution) -> float:
        """The search's gap takes each answer of the learner for its best, so it is no finer than those are exact."""
        return max(solution.gap, min(self._task.resolution(self._pool), solution.error))

    def _turn_to(self, constraints: Constraints) -> None:
        if constraints.limits is not self._limits:
            self._pool.forget_prices()
            self._limits = constraints.limits

    def _finished(self, solved: Solved, more_fits: int) -> Solved:
        return solved._replace(solution=self._task.finish(solved, self._pool, self._settings, more_fits))


def _recalled(sums: Array, costs: Array) -> Array:
    return sums


def _ending_in(solution: Solution) -> list[Record]:
    """The history, with the figures of the solution that is delivered as those of its last iteration."""
    *earlier, last = solution.history
    return [*earlier, solution.record(last["iteration"], last["multipliers"], -last["cell_weights"])]
