"""The quadratic program of one step, solved in its dual, which is non-negative least squares."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from fairkernel.arrays import Array

_ROWS_AT_ONCE = 96  # the dual's cost is cubic, and up to here it is less than that of choosing rows
_MOST_ROUNDS = 4  # of adding broken rows. The next step starts with those that these found
_LEAST_SOFTNESS = 1e-11  # of the largest diagonal entry, so that dependent rows can be factorised
_PIVOTS_PER_ROW = 30  # ten times SciPy's default, which degenerate problems can exceed


class Solution(NamedTuple):
    step: Array
    multipliers: Array


def solve_step(gradient: Array, rows: Array, excesses: Array, softness: Array, likely: Array) -> Solution:
    """Minimise `gradient @ z + |z|^2 / 2 + sum(max(excesses + rows @ z, 0)^2 / softness) / 2`.

    Parameters
    ----------
    gradient : (k,) array
    rows : (r, k) array
    excesses, softness : (r,) arrays
    likely : (r,) bool array
        The rows that will probably bind.
    """
    free_excesses = excesses - rows @ gradient
    if len(rows) <= _ROWS_AT_ONCE:
        multipliers = _dual(rows, free_excesses, softness)
        return Solution(-gradient - multipliers @ rows, multipliers)

    multipliers = np.zeros(len(rows))
    is_chosen = likely.copy()
    remaining = excesses
    for _ in range(_MOST_ROUNDS):
        broken = np.flatnonzero((remaining > 0) & ~is_chosen)
        worst_first = broken[np.argsort(-remaining[broken], kind="stable")]
        is_chosen[worst_first[:_ROWS_AT_ONCE]] = True
        if is_chosen.any():
            multipliers[is_chosen] = _dual(rows[is_chosen], free_excesses[is_chosen], softness[is_chosen])
        step = -gradient - multipliers @ rows
        remaining = excesses + rows @ step
        if not (remaining[~is_chosen] > 0).any():
            break
    return Solution(step, multipliers)


def _dual(rows: Array, excesses: Array, softness: Array) -> Array:
    matrix = rows @ rows.T
    diagonal = matrix.diagonal()
    np.fill_diagonal(matrix, diagonal + np.maximum(softness, _LEAST_SOFTNESS * diagonal.max()))
    factor, _ = dpotrf(matrix)
    target, _ = dtrtrs(factor, excesses, trans=1)
    return np.asarray(nnls(factor, target, maxiter=_PIVOTS_PER_ROW * len(rows))[0])
