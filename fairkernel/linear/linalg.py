"""Gram matrices, and solves with them that survive unscaled and collinear columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fairkernel.arrays import Array
from fairkernel.linear.design import not_finite

Solve = Callable[[Array], Array]  # from a vector b to the x with `matrix @ x = b`

_FIRST_RIDGE = 1e-13  # just above the rounding in a matrix with a unit diagonal
_RIDGE_GROWTH = 100  # few retries, since each is a factorisation
_DENSE_ROW = 0.05  # from this share of nonzeros on, BLAS beats a sparse product
_CHUNK_ROWS = 512  # enough for BLAS to reach full speed


def cholesky_solver(matrix: Array, diagonal: Array) -> Solve:
    """Factorise the positive semidefinite `matrix`, (k, k), with `diagonal`, (k,), in place of its own.

    The solver also takes (m, k), which is m vectors.
    """
    if not np.isfinite(diagonal).all():
        raise not_finite()
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))  # so that the columns' units do not matter
    scaled = matrix * scale
    scaled *= scale[:, None]
    ridge = _FIRST_RIDGE
    while True:
        np.fill_diagonal(scaled, 1 + ridge)
        factor, failed = dpotrf(scaled, lower=True, clean=False)
        if not failed:
            return lambda vector: scale * dpotrs(factor, (scale * vector).T, lower=True)[0].T
        ridge *= _RIDGE_GROWTH  # collinear columns made the matrix singular to rounding


def gram(matrix: Any) -> Array:
    """`matrix.T @ matrix` as an array, for an array or a SciPy sparse array."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix.T @ matrix)
    matrix = matrix.tocsr()
    is_dense = np.diff(matrix.indptr) > _DENSE_ROW * matrix.shape[1]
    sparse_rows = matrix[np.flatnonzero(~is_dense)]
    result: Array = (sparse_rows.T @ sparse_rows).toarray()
    dense_rows = np.flatnonzero(is_dense)
    for start in range(0, len(dense_rows), _CHUNK_ROWS):
        chunk = matrix[dense_rows[start : start + _CHUNK_ROWS]].toarray()
        result += chunk.T @ chunk
    return result
