"""One tolerance solved from start to end: the search, its margins, and a single classifier if one is wanted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.confidence import better_constant, solve_confidently
from fairkernel.fairness.constraints import Constraints
from fairkernel.reduction.pool import CONSTANT, Oracle, Pool
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.search import Record, Search, Settings, Solution


def plain_means(pool: Pool, constraints: Constraints) -> Array:
    """The cell means of the least-error classifier found, fair or not."""
    return np.asarray(pool.means[constraints.errors(pool.means).argmin()])


def searcher(pool: Pool, oracle: Oracle, settings: Settings, progress: Progress) -> Callable[[Constraints], Solution]:
    """Solves for any limits on one pool. All its solves share one history and one budget of iterations."""
    history: list[Record] = []

    def solve(constraints: Constraints) -> Solution:
        left = 0 if progress.stopped else settings.max_iter - len(history)
        solution = Search(pool, constraints, replace(settings, max_iter=left)).run(oracle, progress)
        history.extend([record | {"iteration": len(history) + record["iteration"]} for record in solution.history])
        return replace(solution, history=list(history))

    return solve


def confident_solution(
    constraints: Constraints, level: float | None, pilot: Callable[[], Array], solve: Callable[[Constraints], Solution]
) -> tuple[Solution, Constraints]:
    solution, tightened = solve_confidently(constraints, level, pilot, solve)
    if (row := better_constant(tightened, solution.means)) is None:
        return solution, tightened
    means = constraints.constant_means()[row]
    constant = replace(solution, members=[(CONSTANT, row)], weights=np.ones(1), means=means, status="converged")
    return replace(constant, error=float(constraints.errors(means)), violation=0.0), constraints
