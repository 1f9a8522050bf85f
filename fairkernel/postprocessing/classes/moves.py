"""The LP that moves shares of bands away from their usual classes.

It has no variable for a rate or a usual class. The simplex method would spend a pivot on each of them, and the cost of
a pivot also grows with the groups.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.lp.highs import INFINITY, Entries, Model
from fairkernel.lp.mixture import LimitRows
from fairkernel.reduction.master import LARGEST_BOUND


class Moved(NamedTuple):
    shares: Array  # of its band, for each move in the order they were added
    prices: Array  # (m,): what the limits add to the cost of a unit of each rate
    is_met: bool


class MovesLP:
    """Minimises the cost of the moves plus `LARGEST_BOUND` times the slack. Each solve goes on from the last.

    Parameters
    ----------
    limits : LimitRows
        Over m rates, and then the helpers.
    usual_rates : (m,) array
        The rates before any move.
    """

    def __init__(self, limits: LimitRows, usual_rates: Array) -> None:
        n_rates = len(usual_rates)
        # Moves get cheaper as the groups get more. HiGHS perturbs costs by a fixed amount, which must not drown them.
        self._cost_scale = float(n_rates)
        self._slack = limits.n_helpers  # the columns are the helpers, the slack and the moves
        self._bands = np.empty(0, np.int64)  # of each move

        is_on_rate = limits.entries.columns < n_rates
        rows, rates, slopes = limits.entries.where(is_on_rate)
        self._slopes = csr_array((slopes, (rates, rows)), shape=(n_rates, len(limits.lower)))
        used = self._slopes.T @ usual_rates
        self._model = Model(limits.lower - used, limits.upper - used, has_fine_costs=True)

        on_helpers = limits.entries.where(~is_on_rate)
        relaxed = np.flatnonzero(limits.relaxed)
        on_slack = Entries(relaxed, np.full(len(relaxed), self._slack), np.full(len(relaxed), -1.0))
        entries = Entries.joined([on_helpers._replace(columns=on_helpers.columns - n_rates), on_slack])
        costs = np.append(np.zeros(limits.n_helpers), LARGEST_BOUND * self._cost_scale)
        self._model.add_columns(costs, np.append(np.full(limits.n_helpers, -INFINITY), 0.0), INFINITY, entries)

    def add_moves(self, bands: Array, changes: Any, costs: Array) -> None:
        """What moving all of each band adds to the rates, sparse (n, m), and to the cost."""
        terms = (changes @ self._slopes).tocoo()
        self._model.add_columns(costs * self._cost_scale, 0.0, 1.0, Entries(terms.col, terms.row, terms.data))
        self._bands = np.append(self._bands, bands)

        # A band's moves add up to 1 at most. For a lone move its bound says so, at no cost to a pivot.
        counts = np.bincount(self._bands)
        needs_row = np.zeros(len(counts), bool)
        needs_row[bands] = counts[bands] > 1
        moves = np.flatnonzero(needs_row[self._bands])
        rows = needs_row.cumsum()[self._bands[moves]] - 1
        ones = np.ones(needs_row.sum())
        self._model.add_rows(-INFINITY * ones, ones, Entries(rows, self._slack + 1 + moves, np.ones(len(moves))))

    def solve(self) -> Moved:
        values, duals = self._model.solve()
        prices = self._slopes @ duals[: self._slopes.shape[1]] / -self._cost_scale
        return Moved(values[self._slack + 1 :], prices, bool(values[self._slack] <= 0))
