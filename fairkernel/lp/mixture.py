"""The best mixture of classifiers under linear limits on its cell means."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.lp.highs import INFINITY, Entries, Model
from fairkernel.lp.master import LEAST_WEIGHT

_PRESOLVE_FROM_LIMITS = 3000  # from about here, taking out the cell variables saves more time than it takes


class LimitRows(NamedTuple):
    """`lower <= entries @ (cell means, free helper variables) - slack * relaxed <= upper`."""

    entries: Entries
    lower: Array
    upper: Array
    relaxed: Array  # 1 for each row that the slack may loosen
    n_helpers: int


def with_cost_limit(limits: LimitRows, cell_costs: Array, most: float) -> LimitRows:
    """The limits and `cell_costs @ means <= most`, none of which the slack may loosen."""
    n_limits = len(limits.lower)
    cells = np.flatnonzero(cell_costs)
    entries = Entries.joined([limits.entries, Entries(np.full(len(cells), n_limits), cells, cell_costs[cells])])
    lower = np.append(limits.lower, -INFINITY)
    return LimitRows(entries, lower, np.append(limits.upper, most), np.zeros(n_limits + 1), limits.n_helpers)


class MixtureOptimum(NamedTuple):
    weights: Array
    slack: float
    multipliers: Array  # of the limits


class MixtureLP:
    """Minimises `cell_costs @ means + bound * slack`.

    The cell means are variables, so the limits stay sparse however many members join. Members belong to parts
    that cover separate cells, and the weights within each part add up to 1.

    Parameters
    ----------
    cell_costs : (n_cells,) array
    limits : LimitRows
    bound : float
        The price of a unit of slack.
    n_parts : int
    """

    def __init__(self, cell_costs: Array, limits: LimitRows, bound: float, n_parts: int = 1) -> None:
        n_cells = len(cell_costs)
        n_limits = len(limits.lower)
        self._n_cells = n_cells
        self._n_limits = n_limits
        self._slack = n_cells + limits.n_helpers  # the columns are the cells, the helpers, the slack and the members
        self.cell_prices = cell_costs  # with what the limits add to them, as of the last solve
        equalities = np.r_[np.zeros(n_cells), np.ones(n_parts)]
        presolve = n_limits >= _PRESOLVE_FROM_LIMITS
        self._model = Model(np.r_[limits.lower, equalities], np.r_[limits.upper, equalities], presolve)
        cells = np.arange(n_cells)
        relaxed = np.flatnonzero(limits.relaxed)
        on_cells = Entries(n_limits + cells, cells, np.full(n_cells, -1.0))  # each equals its members' mixed mean
        on_slack = Entries(relaxed, np.full(len(relaxed), self._slack), np.full(len(relaxed), -1.0))
        entries = Entries.joined([limits.entries, on_cells, on_slack])
        costs = np.r_[cell_costs, np.zeros(limits.n_helpers), bound]
        self._model.add_columns(costs, np.r_[np.full(self._slack, -INFINITY), 0.0], INFINITY, entries)

    def add_members(self, means: Entries, parts: Array, costs: Array | None = None) -> None:
        """`means` has a row per cell and a column per new member. `costs` are added per unit of their weights."""
        entries = Entries(
            self._n_limits + np.concatenate([means.rows, self._n_cells + parts]),
            np.concatenate([means.columns, np.arange(len(parts))]),
            np.concatenate([means.values, np.ones(len(parts))]),
        )
        self._model.add_columns(np.zeros(len(parts)) if costs is None else costs, 0.0, INFINITY, entries)

    def solve(self) -> MixtureOptimum:
        values, duals = self._model.solve()
        self.cell_prices = -duals[self._n_limits : self._n_limits + self._n_cells]
        weights = values[self._slack + 1 :]
        return MixtureOptimum(
            np.where(weights > LEAST_WEIGHT, weights, 0.0),
            max(float(values[self._slack]), 0.0),
            -duals[: self._n_limits],
        )

    def has_one_optimum(self) -> bool:
        """After `solve`. False may also mean that it cannot be told."""
        return self._model.has_one_optimum()
