"""The instance-weight LP: the cheapest x with `0 <= x <= sizes` and `columns.T @ x <= limits`."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.lp.highs import INFINITY, Entries, InfeasibleError, Model


class Removal(NamedTuple):
    feasible: bool
    amounts: Array
    duals: Array  # not negative; when infeasible, the mix of the limits that cannot be met


def least_removal(columns: Array, costs: Array, sizes: Array, limits: Array, guess: Removal | None = None) -> Removal:
    """columns: (n, k). costs, sizes: (n,). limits: (k,). A good `guess` at the duals saves most of the work."""
    (n, k), identity = columns.shape, np.eye(len(limits))

    def solve(costs: Array, feasible: bool) -> Removal:
        # Pricing the guess into the costs changes no optimum, and makes the simplex method start from it.
        start = guess.duals if guess is not None and guess.feasible == feasible else np.zeros(k)
        model = Model(limits, limits)
        model.add_columns(costs + columns @ start, 0.0, sizes, Entries.of_columns(columns))
        model.add_columns(start, 0.0, INFINITY, Entries.of_columns(identity))
        if not feasible:  # one more column loosens every limit, and only it has a cost
            model.add_columns(1 - start.sum(keepdims=True), 0.0, INFINITY, Entries.of_columns(np.full((1, k), -1.0)))
        values, duals = model.solve()
        return Removal(feasible or values[-1] <= 1e-9, values[:n], np.maximum(start - duals, 0.0))

    if guess is not None and not guess.feasible and not (nearest := solve(np.zeros(n), False)).feasible:
        return nearest
    try:
        return solve(costs, True)
    except InfeasibleError:
        return solve(np.zeros(n), False)._replace(feasible=False)
