"""Proximal steps on the dual that the pool spans. They cost no fit.

A multiplier may move in proportion to its rate's share of the rows, so each step shifts the cost of a row by a like
amount in every group. A learning rate is that shift per unit of excess.
"""

import math
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.kernels.expgrad import WORK_ROWS, pool_multipliers
from fairkernel.reduction.master import Mixture
from fairkernel.reduction.pool import Pool
from fairkernel.support.errors import checked

_FIRST_RATE = 4.0  # a gap of a quarter then shifts a row's cost by a whole mistake
_GOOD_AGREEMENT = 0.6  # the share of the promised rise that a fit confirmed, above which the pool is trusted further
_RATE_CHANGE = 2.0  # after a fit that agreed well, or that lowered the dual
_WORTH_A_FIT = 0.25  # the share of the optimality gap that a step must promise to close
_LENGTHENING = 3.0  # of a step that promises less
_MOST_TRIALS = 10  # enough lengthenings to reach any bound
_INNER_STEPS = 100  # of the kernel, which mostly ends sooner
_RANK_POWERS = np.linspace(0, 1, 96)  # rivals are taken at geometrically spaced ranks
_MISSED_RIVAL = 0.05  # of the optimality gap: a member that beats all rivals by this much has misled the step
_ADDED_RIVALS = slice(0, 64, 4)  # of the best members; neighbouring cut-offs are nearly alike
_LEAST_PROMISE = 1e-12  # keeps the agreement finite
_GRAIN_PER_ROOT_GAP = 0.15  # rounding then loses well under 1% of the gap
_FINEST_GRAIN = 1e-4  # about what the steps are accurate to
_COARSEST_GRAIN = 0.02  # of a mistake's cost, so that the first steps keep their direction


def _grain(gap: float) -> float:
    """The unit, in cost per row, to which a step is rounded, so that tiny differences cannot lead the search elsewhere.

    What a step loses by it grows with the square of the unit, so the unit follows the root of the gap.
    """
    wanted = min(max(_GRAIN_PER_ROOT_GAP * math.sqrt(gap), _FINEST_GRAIN), _COARSEST_GRAIN)
    return 2.0 ** round(math.log2(wanted))


class DualModel:
    """The least Lagrangian of some rivals, given by their means (k, n_cells), as a function of the multipliers."""

    def __init__(self, constraints: Constraints, rival_means: Array, gap: float = 0.0) -> None:
        self._constraints = constraints
        self._errors = constraints.errors(rival_means)
        self._excesses = constraints.excesses(rival_means).reshape(len(rival_means), -1)
        self._grain = _grain(gap)

    def step(self, centre: Array, rate: float, bound: float) -> Array:
        """The multipliers (2, m) near `centre` under which the best rival is worst off."""
        sides = self._constraints.sides
        masses = self._constraints.rate_set.masses
        reach = rate * masses
        state = np.empty((WORK_ROWS, max(self._excesses.shape)))
        work = np.zeros((WORK_ROWS, sides.n_paired_events))
        out = np.empty_like(centre)
        checked(
            pool_multipliers(self._errors, self._excesses, centre, reach, sides.pairs, _INNER_STEPS, state, work, out)
        )
        rounded = np.round(out / (self._grain * masses)) * self._grain * masses
        return self._constraints.within(sides.balanced(rounded), bound)


class _Promise(NamedTuple):
    """The dual's value before a step, and what the pool predicted after it."""

    before: float
    after: float


class ProximalAscent:
    """Steps from the best multipliers so far. Without a `learning_rate`, their length adapts as a trust region's."""

    def __init__(self, constraints: Constraints, pool: Pool, learning_rate: float | None) -> None:
        self._constraints = constraints
        self._pool = pool
        self._adapts = learning_rate is None
        self._rate = learning_rate or _FIRST_RATE
        self._promise: _Promise | None = None

    def next(self, mixture: Mixture, gap: float, bound: float) -> Array:
        """Multipliers (2, m) that promise to close a good part of the optimality gap."""
        constraints = self._constraints
        pool = self._pool
        lagrangians = pool.lagrangians(constraints)
        self._adapt_rate(float(lagrangians[-1]))
        best_call = int(lagrangians.argmax())
        centre = pool.queries[best_call]
        before = float(lagrangians[best_call])
        rivals = self._rivals(mixture, pool.prices[best_call])
        model = DualModel(constraints, pool.means[rivals], gap)
        rate = self._rate
        for _ in range(_MOST_TRIALS):
            multipliers = model.step(centre, rate, bound)
            values = pool.means @ constraints.lagrangian_prices(multipliers)
            least = values.min()
            self._promise = _Promise(before, float(least + constraints.lagrangian_offset(multipliers)))
            if self._promise.after - before >= _WORTH_A_FIT * gap:
                return multipliers
            if values[rivals].min() - least > _MISSED_RIVAL * gap:
                rivals = np.union1d(rivals, np.argsort(values)[_ADDED_RIVALS])
                model = DualModel(constraints, pool.means[rivals], gap)
            else:
                rate *= _LENGTHENING
        return np.asarray((centre + mixture.multipliers) / 2)  # the LP's duals promise the whole gap

    def _adapt_rate(self, reached: float) -> None:
        if not self._adapts or self._promise is None:
            return
        before, after = self._promise
        agreement = (reached - before) / max(after - before, _LEAST_PROMISE)
        if agreement > _GOOD_AGREEMENT:
            self._rate *= _RATE_CHANGE
        elif agreement < 0:
            self._rate /= _RATE_CHANGE

    def _rivals(self, mixture: Mixture, prices: Array) -> Array:
        """The members that can be best near the centre: many of those that are nearly best, fewer of the rest."""
        ranked = np.argsort(self._pool.means @ prices)
        ranks = (len(ranked) ** _RANK_POWERS).astype(np.int64) - 1
        return np.union1d(ranked[ranks], mixture.members)
