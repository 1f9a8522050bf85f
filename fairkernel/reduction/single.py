"""The best single classifier, for users who cannot draw decisions by lot."""

from dataclasses import replace

import numpy as np

from fairkernel.fairness.constraints import Constraints
from fairkernel.reduction.pool import Oracle, Pool
from fairkernel.reduction.search import ROUNDING, Solution
from fairkernel.reduction.steps import PooledSteps

_MOST_FITS = 12


def best_single(pool: Pool, constraints: Constraints, solution: Solution) -> Solution:
    """The best member alone. It meets the constraints unless only a nearly constant classifier can."""
    errors, excesses = constraints.errors(pool.means), constraints.worst_excess(pool.means)
    useless = float(constraints.errors(constraints.constant_means()).min())
    worthwhile = errors <= solution.error + max(0.5 * (useless - solution.error), 0.005)
    meets = worthwhile & (excesses <= ROUNDING)
    penalised = np.where(meets, errors, np.inf) if meets.any() else errors + max(solution.bound, 1.0) * excesses
    member = int(np.where(worthwhile, penalised, np.inf).argmin())
    missed = "infeasible" if solution.status == "converged" else solution.status
    return replace(
        solution,
        members=[pool.sources[member]],
        weights=np.ones(1),
        means=pool.means[member],
        error=float(errors[member]),
        violation=constraints.violation(pool.means[member]),
        status=solution.status if meets.any() else missed,
    )


def seek_single(
    oracle: Oracle, pool: Pool, constraints: Constraints, solution: Solution, max_iter: int, precision: float
) -> Solution:
    """A mixture can meet limits that none of its members does. So correct the multipliers by what the best
    answer to them lacks, aiming a little inside the limits, until one classifier is about as good."""
    room = constraints.tolerance + (1 - constraints.ratio) / 20
    inside = replace(constraints, margins=constraints.margins + room * (0.1 if len(constraints.pairs) else 0.2))
    steps, history = PooledSteps(inside, pool, None), list(solution.history)
    query = int(pool.lagrangians(constraints).argmax())
    multipliers, member = pool.queries[query], int((pool.means @ pool.prices[query]).argmin())
    for attempt in range(min(max_iter - len(history), _MOST_FITS)):
        single = best_single(pool, constraints, solution)
        if single.status == "converged" and single.error <= solution.error + 2 * precision:
            break
        multipliers = steps.against(np.array([member]))(multipliers, 3 / (1 + attempt / 2), np.inf)
        member, costs = pool.ask(oracle, constraints, multipliers)
        history.append(best_single(pool, constraints, solution).record(len(history), multipliers, costs))
    return best_single(pool, constraints, replace(solution, history=history))
