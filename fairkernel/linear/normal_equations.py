"""Weighted least squares on dense columns, from one pass for their products."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.support.threads import map_blocks, row_blocks, serial_blas

WEAKEST_DIRECTION = 1e-6  # of the strongest. The products hold its square, which is still well above their rounding

_SAMPLE_ROWS = 64  # the origin only keeps digits from being lost, and the means are taken off exactly
_BLOCK_ENTRIES = 1 << 17  # centred at a time, so that the copy stays in cache
_ROWS_PER_COLUMN = 16  # each block returns a matrix of products, which must stay small beside its rows


class LeastSquares(NamedTuple):
    coef: Array  # (d,): the shortest of those that fit best
    intercept: float
    rank: int
    singular_values: Array  # (d,), in descending order


def _origin(X: Array, target: Array, weights: Array | None) -> Array:
    """(d + 1,): a value near the middle of each column and of the target. A constant column's is exactly its own."""
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    some = rows[:: len(rows) // _SAMPLE_ROWS + 1]
    sample = np.column_stack([X[some], target[some]]).astype(float)
    return np.asarray(np.sort(sample, axis=0)[len(some) // 2])


def least_squares(X: Array, target: Array, weights: Array | None, fit_intercept: bool) -> LeastSquares:
    """X is (n, d), and the others are (n,). Directions weaker than `WEAKEST_DIRECTION` are left out."""
    n_rows, n_columns = X.shape
    blocks = row_blocks(n_rows, max(_BLOCK_ENTRIES // n_columns, _ROWS_PER_COLUMN * n_columns))
    origin = _origin(X, target, weights) * fit_intercept

    def products_of(rows: slice) -> Array:
        columns = np.empty((n_columns + 2, rows.stop - rows.start))
        np.subtract(X[rows].T, origin[:-1, None], out=columns[:n_columns])
        np.subtract(target[rows], origin[-1], out=columns[n_columns])
        columns[-1] = 1.0
        if weights is not None:
            columns *= np.sqrt(weights[rows])
        return columns @ columns.T

    with serial_blas():
        products = np.sum(map_blocks(products_of, blocks), axis=0)
        means = products[-1, :-1] / products[-1, -1] * fit_intercept
        scatter = products[:-1, :-1] - np.outer(means, means) * products[-1, -1]
        squares, directions = np.linalg.eigh(scatter[:-1, :-1])
    is_kept = squares > WEAKEST_DIRECTION**2 * max(squares[-1], 0.0)
    kept = directions[:, is_kept]
    coef = kept @ (scatter[-1, :-1] @ kept / squares[is_kept])
    centre = origin + means
    intercept = float(centre[-1] - centre[:-1] @ coef)
    return LeastSquares(coef, intercept, int(is_kept.sum()), np.sqrt(np.maximum(squares[::-1], 0.0)))
