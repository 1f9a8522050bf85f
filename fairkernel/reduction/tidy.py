"""Among a pool's mixtures of about equal error, one whose members disagree on few rows.

Cut-offs of one fit disagree on just the weight by which their cell means differ, and any two classifiers on at least
that. So members near the mixture's own means are preferred, which rules out constants first.
"""

import copy
from dataclasses import replace

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.reduction.pool import Mixer, Pool
from fairkernel.reduction.search import LARGEST_BOUND, ROUNDING, Solution
from fairkernel.support.threads import serial_blas

_SHARE_OF_PRECISION = 0.3  # errors this near count as equal: the search itself stops three times further off
_BISECTIONS = 4  # each is one LP; together they find the radius to a sixteenth
_WORTHWHILE = 0.01  # of all the weight: a smaller fall in the lottery is not worth any error


def with_least_lottery(solution: Solution, pool: Pool, constraints: Constraints, precision: float) -> Solution:
    """The solution itself, unless a mixture of nearer members meets the constraints at about its error."""
    shares = constraints.totals.ravel() / constraints.totals.sum()
    positions = {source: position for position, source in enumerate(pool.sources)}
    members = np.array([positions[source] for source in solution.members])
    lottery = _least_lottery(pool.means[members], shares)
    if lottery < _WORTHWHILE or constraints.worst_excess(solution.means) > ROUNDING:
        return solution
    distances = np.abs(pool.means - solution.means) @ shares
    most_error = solution.error + _SHARE_OF_PRECISION * precision
    best = solution
    too_near = 0.0
    far_enough = float(distances[members].max())
    for _ in range(_BISECTIONS):
        radius = (too_near + far_enough) / 2
        other = _mixed_from(np.flatnonzero(distances <= radius), solution, pool, constraints)
        if other is None or other.error > most_error:
            too_near = radius
            continue
        far_enough = radius
        other_lottery = _least_lottery(pool.means[[positions[source] for source in other.members]], shares)
        if other_lottery < lottery - _WORTHWHILE:
            best = other
            lottery = other_lottery
    return best


def _least_lottery(member_means: Array, shares: Array) -> float:
    return float(np.ptp(member_means, axis=0) @ shares)


def _mixed_from(allowed: Array, solution: Solution, pool: Pool, constraints: Constraints) -> Solution | None:
    """The best mixture of these members, if any meets the constraints."""
    if not len(allowed):
        return None
    part = copy.copy(pool)
    part.means = pool.means[allowed]  # all that a Mixer reads
    with serial_blas():
        mixture = Mixer(part, constraints, LARGEST_BOUND).solve(np.zeros(1, int))
    if constraints.worst_excess(mixture.means) > ROUNDING:
        return None
    error = float(constraints.errors(mixture.means))
    return replace(
        solution,
        members=[pool.sources[member] for member in allowed[mixture.members]],
        weights=mixture.weights,
        means=mixture.means,
        error=error,
        violation=constraints.violation(mixture.means),
        gap=max(solution.gap + error - solution.error, 0.0),
    )
