"""The instance-weight LP: the cheapest x with `0 <= x <= sizes` and `columns.T @ x <= limits`."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.lp.highs import INFINITY, Entries, InfeasibleError, Model


class Removal(NamedTuple):
    feasible: bool
    amounts: Array
    duals: Array  # not negative; when infeasible, the mix of the limits that cannot be met


def removal_by_highs(columns: Array, costs: Array, sizes: Array, limits: Array) -> Removal:
    """Solve the LP, or find the amounts that break its limits least.

    Parameters
    ----------
    columns : (n, k) array
    costs, sizes : (n,) arrays
    limits : (k,) array
    """
    n, k = columns.shape

    def solve(costs: Array, feasible: bool) -> Removal:
        model = Model(np.full(k, -INFINITY), limits)
        model.add_columns(costs, 0.0, sizes, Entries.of_columns(columns))
        if not feasible:  # one more column loosens every limit, and only it has a cost
            model.add_columns(np.ones(1), 0.0, INFINITY, Entries.of_columns(np.full((1, k), -1.0)))
        values, duals = model.solve()
        return Removal(feasible, values[:n], np.maximum(-duals, 0.0))

    try:
        return solve(costs, True)
    except InfeasibleError:
        return solve(np.zeros(n), False)
