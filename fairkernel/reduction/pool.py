"""The classifiers found so far, as cell means, and the best mixture of them."""

from collections.abc import Callable
from itertools import repeat
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import divide
from fairkernel.lp.master import MasterLP

Oracle = Callable[[Array], Array]

CONSTANT = -1  # the call number of the two classifiers that no oracle made

_LEAST_GAIN = 1e-6  # a member that promises less is not worth a solve
_LEAST_EXCESS = 1e-9  # the LP's own feasibility tolerance
_BATCH = 32  # members, or sides of one kind, that enter at a time: more make each solve slower, fewer need more solves
_SMALL_LP = 4096  # coefficients; below this size a restart saves nothing
_MOST_IDLE = 6  # restart when the LP has this many times the coefficients that its answer rests on


class Pool:
    """Plain arrays only. It can serve any tolerance of the constraints that it was made for."""

    def __init__(self, constraints: Constraints) -> None:
        self.means = constraints.constant_means()
        self.sources = [(CONSTANT, row) for row in range(len(self.means))]  # the oracle's call, and row in its answer
        self.queries = self._leanest = np.empty((0, 2, len(constraints)))
        self.prices = np.empty((0, constraints.totals.size))
        self._least = np.empty(0)  # per query, the least `means @ prices` of any member
        self._answered = np.empty(0)  # and the least in the oracle's own answer

    def ask(self, oracle: Oracle, constraints: Constraints, multipliers: Array) -> tuple[int, Array]:
        """Add the oracle's answer. Return the position of its best classifier, and the costs that it was given."""
        added = constraints.multiplier_prices(multipliers)
        costs, prices, totals = (constraints.cell_costs(added), constraints.error_prices + added, constraints.totals)
        sums = np.asarray(oracle(costs.copy()), float)
        if sums.shape[-totals.ndim :] != totals.shape or sums.ndim > totals.ndim + 1 or not sums.size:
            raise ValueError(
                f"The oracle must return sums of shape {totals.shape}, or a stack of them; got {sums.shape}."
            )
        means = divide(sums, totals).reshape(-1, totals.size)
        means[:, totals.ravel() == 0] = 0.0
        highest = np.inf if constraints.compare == "zero" else 1 + 1e-6
        if not (np.isfinite(means).all() and means.min() >= -1e-6 and means.max() <= highest):
            raise ValueError("The oracle returned a sum that is NaN, negative, or above its cell's weight.")
        first = len(self.means)
        self.sources += zip(repeat(len(self.queries)), range(len(means)))
        self.means = np.concatenate([self.means, means])
        values = self.means @ prices
        self._least = np.append(np.minimum(self._least, (self.prices @ means.T).min(axis=1)), values.min())
        self.queries, self.prices = (
            np.concatenate([self.queries, [multipliers]]),
            np.concatenate([self.prices, [prices]]),
        )
        self._leanest = np.concatenate([self._leanest, [constraints.leanest(multipliers)]])
        self._answered = np.append(self._answered, values[first:].min())
        return first + int(values[first:].argmin()), costs

    def shortfall(self) -> float:
        """How much worse than another member the oracle's recent answers turned out to be. 0 if it is exact."""
        return float((self._answered - self._least)[-4:].max())

    def lagrangians(self, constraints: Constraints) -> Array:
        """At each query, the least Lagrangian of any member: a lower bound on the error if the oracle is exact."""
        return np.asarray(self._least + constraints.lagrangian_offset(self._leanest))


class Mixture(NamedTuple):
    members: Array  # positions in the pool
    weights: Array
    means: Array
    multipliers: Array  # the LP's duals


