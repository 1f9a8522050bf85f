"""Among a pool's mixtures of about equal error, one whose members disagree on few rows.

Cut-offs of one fit disagree on just the weight by which their cell means differ, and any two classifiers on at least
that. So members near the mixture's own means are preferred, which rules out constants first.
"""

from dataclasses import replace

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.reduction.master import LARGEST_BOUND, MasterProblem, Mixture
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.search import ROUNDING, Solution
from fairkernel.support.threads import serial_blas

_SHARE_OF_PRECISION = 0.3  # errors this near count as equal: the search itself stops three times further off
_BISECTIONS = 4  # each is at most one LP; together they find the radius to a sixteenth
_FIRST_MEMBERS = 32  # spread over those allowed, which saves the LP its first rounds of column generation
_WORTHWHILE = 0.01  # of all the weight: a smaller fall in the lottery is not worth any error


def with_least_lottery(solution: Solution, pool: Pool, constraints: Constraints, precision: float) -> Solution:
    """The solution itself, unless a mixture of nearer members meets the constraints at about its error."""
    shares = constraints.totals.ravel() / constraints.totals.sum()
    if constraints.objective.chooses_a_class:  # a row on which members disagree shows in two classes' means
        shares *= len(constraints.outputs) / 2
    members = np.array([pool.sources.index(source) for source in solution.members])
    lottery = _least_lottery(pool.means[members], shares)
    if lottery < _WORTHWHILE or constraints.worst_excess(solution.means) > ROUNDING:
        return solution
    distances = np.abs(pool.means - solution.means) @ shares
    mixtures = _GoodMixtures(pool, constraints, solution.error + _SHARE_OF_PRECISION * precision)
    best = None
    too_near = 0.0
    far_enough = float(distances[members].max())
    with serial_blas():
        for _ in range(_BISECTIONS):
            radius = (too_near + far_enough) / 2
            mixture = mixtures.among(np.flatnonzero(distances <= radius))
            if mixture is None:
                too_near = radius
                continue
            far_enough = radius
            own_lottery = _least_lottery(pool.means[mixture.members], shares)
            if own_lottery < lottery - _WORTHWHILE:
                best = mixture
                lottery = own_lottery
    return solution if best is None else _with_mixture(solution, best, pool, constraints)


def _least_lottery(member_means: Array, shares: Array) -> float:
    return float(np.ptp(member_means, axis=0) @ shares)


class _GoodMixtures:
    """Finds mixtures that meet the constraints with at most a given error."""

    def __init__(self, pool: Pool, constraints: Constraints, most_error: float) -> None:
        self._means = pool.means
        self._constraints = constraints
        self._most_error = most_error
        self._lagrangians: list[Array] = []  # of every member, at the duals of each LP so far
        self._last: Mixture | None = None

    def among(self, allowed: Array) -> Mixture | None:
        """The best mixture of these members, if it is good. They must be among those allowed for the last good one."""
        if not len(allowed) or self._is_ruled_out(allowed):
            return None
        if self._last is not None and np.isin(self._last.members, allowed).all():
            return self._last
        constraints = self._constraints
        first = np.arange(0, len(allowed), len(allowed) // _FIRST_MEMBERS + 1)
        mixture = MasterProblem(constraints, LARGEST_BOUND).solve(self._means[allowed], first)
        prices = constraints.lagrangian_prices(mixture.multipliers)
        self._lagrangians.append(self._means @ prices + constraints.lagrangian_offset(mixture.multipliers))
        if constraints.worst_excess(mixture.means) > ROUNDING or constraints.errors(mixture.means) > self._most_error:
            return None
        self._last = mixture._replace(members=allowed[mixture.members])
        return self._last

    def _is_ruled_out(self, allowed: Array) -> bool:
        """By weak duality, no mixture that meets the limits has less error than its members' least Lagrangian."""
        return any(lagrangians[allowed].min() > self._most_error for lagrangians in self._lagrangians)


def _with_mixture(solution: Solution, mixture: Mixture, pool: Pool, constraints: Constraints) -> Solution:
    error = float(constraints.errors(mixture.means))
    return replace(
        solution,
        members=[pool.sources[member] for member in mixture.members],
        weights=mixture.weights,
        means=mixture.means,
        error=error,
        violation=constraints.violation(mixture.means),
        gap=max(solution.gap + error - solution.error, 0.0),
    )
