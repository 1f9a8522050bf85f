"""Gram matrices, and solves with them that survive unscaled and collinear columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri, dtrtrs

from fairkernel.arrays import Array
from fairkernel.linear.design import not_finite

Solve = Callable[[Array], Array]  # from a vector b to the x with `matrix @ x = b`
Product = Callable[[Array], Array]  # from a vector to the matrix times it

_FIRST_RIDGE = 1e-13  # just above the rounding in a matrix with a unit diagonal
_RIDGE_GROWTH = 100  # few retries, since each is a factorisation
_LEAST_TRUSTED_PIVOT = 1e-8  # the first ridge changes a larger one only in its fifth digit
_LEAST_REAL_CURVATURE = 1e-20  # with less, the ridge is needed to keep the gradient's rounding out of the steps
_INVERSE_ITERATIONS = 2  # each leaves of the other directions only the ratio of the pivots
_DENSE_ROW = 0.05  # from this share of nonzeros on, BLAS beats a sparse product
_CHUNK_ROWS = 512  # enough for BLAS to reach full speed


class Cholesky:
    """A `Solve` from the lower `factor` of a matrix whose rows and columns were multiplied by `scale`.

    It also takes (m, k), which is m vectors.
    """

    def __init__(self, factor: Array, scale: Array, ridge: float) -> None:
        self._factor = factor
        self._scale = scale
        self._ridge = ridge
        self.flat = np.empty((0, len(scale)))  # directions whose outer products the factor's inverse lacks

    def __call__(self, vector: Array) -> Array:
        result: Array = self._scale * dpotrs(self._factor, (self._scale * vector).T, lower=True)[0].T
        if len(self.flat):
            result += (vector @ self.flat.T) @ self.flat
        return result

    def root(self) -> Array:
        """Vectors whose outer products add up to the inverse. They keep digits that the inverse itself would lose."""
        return np.vstack([np.tril(dtrtri(self._factor, lower=True)[0]) * self._scale, self.flat])

    def _divided(self, columns: Array, transposed: bool) -> Array:
        return np.asarray(dtrtrs(self._factor, columns, lower=True, trans=transposed)[0])

    def _flattest(self, pivots: Array) -> Array:
        """A direction for each of these small pivots, by inverse iteration. The factor gives each a curvature of 1."""
        basis = np.equal.outer(np.arange(len(self._scale)), pivots).astype(float)
        for _ in range(_INVERSE_ITERATIONS):
            basis, _ = np.linalg.qr(self._divided(self._divided(basis, transposed=True), transposed=False))
        return np.asarray(self._divided(basis, transposed=True).T * self._scale)

    def remeasure(self, product: Product, penalty: Array) -> None:
        """Correct the directions in which nearly collinear columns cancel, as a start and an end time do.

        The matrix holds squares, so rounding and the ridge swamp their curvature. `product` multiplies by the matrix
        without its diagonal `penalty`. It must work from the rows, where the columns cancel before they are squared.
        """
        swamped = np.flatnonzero(self._factor.diagonal() ** 2 < _LEAST_TRUSTED_PIVOT)
        if not len(swamped):
            return
        directions = self._flattest(swamped)
        among = directions @ np.array([product(direction) for direction in directions]).T
        curvatures, turns = np.linalg.eigh(among)
        turns = turns[:, curvatures * self._ridge > _LEAST_REAL_CURVATURE]
        directions = turns.T @ directions
        curvatures, turns = np.linalg.eigh(turns.T @ among @ turns + directions * penalty @ directions.T)
        lacking = np.maximum(1 / curvatures - 1, 0.0)
        self.flat = np.sqrt(lacking)[:, None] * (turns.T @ directions)


def cholesky_solver(matrix: Array, diagonal: Array, ridge: float = _FIRST_RIDGE) -> Cholesky:
    """Factorise the positive semidefinite `matrix`, (k, k), with `diagonal`, (k,), in place of its own."""
    if not np.isfinite(diagonal).all():
        raise not_finite()
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))  # so that the columns' units do not matter
    scaled = matrix * scale
    scaled *= scale[:, None]
    while True:
        np.fill_diagonal(scaled, 1 + ridge)
        factor, failed = dpotrf(scaled, lower=True, clean=False)
        if not failed:
            return Cholesky(factor, scale, ridge)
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