class Mixer:
    """Finds the best mixture by column and row generation.

    The best mixture has few members, and about as few sides bind, however many groups there are. So the LP gets only
    the members that can lower its value and the sides that its answers break. A side is a position in the
    flattened (2, m) excesses.
    """

    def __init__(self, pool: Pool, constraints: Constraints, bound: float) -> None:
        self._pool = pool
        self._constraints = constraints
        self._bound = bound
        self._best: Mixture | None = None
        self._start_lp()

    def solve(self, likely: Array) -> Mixture:
        """`likely` members enter first."""
        self._drop_idle()
        self._add_members(np.setdiff1d(likely, self._members))
        while True:
            optimum = self._lp.solve()
            mixture = self._mixture(optimum.weights, optimum.multipliers)
            if len(broken := self._broken_sides(mixture.means, optimum.slack)):
                self._add_sides(broken)
            elif len(helpful := self._helpful_members(mixture)):
                self._add_members(helpful)
            else:
                self._best = mixture
                return mixture

    def _start_lp(self) -> None:
        n_sides = 2 * len(self._constraints)
        self._lp = MasterLP(self._bound, self._constraints.pairs)
        self._members = np.empty(0, np.int64)
        self._sides = np.empty(0, np.int64)
        self._excesses = np.empty((0, n_sides))  # a line per member of the LP
        if n_sides <= 2 * _BATCH:
            self._add_sides(np.arange(n_sides))

    def _drop_idle(self) -> None:
        """Start again from the last answer if most of the LP played no part in it."""
        if self._best is None or len(self._sides) <= 2 * _BATCH:
            return
        binding = np.flatnonzero(self._best.multipliers)
        needed = len(self._best.members) * len(binding)
        if len(self._members) * len(self._sides) > max(_MOST_IDLE * needed, _SMALL_LP):
            self._start_lp()
            self._add_members(self._best.members)
            self._add_sides(binding)

    def _add_members(self, members: Array) -> None:
        if len(members):
            means = self._pool.means[members]
            excesses = self._constraints.excesses(means).reshape(len(members), -1)
            self._lp.add_members(self._constraints.errors(means), excesses[:, self._sides])
            self._members = np.concatenate([self._members, members])
            self._excesses = np.concatenate([self._excesses, excesses])

    def _add_sides(self, sides: Array) -> None:
        if len(sides):
            self._lp.add_sides(sides, self._excesses[:, sides])
            self._sides = np.concatenate([self._sides, sides])

    def _mixture(self, weights: Array, duals: Array) -> Mixture:
        members = self._members[weights > 0]
        shares = weights[weights > 0] / weights.sum()
        multipliers = np.zeros(2 * len(self._constraints))
        multipliers[self._sides] = duals
        return Mixture(members, shares, shares @ self._pool.means[members], multipliers.reshape(2, -1))

    def _broken_sides(self, means: Array, slack: float) -> Array:
        """The worst upper and lower sides that the mixture breaks and the LP has not seen."""
        n_rates = len(self._constraints)
        if len(self._sides) == 2 * n_rates:
            return self._sides[:0]
        excesses = self._constraints.excesses(means)
        if len(events := self._constraints.pairs):  # a side is as bad as the worst pair that it is in
            starts = np.flatnonzero(np.diff(events, prepend=-1))
            worst = np.maximum.reduceat(excesses, starts, axis=1)
            excesses = excesses + worst[::-1, events]
        excesses.flat[self._sides] = -np.inf
        worst_first = np.argsort(-excesses, axis=1, kind="stable")[:, :_BATCH]
        candidates = (worst_first + np.array([[0], [n_rates]])).ravel()
        return np.asarray(candidates[excesses.flat[candidates] > slack + _LEAST_EXCESS])

    def _helpful_members(self, mixture: Mixture) -> Array:
        """Members with a negative reduced cost: a lower Lagrangian than the mixture's, at its multipliers."""
        prices = self._constraints.error_prices + self._constraints.multiplier_prices(mixture.multipliers)
        gains = mixture.means @ prices - self._pool.means @ prices
        gains[self._members] = 0
        helpful = np.flatnonzero(gains > _LEAST_GAIN)
        # Neighbouring cut-offs are nearly alike, so take a spread of the helpful ones and not just the best.
        ranked = helpful[np.argsort(-gains[helpful])]
        return ranked[:: len(ranked) // _BATCH + 1]
