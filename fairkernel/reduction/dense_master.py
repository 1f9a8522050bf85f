"""The master problem with few sides, as one dense LP over the whole pool.

A call of HiGHS costs more than a small logistic fit. Here a compiled simplex method goes on from the last basis.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels.simplex import simplex_pivots
from fairkernel.lp.master import LEAST_WEIGHT, MasterOptimum, side_terms

_PIVOTS_PER_ROW = 30  # a solve from nothing takes about five, so this many mean that it is cycling
_LEEWAY = 1e-10  # while pivoting, each side is loosened by its own share of this, since tied pivots can cycle
_ROW_ROUNDING = 1e-9  # as for HiGHS
_COST_ROUNDING = 1e-8  # of a basic column's reduced cost, which should be zero


class DenseMaster:
    """The LP of `MasterLP`, with all of its sides and the same parameters.

    The first row makes the weights add up to 1. The columns are a stand-in member, each side's room, the slack, each
    level with either sign, and the members. The stand-in meets every side, which gives a first basis, and costs too
    much to stay.
    """

    def __init__(self, bound: float, events: Array) -> None:
        n_sides = 2 * len(events)
        terms = side_terms(np.arange(n_sides), events)
        helpers = np.concatenate([terms, -terms[1:]])
        uneven = 1 / np.sqrt(np.arange(1, n_sides + 1))
        self._leeway = _LEEWAY * uneven
        self._exact_rows = np.append(1.0, -self._leeway)  # right-hand sides that take the leeway back
        self._bound = bound
        self._slack = n_sides + 1
        self._first_member = self._slack + len(helpers)
        self._columns = np.eye(self._first_member, n_sides + 1)
        self._columns[0, 1:] = -uneven
        self._columns[self._slack :, 1:] = helpers
        self._costs = np.zeros(self._first_member)
        self._costs[self._slack] = bound
        self._basis = np.arange(n_sides + 1)
        self._inverse = np.eye(n_sides + 1)
        self._inverse[1:, 0] = uneven

    @property
    def n_members(self) -> int:
        return len(self._costs) - self._first_member

    def add_members(self, errors: Array, excesses: Array) -> None:
        """errors: (k,). excesses: (k, 2 m)."""
        if not self.n_members:
            # The first member and this much slack leave every side, and every pair, more room than the stand-in.
            enough_slack = 2 * (np.abs(excesses[0]).max(initial=0.0) + 1)
            self._costs[0] = errors[0] + self._bound * enough_slack + 1
        added = np.column_stack([np.ones(len(errors)), excesses - self._leeway])
        self._columns = np.concatenate([self._columns, added])
        self._costs = np.concatenate([self._costs, errors])

    def solve(self) -> MasterOptimum | None:
        """None if the pivots did not end, or if rounding has spoilt their answer."""
        n_columns, n_rows = self._columns.shape
        gainers = np.empty(n_columns, np.int64)
        work = np.empty((2, n_rows))
        most_pivots = _PIVOTS_PER_ROW * n_rows
        if simplex_pivots(self._columns, self._costs, self._basis, self._inverse, most_pivots, gainers, work) < 0:
            return None
        values = np.zeros(n_columns)
        values[self._basis] = np.maximum(self._inverse @ self._exact_rows, 0.0)
        duals = work[0]
        if not self._is_optimum(values, duals):
            return None
        weights = values[self._first_member :]
        weights[weights <= LEAST_WEIGHT] = 0.0
        return MasterOptimum(weights, float(values[self._slack]), np.maximum(-duals[1:], 0.0))

    def _is_optimum(self, values: Array, duals: Array) -> bool:
        """The kernel has seen that no column gains at these duals. The rest of the proof must not trust its inverse."""
        basic = self._columns[self._basis]
        misses = values[self._basis] @ basic - self._exact_rows
        reduced_costs = self._costs[self._basis] - basic @ duals
        meets_rows = np.abs(misses).max() <= _ROW_ROUNDING and values[0] <= LEAST_WEIGHT
        return bool(meets_rows and np.abs(reduced_costs).max() <= _COST_ROUNDING)
