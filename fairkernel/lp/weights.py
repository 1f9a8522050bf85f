"""The instance-weight LP: the cheapest x with `0 <= x <= sizes` and `columns.T @ x <= limits`."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.lp.highs import INFINITY, Entries, InfeasibleError, Model

_ROUNDING = 1e-9  # the LP's own feasibility tolerance


class Removal(NamedTuple):
    feasible: bool
    amounts: Array
    duals: Array  # not negative; when infeasible, the mix of the limits that cannot be met


def least_removal(columns: Array, costs: Array, sizes: Array, limits: Array, guess: Removal | None = None) -> Removal:
    """Solve the LP, or find the amounts that break its limits least.

    Parameters
    ----------
    columns : (n, k) array
    costs, sizes : (n,) arrays
    limits : (k,) array
    guess : Removal, optional
        A good guess at the duals saves most of the work.
    """
    n, k = columns.shape

    def solve(costs: Array, feasible: bool) -> Removal:
        # Pricing the guess into the costs changes no optimum, and makes the simplex method start from it.
        start = guess.duals if guess is not None and guess.feasible == feasible else np.zeros(k)
        model = Model(limits, limits)
        model.add_columns(costs + columns @ start, 0.0, sizes, Entries.of_columns(columns))
        model.add_columns(start, 0.0, INFINITY, Entries.of_columns(np.eye(k)))
        if not feasible:  # one more column loosens every limit, and only it has a cost
            model.add_columns(1 - start.sum(keepdims=True), 0.0, INFINITY, Entries.of_columns(np.full((1, k), -1.0)))
        values, duals = model.solve()
        return Removal(feasible or values[-1] <= _ROUNDING, values[:n], np.maximum(start - duals, 0.0))

    if guess is not None and not guess.feasible and not (nearest := solve(np.zeros(n), False)).feasible:
        return nearest
    try:
        return solve(costs, True)
    except InfeasibleError:
        return solve(np.zeros(n), False)._replace(feasible=False)
