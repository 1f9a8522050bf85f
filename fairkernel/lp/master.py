"""The restricted master problem: the best mixture of some classifiers, under some of the limits."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.lp.highs import INFINITY, Entries, Model

LEAST_WEIGHT = 1e-12  # anything less is rounding


class MasterOptimum(NamedTuple):
    weights: Array  # of the members, in the order they were added
    slack: float
    multipliers: Array  # of the sides, in the order they were added


def side_terms(sides: Array, events: Array) -> Array:
    """(1 + n_levels, s): what the slack and each level count in the rows of these sides. See `MasterLP`."""
    terms = np.zeros((2 + events.max(initial=-1), len(sides)))
    is_lower, rates = np.divmod(sides, len(events))
    paired = np.flatnonzero(events[rates] >= 0)
    terms[0] = -1.0
    terms[0, paired] = np.where(is_lower[paired], 0.0, -1.0)
    terms[1 + events[rates[paired]], paired] = np.where(is_lower[paired], 1.0, -1.0)
    return terms


class MasterLP:
    """Minimises `errors @ weights + bound * slack`, with each side's mixed excess at most the slack.

    Each of m rates has an upper side, numbered from 0, and a lower side, numbered from m.

    Parameters
    ----------
    bound : float
        The price of a unit of slack.
    events : (m,) array
        Numbers the sets of rates that are compared pairwise, and is -1 for a rate whose sides stand alone. In a set
        the limit is on any upper plus any lower side. One free level per set says that in a row for each side:
        `upper - level <= slack` and `lower + level <= 0`.
    """

    def __init__(self, bound: float, events: Array) -> None:
        self._events = events
        n_levels = int(events.max(initial=-1)) + 1
        self._first_member = 1 + n_levels  # the columns are the slack, the levels and the members
        self._model = Model(np.ones(1), np.ones(1))  # the first row makes the weights add up to 1
        costs = np.append(bound, np.zeros(n_levels))
        lower = np.append(0.0, np.full(n_levels, -INFINITY))
        self._model.add_columns(costs, lower, INFINITY, Entries.of_columns(np.zeros((len(costs), 1))))

    def add_members(self, errors: Array, excesses: Array) -> None:
        """errors: (k,). excesses: (k, the sides so far)."""
        columns = np.column_stack([np.ones(len(errors)), excesses])
        self._model.add_columns(errors, 0.0, INFINITY, Entries.of_columns(columns))

    def add_sides(self, sides: Array, excesses: Array) -> None:
        """sides: (s,). excesses: (the members so far, s)."""
        entries = Entries.of_columns(np.concatenate([side_terms(sides, self._events), excesses]))
        self._model.add_rows(np.full(len(sides), -INFINITY), np.zeros(len(sides)), entries)

    def solve(self) -> MasterOptimum:
        values, duals = self._model.solve()
        weights = values[self._first_member :]
        return MasterOptimum(
            np.where(weights > LEAST_WEIGHT, weights, 0.0), max(float(values[0]), 0.0), np.maximum(-duals[1:], 0.0)
        )
