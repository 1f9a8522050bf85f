"""The best single classifier, for users who cannot draw decisions by lot."""

from dataclasses import replace

import numpy as np

from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.parity import constant_error
from fairkernel.reduction.master import LARGEST_BOUND, MasterProblem
from fairkernel.reduction.pool import Oracle, Pool
from fairkernel.reduction.proximal import DualModel
from fairkernel.reduction.search import ROUNDING, Solution

_MOST_FITS = 12  # about what the search itself takes
_MOST_GAIN_LOST = 0.5  # of the mixture's gain over a constant: a member that loses more is nearly a constant
_HARMLESS_ERROR = 0.005  # may always be added, for mixtures that gain next to nothing
_LEAST_PENALTY = 1.0  # per unit of excess, so that where no member meets the limits a near one wins
_AIM_INSIDE = 0.2  # of a limit's room, so that an answer which falls a little short still meets it
_LOW_RATE = 0.05  # turns a ratio into a gap cautiously, so that aiming inside it costs little at any rate
_FIRST_RATE = 3.0  # about the search's own first step
_HALVING_FITS = 2  # the rate falls harmonically, to half after this many fits, so that the corrections settle
_NEAR_ENOUGH = 2  # times the precision: the error that a single classifier may add before another fit is tried


def blind_error(constraints: Constraints) -> float:
    """The least error of a draw that ignores X and meets the bounds. Where none does, that of the worst."""
    if not constraints.bounds:
        return constant_error(constraints)
    constants = constraints.constant_means()
    bounds = constraints.only(constraints.bounds)
    means = MasterProblem(bounds, LARGEST_BOUND).solve(constants, np.arange(len(constants))).means
    return float(constraints.errors(means if bounds.worst_excess(means) <= ROUNDING else constants).max())


def best_single(pool: Pool, constraints: Constraints, solution: Solution) -> Solution:
    """The best member alone. It meets the constraints unless only a nearly constant classifier can."""
    errors = constraints.errors(pool.means)
    excesses = constraints.worst_excess(pool.means)
    gain = blind_error(constraints) - solution.error
    is_useful = errors <= solution.error + max(_MOST_GAIN_LOST * gain, _HARMLESS_ERROR)
    meets = is_useful & (excesses <= ROUNDING)
    if meets.any():
        member = int(np.where(meets, errors, np.inf).argmin())
        status = solution.status
    else:
        penalised = errors + max(solution.bound, _LEAST_PENALTY) * excesses
        member = int(np.where(is_useful, penalised, np.inf).argmin())
        status = "infeasible" if solution.status == "converged" else solution.status
    return replace(
        solution,
        members=[pool.sources[member]],
        weights=np.ones(1),
        means=pool.means[member],
        error=float(errors[member]),
        violation=constraints.violation(pool.means[member]),
        status=status,
    )


def seek_single(
    oracle: Oracle, pool: Pool, constraints: Constraints, solution: Solution, max_iter: int, precision: float
) -> Solution:
    """Fit on until one classifier is about as good as the mixture.

    A mixture can meet limits that none of its members does. So the multipliers are corrected by what the best answer
    to them lacks, aiming a little inside the limits.
    """
    inside = _tightened(constraints)
    history = list(solution.history)
    best_call = int(pool.lagrangians(constraints).argmax())
    multipliers = pool.queries[best_call]
    member = int((pool.means @ pool.prices[best_call]).argmin())
    single = best_single(pool, constraints, solution)
    for attempt in range(min(max_iter - len(history), _MOST_FITS)):
        if single.status == "converged" and single.error <= solution.error + _NEAR_ENOUGH * precision:
            break
        rate = _FIRST_RATE / (1 + attempt / _HALVING_FITS)
        multipliers = DualModel(inside, pool.means[[member]]).step(multipliers, rate, bound=np.inf)
        member, costs = pool.ask(oracle, constraints, multipliers)
        single = best_single(pool, constraints, solution)
        history.append(single.record(len(history), multipliers, costs))
    return replace(single, history=history)


def _tightened(constraints: Constraints) -> Constraints:
    shares = np.where(constraints.sides.is_paired, _AIM_INSIDE / 2, _AIM_INSIDE)  # a pair has two margins
    return constraints.with_margins(constraints.margins + shares * constraints.room(_LOW_RATE))
