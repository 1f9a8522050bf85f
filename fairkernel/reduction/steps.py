"""The two rules for choosing the multipliers of the next fit."""

from collections.abc import Callable

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.kernels import expgrad_pool, expgrad_step
from fairkernel.reduction.pool import Mixture, Pool
from fairkernel.support.errors import checked

_CLASSIC_RATE = 0.7
_FIRST_RATE = 4.0
_WORTH_A_FIT = 0.25  # the share of the gap that a step must promise to close
_STEPS = 100
_GRAIN_PER_ROOT_GAP = 0.15  # rounding then loses well under 1% of the gap
_FINEST_GRAIN = 1e-4  # about what the steps against the pool are accurate to
_COARSEST_GRAIN = 0.02
_RANK_POWERS = np.linspace(0, 1, 96)


def _grain(gap: float) -> float:
    """The unit, in cost per row, to which a step is rounded, so that tiny differences cannot lead the search elsewhere.

    What a step loses by it grows with the square of the unit, so the unit follows the root of the gap.
    """
    wanted = np.clip(_GRAIN_PER_ROOT_GAP * np.sqrt(gap), _FINEST_GRAIN, _COARSEST_GRAIN)
    return float(2.0 ** np.round(np.log2(wanted)))


def _scratch(constraints: Constraints) -> Array:
    return np.zeros((4, constraints.n_events if len(constraints.pairs) else 0))


class ClassicSteps:
    """The paper's update: `theta += learning_rate * excess`."""

    def __init__(self, constraints: Constraints, learning_rate: float | None) -> None:
        self._constraints, self._learning_rate = constraints, learning_rate
        self._theta, self._squares = np.zeros((2, len(constraints))), 1e-3
        if learning_rate is None:  # so that a small group's rows do not start with huge weights
            self._theta += np.log(constraints.masses / 2)

    def next(self, excess: Array, bound: float) -> Array:
        """The multipliers after a step along `excess`."""
        rate = self._learning_rate
        if rate is None:  # AdaGrad's rule, on how far the rates lie apart
            events, shares = self._constraints.events, self._constraints.shares
            apart = excess[0] - np.bincount(events, shares * excess[0])[events]
            self._squares += float(self._constraints.masses @ apart**2)
            rate = _CLASSIC_RATE / np.sqrt(self._squares)
        out, pairs = np.empty_like(self._theta), self._constraints.pairs
        checked(expgrad_step(self._theta, excess, rate, bound, pairs, _scratch(self._constraints), out))
        return out


class PooledSteps:
    """Steps against the pool, which cost no fit, from the best multipliers so far.

    A multiplier may move in proportion to its rate's share of the rows, so each step shifts the cost of a row
    by a like amount in every group. `learning_rate` is that shift per unit of excess.
    """

    def __init__(self, constraints: Constraints, pool: Pool, learning_rate: float | None) -> None:
        self._constraints, self._pool, self._adapts = constraints, pool, learning_rate is None
        self._rate = learning_rate or _FIRST_RATE
        self._expected: tuple[float, float] | None = None

    def next(self, mixture: Mixture, gap: float, bound: float) -> Array:
        constraints, pool = self._constraints, self._pool
        lagrangians = pool.lagrangians(constraints)
        centre = int(lagrangians.argmax())
        lower = float(lagrangians[centre])
        if self._adapts and self._expected:
            before, promised = self._expected
            achieved = (lagrangians[-1] - before) / max(promised - before, 1e-12)
            self._rate *= 2.0 if achieved > 0.6 else 0.5 if achieved < 0.0 else 1.0
        rivals, rate = self._rivals(mixture, pool.prices[centre]), self._rate
        step = self.against(rivals, gap)
        for _ in range(10):
            multipliers = step(pool.queries[centre], rate, bound)
            values = pool.means @ (constraints.error_prices + constraints.multiplier_prices(multipliers))
            best = int(values.argmin())
            promised = float(values[best] + constraints.lagrangian_offset(multipliers))
            if promised - lower >= _WORTH_A_FIT * gap:
                break
            if values[rivals].min() - values[best] > 0.05 * gap:
                rivals = np.union1d(rivals, np.argsort(values)[:64:4])
                step = self.against(rivals, gap)
            else:
                rate *= 3  # too short a step to be worth a fit
        else:
            multipliers = 0.5 * (pool.queries[centre] + mixture.multipliers)
        self._expected = lower, promised
        return multipliers

    def _rivals(self, mixture: Mixture, prices: Array) -> Array:
        """The members that can be best near the centre: many of those that are nearly best, fewer of the rest."""
        ranked = np.argsort(self._pool.means @ prices)
        ranks = (len(ranked) ** _RANK_POWERS).astype(np.int64) - 1
        return np.union1d(ranked[ranks], mixture.members)

    def against(self, rivals: Array, gap: float = 0.0) -> Callable[[Array, float, float], Array]:
        """From a centre, a rate and a bound to the nearby multipliers under which the best rival is worst off."""
        constraints, means = self._constraints, self._pool.means[rivals]
        errors, pairs, work = constraints.errors(means), constraints.pairs, _scratch(constraints)
        excesses = np.ascontiguousarray(constraints.excesses(means).reshape(len(rivals), -1))
        grain = _grain(gap)

        def step(centre: Array, rate: float, bound: float) -> Array:
            out, state = np.empty_like(centre), np.empty((4, max(excesses.shape)))
            checked(expgrad_pool(errors, excesses, centre, rate * constraints.masses, pairs, _STEPS, state, work, out))
            out = np.round(out / (grain * constraints.masses)) * grain * constraints.masses
            if len(pairs):  # the sides must balance exactly for the Lagrangian to be a bound
                sides = np.array([np.bincount(pairs, side) for side in out])
                out *= (sides.min(axis=0) / np.maximum(sides, 1e-300))[:, pairs]
            return constraints.within(out, bound)

        return step
