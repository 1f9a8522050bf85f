"""The two step rules, which choose the multipliers of the next fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.kernels.expgrad import WORK_ROWS, step_multipliers
from fairkernel.reduction.master import Mixture
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.proximal import ProximalAscent
from fairkernel.support.errors import checked

_ADAGRAD_RATE = 0.7  # the first step then about doubles a typical multiplier
_FIRST_SQUARES = 1e-3  # so that rates which start within about 0.03 of each other get no huge first step
_RETRY_FACTORS = (1.25, 0.5, 1.5)  # on the LP's duals, in turn: near enough to help, and varied enough to differ
_PROBE_FACTORS = (2.0, 4.0)  # on the LP's duals, once each: enough to flip the labels of a whole cell
_MUCH_CONSTANT = 0.2  # a mixture with more weight on constants may come from a learner that ignores mild weights


@dataclass
class SearchState:
    """What a search knows between two fits."""

    bound: float  # the price of a unit of excess
    largest_bound: float
    optimum: Mixture | None = None  # the pool's best mixture, or None before any fit
    gap: float = np.inf  # the optimality gap
    saved: float = np.inf  # the error that the latest fit took off the mixture's
    iterates: list[int] = field(default_factory=list)  # the best member of each of this search's fits


class StepRule(ABC):
    """The part of a search that differs between methods. A `learning_rate` of None adapts."""

    def __init__(self, pool: Pool, constraints: Constraints, learning_rate: float | None, precision: float) -> None:
        self._pool = pool
        self._constraints = constraints
        self._learning_rate = learning_rate
        self._precision = precision

    @abstractmethod
    def next_multipliers(self, state: SearchState) -> Array:
        """(2, m), for the next fit."""

    def next_bound(self, bound: float, wanted: float) -> float:
        return wanted

    def result(self, optimum: Mixture, iterates: list[int]) -> Mixture:
        """The mixture to return if the search ends now."""
        return optimum

    def wants_another_fit(self, optimum: Mixture) -> bool:
        """Whether to go on although the optimality gap is closed."""
        return False


class ClassicSteps(StepRule):
    """The paper's update: `theta += learning_rate * excess`."""

    def __init__(self, pool: Pool, constraints: Constraints, learning_rate: float | None, precision: float) -> None:
        super().__init__(pool, constraints, learning_rate, precision)
        self._theta = np.zeros((2, len(constraints)))
        self._squares = _FIRST_SQUARES
        if learning_rate is None:  # so that a small group's rows do not start with huge weights
            self._theta += np.log(constraints.rate_set.masses / 2)

    def next_multipliers(self, state: SearchState) -> Array:
        if state.iterates:
            return self._step(self._constraints.excesses(self._pool.means[state.iterates[-1]]), state.bound)
        if state.optimum is None:
            return self._step(np.zeros_like(self._theta), state.bound)
        # An earlier search filled the pool, so start from what that has learnt.
        ascent = ProximalAscent(self._constraints, self._pool, self._learning_rate)
        return ascent.next(state.optimum, state.gap, state.largest_bound)

    def next_bound(self, bound: float, wanted: float) -> float:
        """The multipliers scale with the bound, so it moves gradually."""
        return float(np.sqrt(wanted * bound)) if bound else wanted

    def result(self, optimum: Mixture, iterates: list[int]) -> Mixture:
        """With a given learning rate, the paper's plain average of the iterates."""
        if self._learning_rate is None or not iterates:
            return optimum
        members, repeats = np.unique(iterates, return_counts=True)
        weights = repeats / len(iterates)
        return Mixture(members, weights, weights @ self._pool.means[members], optimum.multipliers)

    def _step(self, excess: Array, bound: float) -> Array:
        rate = self._adagrad_rate(excess) if self._learning_rate is None else self._learning_rate
        sides = self._constraints.sides
        work = np.zeros((WORK_ROWS, sides.n_paired_events))
        out = np.empty_like(self._theta)
        checked(step_multipliers(self._theta, excess, rate, bound, sides.pairs, work, out))
        return out

    def _adagrad_rate(self, excess: Array) -> float:
        """AdaGrad's rule, on how far the rates of each event lie apart. A lone rate counts by its excess."""
        rates = self._constraints.rate_set
        upper = excess[0]
        apart = upper - np.bincount(rates.events, rates.shares * upper)[rates.events]
        deviations = np.where(rates.shares < 1, apart, excess.max(axis=0, initial=0.0))
        self._squares += float(rates.masses @ deviations**2)
        return float(_ADAGRAD_RATE / np.sqrt(self._squares))


class PooledSteps(StepRule):
    """Proximal steps against the pool, and then multiples of the LP's duals for an oracle that is not exact."""

    def __init__(self, pool: Pool, constraints: Constraints, learning_rate: float | None, precision: float) -> None:
        super().__init__(pool, constraints, learning_rate, precision)
        self._ascent = ProximalAscent(constraints, pool, learning_rate)
        self._retry_factors = cycle(_RETRY_FACTORS)
        self._probe_factors = [] if len(pool.queries) else list(_PROBE_FACTORS)  # once for each pool
        self._n_constants = len(constraints.constant_means())

    def next_multipliers(self, state: SearchState) -> Array:
        if state.optimum is None:
            return np.zeros((2, len(self._constraints)))
        if state.gap >= self._precision or not state.iterates:
            return self._ascent.next(state.optimum, state.gap, state.largest_bound)
        # Only the oracle's inexactness holds us back. It may answer larger or smaller multipliers better.
        factor = self._probe_factors.pop(0) if self.wants_another_fit(state.optimum) else next(self._retry_factors)
        duals = self._constraints.reduced(state.optimum.multipliers)
        return self._constraints.within(duals * factor, state.largest_bound)

    def wants_another_fit(self, optimum: Mixture) -> bool:
        """Before settling for much of a constant, probe with multipliers well past the LP's.

        An unpruned tree ignores weights until they are large enough to flip labels.
        """
        on_constants = optimum.weights[optimum.members < self._n_constants].sum()
        return bool(self._probe_factors and optimum.multipliers.any() and on_constants > _MUCH_CONSTANT)
