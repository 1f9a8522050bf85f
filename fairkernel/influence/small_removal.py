"""The instance-weight LP on a few thousand columns, by a kernel that takes a small part of HiGHS's time.

Its answer is checked against the rows and the duals. If it fails, HiGHS takes over.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels.dual_simplex import dual_pivots
from fairkernel.lp.weights import Removal, removal_by_highs

_ROUNDING = 1e-9  # as HiGHS is set to allow
_PIVOTS_PER_ROW = 100  # it takes about five, unless tied pivots cycle


def least_removal(columns: Array, costs: Array, sizes: Array, limits: Array) -> Removal:
    """The cheapest x with `0 <= x <= sizes` and `x @ columns <= limits`, or else the x that breaks the limits least.

    Parameters
    ----------
    columns : (n, k) array
    costs, sizes : (n,) arrays
    limits : (k,) array
    """
    return (
        _cheapest(columns, costs, sizes, limits)
        or _least_broken(columns, sizes, limits)
        or removal_by_highs(columns, costs, sizes, limits)
    )


def _cheapest(columns: Array, costs: Array, sizes: Array, limits: Array) -> Removal | None:
    optimum = _checked_optimum(columns, costs, sizes, limits)
    return None if optimum is None else Removal(True, *optimum)


def _least_broken(columns: Array, sizes: Array, limits: Array) -> Removal | None:
    """One more column loosens every limit, and only it has a cost. None unless it proves to be needed."""
    n, k = columns.shape
    most_needed = 1 + (sizes @ np.abs(columns) - limits).max(initial=0)
    loosened = np.vstack([columns, np.full(k, -1.0)])
    optimum = _checked_optimum(loosened, np.append(np.zeros(n), 1.0), np.append(sizes, most_needed), limits)
    if optimum is None or optimum[0][-1] <= _ROUNDING:
        return None
    return Removal(False, optimum[0][:-1], optimum[1])


def _checked_optimum(columns: Array, costs: Array, sizes: Array, limits: Array) -> tuple[Array, Array] | None:
    """The amounts, (n,), and the duals, (k,)."""
    n, k = columns.shape
    matrix = np.empty((k, n + k))  # with a slack for each limit: they are the first basis
    matrix[:, :n] = columns.T
    matrix[:, n:] = inverse = np.eye(k)
    uppers = np.concatenate([sizes, np.full(k, np.inf)])
    prices = np.concatenate([costs, np.zeros(k)])
    values = np.empty(n + k)
    scratch = np.empty(n + k, np.int64), np.empty((4, n + k))
    if (
        dual_pivots(matrix, limits, uppers, prices, np.arange(n, n + k), inverse, _PIVOTS_PER_ROW * k, *scratch, values)
        < 0
    ):
        return None

    amounts = np.minimum(np.maximum(values[:n], 0.0), sizes)
    duals = np.maximum(prices[n:], 0.0)
    allowed = _ROUNDING * (1 + amounts @ np.abs(columns))
    lower_bound = sizes @ np.minimum(costs + columns @ duals, 0.0) - duals @ limits
    is_optimal = costs @ amounts - lower_bound <= _ROUNDING + duals @ allowed
    return (amounts, duals) if is_optimal and (amounts @ columns <= limits + allowed).all() else None
