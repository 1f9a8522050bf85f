"""The classifiers found so far, as cell means, and the best mixture of them."""

from collections.abc import Callable
from itertools import repeat
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.criteria import divide
from fairkernel.lp.highs import Entries
from fairkernel.lp.mixture import MixtureLP
from fairkernel.reduction.constraints import Constraints

Oracle = Callable[[Array], Array]

CONSTANT = -1  # the call number of the two classifiers that no oracle made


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
    """Keeps one LP alive, and gives it only those members of the pool that can lower its value."""

    def __init__(self, pool: Pool, constraints: Constraints, bound: float) -> None:
        self._pool, self._n_rates = pool, len(constraints)
        self._lp = MixtureLP(constraints.error_prices, constraints.limits(), bound)
        self._members = np.empty(0, np.int64)

    def solve(self, likely: Array) -> Mixture:
        """`likely` members enter first."""
        means, entering = self._pool.means, np.setdiff1d(likely, self._members)
        while True:
            if len(entering):
                self._lp.add_members(Entries.of_columns(means[entering]), np.zeros(len(entering), np.int64))
                self._members = np.concatenate([self._members, entering])
            mixed = self._lp.solve()
            gains = mixed.floors[0] - means @ mixed.cell_prices
            gains[self._members] = 0
            entering = np.flatnonzero(gains > 1e-6)
            if not len(entering):
                break
            # Neighbouring cut-offs are nearly alike, so take a spread of the helpful ones and not just the best.
            ranked = entering[np.argsort(-gains[entering])]
            entering = ranked[:: len(ranked) // 32 + 1]
        used = mixed.weights > 0
        members, weights = self._members[used], mixed.weights[used] / mixed.weights[used].sum()
        multipliers = np.maximum(mixed.multipliers[: 2 * self._n_rates].reshape(2, -1), 0.0)
        return Mixture(members, weights, weights @ means[members], multipliers)
