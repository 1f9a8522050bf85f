"""The best mixture of a pool's members."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.lp.master import MasterLP, MasterOptimum
from fairkernel.reduction.dense_master import DenseMaster

LARGEST_BOUND = 1e4  # past this price per unit of excess, a limit counts as out of reach

_MOST_DENSE_RATES = 64  # a dense pivot takes the square of the rates, so with more, generating rows is faster
_LEAST_GAIN = 1e-6  # a member that promises less is not worth a solve
_LEAST_EXCESS = 1e-9  # the LP's own feasibility tolerance
_BATCH = 32  # members, or sides of one kind, that enter at a time: more make each solve slower, fewer need more solves
_SMALL_LP = 4096  # coefficients; below this size a restart saves nothing
_MOST_IDLE = 6  # restart when the LP has this many times the coefficients that its answer rests on


class Mixture(NamedTuple):
    members: Array  # positions in the pool
    weights: Array
    means: Array  # (n_cells,)
    multipliers: Array  # (2, m): the LP's duals


class MasterProblem:
    """Minimises a mixture's error plus `bound` times its worst excess.

    With few rates it is one dense LP. With many, or once that has failed its checks, HiGHS solves it.
    """

    def __init__(self, constraints: Constraints, bound: float) -> None:
        self._constraints = constraints
        self._bound = bound
        self._dense = DenseMaster(bound, constraints.sides.pairs) if len(constraints) <= _MOST_DENSE_RATES else None

    def solve(self, pool_means: Array, likely: Array) -> Mixture:
        """The best mixture.

        Parameters
        ----------
        pool_means : (n_members, n_cells) array
            It may have grown since the last call.
        likely : int array
            At least one member. HiGHS gets these first.
        """
        if self._dense is not None:
            if len(added := pool_means[self._dense.n_members :]):
                excesses = self._constraints.excesses(added).reshape(len(added), -1)
                self._dense.add_members(self._constraints.errors(added), excesses)
            if (optimum := self._dense.solve()) is not None:
                return _mixture(pool_means, np.arange(len(pool_means)), optimum.weights, optimum.multipliers)
            self._dense = None
        return self._generated.solve(pool_means, likely)

    @cached_property
    def _generated(self) -> "_GeneratedMaster":
        return _GeneratedMaster(self._constraints, self._bound)


def _mixture(pool_means: Array, members: Array, weights: Array, multipliers: Array) -> Mixture:
    """`weights` are those of `members`, and `multipliers` those of all sides."""
    used = members[weights > 0]
    shares = weights[weights > 0] / weights.sum()
    return Mixture(used, shares, shares @ pool_means[used], multipliers.reshape(2, -1))


class _GeneratedMaster:
    """The master problem by column and row generation.

    The best mixture has few members, and about as few sides bind, however many groups there are. So the LP gets only
    the members that can lower its value and the sides that its answers break. A side is a position in the
    flattened (2, m) excesses.
    """

    def __init__(self, constraints: Constraints, bound: float) -> None:
        self._constraints = constraints
        self._bound = bound
        self._best: Mixture | None = None
        self._start_lp()

    def solve(self, pool_means: Array, likely: Array) -> Mixture:
        self._drop_idle(pool_means)
        self._add_members(pool_means, np.setdiff1d(likely, self._members))
        while True:
            optimum = self._lp.solve()
            mixture = self._mixture(pool_means, optimum)
            if len(broken := self._broken_sides(mixture.means, optimum.slack)):
                self._add_sides(broken)
            elif len(helpful := self._helpful_members(pool_means, mixture)):
                self._add_members(pool_means, helpful)
            else:
                self._best = mixture
                return mixture

    def _start_lp(self) -> None:
        n_sides = 2 * len(self._constraints)
        self._lp = MasterLP(self._bound, self._constraints.sides.pairs)
        self._members = np.empty(0, np.int64)
        self._sides = np.empty(0, np.int64)
        self._excesses = np.empty((0, n_sides))  # a line per member of the LP
        if n_sides <= 2 * _BATCH:
            self._add_sides(np.arange(n_sides))

    def _drop_idle(self, pool_means: Array) -> None:
        """Start again from the last answer if most of the LP played no part in it."""
        if self._best is None or len(self._sides) <= 2 * _BATCH:
            return
        binding = np.flatnonzero(self._best.multipliers)
        needed = len(self._best.members) * len(binding)
        if len(self._members) * len(self._sides) > max(_MOST_IDLE * needed, _SMALL_LP):
            self._start_lp()
            self._add_members(pool_means, self._best.members)
            self._add_sides(binding)

    def _add_members(self, pool_means: Array, members: Array) -> None:
        if len(members):
            means = pool_means[members]
            excesses = self._constraints.excesses(means).reshape(len(members), -1)
            self._lp.add_members(self._constraints.errors(means), excesses[:, self._sides])
            self._members = np.concatenate([self._members, members])
            self._excesses = np.concatenate([self._excesses, excesses])

    def _add_sides(self, sides: Array) -> None:
        if len(sides):
            self._lp.add_sides(sides, self._excesses[:, sides])
            self._sides = np.concatenate([self._sides, sides])

    def _mixture(self, pool_means: Array, optimum: MasterOptimum) -> Mixture:
        multipliers = np.zeros(2 * len(self._constraints))
        multipliers[self._sides] = optimum.multipliers
        return _mixture(pool_means, self._members, optimum.weights, multipliers)

    def _broken_sides(self, means: Array, slack: float) -> Array:
        """The worst upper and lower sides that the mixture breaks and the LP has not seen."""
        n_rates = len(self._constraints)
        if len(self._sides) == 2 * n_rates:
            return self._sides[:0]
        excesses = self._constraints.sides.with_partners(self._constraints.excesses(means))
        excesses.flat[self._sides] = -np.inf
        worst_first = np.argsort(-excesses, axis=1, kind="stable")[:, :_BATCH]
        candidates = (worst_first + np.array([[0], [n_rates]])).ravel()
        return np.asarray(candidates[excesses.flat[candidates] > slack + _LEAST_EXCESS])

    def _helpful_members(self, pool_means: Array, mixture: Mixture) -> Array:
        """Members with a negative reduced cost: a lower Lagrangian than the mixture's, at its multipliers."""
        prices = self._constraints.lagrangian_prices(mixture.multipliers)
        gains = mixture.means @ prices - pool_means @ prices
        gains[self._members] = 0
        helpful = np.flatnonzero(gains > _LEAST_GAIN)
        # Neighbouring cut-offs are nearly alike, so take a spread of the helpful ones and not just the best.
        ranked = helpful[np.argsort(-gains[helpful])]
        return ranked[:: len(ranked) // _BATCH + 1]
