"""The classifiers found so far, as cell means, and the multipliers that the oracle was asked with."""

from collections.abc import Callable
from itertools import repeat

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints

Oracle = Callable[[Array], Array]

CONSTANT = -1  # the call number of the constant classifiers, which no oracle made

_SUM_ROUNDING = 1e-6  # an oracle may add up its cells in single precision
_RECENT_CALLS = 4  # earlier calls had multipliers too far off to say how exact the oracle is now


class Pool:
    """Plain arrays only. It can serve any tolerance of the constraints that it was made for.

    Attributes
    ----------
    means : (n_members, n_cells) array
    sources : list of (int, int)
        For each member, the oracle's call and the row in its answer.
    queries : (n_calls, 2, m) array
        The multipliers of each call.
    prices : (n_calls, n_cells) array
        The Lagrangian per unit of each cell's mean, in each call.
    """

    def __init__(self, constraints: Constraints) -> None:
        constraints.require_solvable()
        self.means = constraints.constant_means()
        self.sources = [(CONSTANT, row) for row in range(len(self.means))]
        self.asked: list[Array] = []  # the multipliers of every call, also of those that `queries` has dropped
        self.queries = np.empty((0, 2, len(constraints)))
        self.prices = np.empty((0, constraints.totals.size))
        self._reduced_queries = np.empty_like(self.queries)
        self._least = np.empty(0)  # per call, the least `means @ prices` of any member
        self._least_answered = np.empty(0)  # and the least in the oracle's own answer

    def ask(self, oracle: Oracle, constraints: Constraints, multipliers: Array) -> tuple[int, Array]:
        """Add the oracle's answer to multipliers (2, m).

        Returns
        -------
        best : int
            The position in the pool of the answer's best classifier.
        costs : array like `constraints.totals`
            What the oracle was given.
        """
        added = constraints.multiplier_prices(multipliers)
        costs = constraints.objective.unit_costs_with(added)
        prices = constraints.error_prices + added
        means = _checked_means(oracle(costs.copy()), constraints)

        first = len(self.means)
        call = len(self.asked)
        self.asked.append(multipliers)
        self.sources += zip(repeat(call), range(len(means)))
        self.means = np.concatenate([self.means, means])

        values = self.means @ prices
        least_in_earlier_calls = np.minimum(self._least, (self.prices @ means.T).min(axis=1))
        self._least = np.append(least_in_earlier_calls, values.min())
        self._least_answered = np.append(self._least_answered, values[first:].min())
        self.queries = np.concatenate([self.queries, [multipliers]])
        self.prices = np.concatenate([self.prices, [prices]])
        self._reduced_queries = np.concatenate([self._reduced_queries, [constraints.reduced(multipliers)]])
        return first + int(values[first:].argmin()), costs

    def forget_prices(self) -> None:
        """Keep the members for limits of another form, such as another ratio.

        The same multipliers would then give other prices, so the calls bound the error no longer. Only the first
        still does, which had none.
        """
        self.queries = self.queries[:1]
        self.prices = self.prices[:1]
        self._reduced_queries = self._reduced_queries[:1]
        self._least = self._least[:1]
        self._least_answered = self._least_answered[:1]

    def shortfall(self) -> float:
        """How much worse than another member the oracle's recent answers turned out to be. 0 if it is exact."""
        return float((self._least_answered - self._least)[-_RECENT_CALLS:].max())

    def lagrangians(self, constraints: Constraints) -> Array:
        """(n_calls,): the least Lagrangian of any member. Each bounds the error from below if the oracle is exact."""
        return np.asarray(self._least + constraints.lagrangian_offset(self._reduced_queries))


def _checked_means(answer: Array, constraints: Constraints) -> Array:
    """An oracle's sums as cell means, (k, n_cells)."""
    totals = constraints.totals
    sums = np.asarray(answer, float)
    if totals.shape not in (sums.shape, sums.shape[1:]) or not sums.size:
        raise ValueError(f"The oracle must return sums of shape {totals.shape}, or a stack of them; got {sums.shape}.")
    means: Array = sums.reshape(-1, totals.size) / np.where(totals > 0, totals, 1.0).ravel()
    means[:, totals.ravel() == 0] = 0.0
    highest = constraints.objective.largest_mean + _SUM_ROUNDING
    if not (np.isfinite(means).all() and means.min() >= -_SUM_ROUNDING and means.max() <= highest):
        raise ValueError("The oracle returned a sum that is NaN, negative, or above its cell's weight.")
    return means
