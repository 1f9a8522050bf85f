"""A user's X checked and read as a matrix of numbers."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import as_array, is_sparse, row_count
from fairkernel.data.features import canonical_csr


def not_finite(name: str = "X") -> ValueError:
    return ValueError(
        f"{name} holds NaN, infinity or values too large to square, which logistic regression cannot use. "
        "Impute or rescale them, or choose a learner that accepts them."
    )


def numeric_matrix(X: Any, name: str = "X") -> Any:
    """X as a 2-D array of numbers or a CSR matrix, without a copy where it is one."""
    row_count(X, name)
    if np.ma.is_masked(X):
        raise not_finite(name)
    if is_sparse(X):
        matrix = canonical_csr(X)
    elif hasattr(X, "dtypes"):
        matrix = _frame_values(X)
    else:
        matrix = as_array(X)
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if matrix.dtype.kind not in "biuf":
        try:
            if matrix.dtype.kind in "mM":
                raise ValueError("it holds dates")
            matrix = matrix.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{name} must be numeric for logistic regression: {error}. Encode it first, or use a Pipeline."
            ) from error
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D; got shape {matrix.shape}. Reshape your data to one row per example.")
    if not matrix.shape[1]:
        raise ValueError(f"{name} has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required.")
    return matrix


def _frame_values(frame: Any) -> Array:
    # pandas would box every entry of a frame that mixes booleans and numbers.
    if hasattr(frame, "iloc") and frame.ndim == 2 and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        single = all(dtype == np.float32 for dtype in frame.dtypes)
        return np.asarray(frame.to_numpy(np.float32 if single else np.float64))
    return np.asarray(frame)


def densified(matrix: Any) -> Any:
    """A sparse matrix that is two thirds full is no larger as an array, and three times quicker to read."""
    n_rows, n_columns = matrix.shape
    return matrix.toarray() if is_sparse(matrix) and 3 * matrix.nnz >= 2 * n_rows * n_columns else matrix


def design_matrix(X: Any) -> Any:
    """X as the logistic kernels read it best."""
    return densified(numeric_matrix(X))
