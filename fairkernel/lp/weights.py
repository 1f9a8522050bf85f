"""The instance-weight LP: the cheapest x with `0 <= x <= sizes` and `columns.T @ x <= limits`."""

from typing import NamedTuple

import numpy as np

from fairkernel.lp.highs import INFINITY, Array, Entries, InfeasibleError, Model


class Removal(NamedTuple):
    feasible: bool
    amounts: Array
    duals: Array  # not negative; when infeasible, the mix of the limits that cannot be met


def least_removal(columns: Array, costs: Array, sizes: Array, limits: Array) -> Removal:
    """columns: (n, k). costs, sizes: (n,). limits: (k,)."""
    k = len(limits)

    def model_with(costs: Array) -> Model:
        model = Model(np.full(k, -INFINITY), limits)
        model.add_columns(costs, 0.0, sizes, Entries.of_columns(columns))
        return model

    try:
        amounts, duals = model_with(costs).solve()
        return Removal(True, amounts, np.maximum(-duals, 0.0))
    except InfeasibleError:
        nearest = model_with(np.zeros(len(costs)))
        nearest.add_columns(np.ones(1), 0.0, INFINITY, Entries.of_columns(np.full((1, k), -1.0)))
        amounts, duals = nearest.solve()
        return Removal(False, amounts[:-1], np.maximum(-duals, 0.0))
