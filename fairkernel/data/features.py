"""What we do with X without interpreting it: take, copy and stack its rows."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import is_sparse as is_sparse
from fairkernel.data.columns import library

_HELD_MODELS = ("steps", "estimator", "estimators", "regressor")  # the names that scikit-learn's wrappers use


def canonical_csr(X: Any) -> Any:
    """CSR with ascending, unrepeated columns in each row. The caller's matrix is never changed."""
    matrix = X.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def spare_copy(X: Any) -> Any:
    """For a user's transformer, which may change its input in place although the rows are needed again."""
    return X.copy() if is_sparse(X) else copy.copy(X)


def rows_for(model: Any, X: Any) -> Any:
    """X, or a spare copy if the model holds others, among which a user's transformer may be."""
    return spare_copy(X) if any(hasattr(model, name) for name in _HELD_MODELS) else X


def take_rows(X: Any, rows: Array) -> Any:
    """Those rows, in the same kind of container."""
    if is_sparse(X):
        return X.tocsr()[rows].asformat(X.format)
    if library(X) in ("pandas", "pyarrow"):
        return X.take(rows)
    if isinstance(X, dict):
        return {name: take_rows(column, rows) for name, column in X.items()}
    if isinstance(X, list | tuple | range):
        taken = map(X.__getitem__, rows.tolist())
        return tuple(taken) if isinstance(X, tuple) else list(taken)
    return X[rows] if hasattr(X, "__getitem__") else np.asarray(X)[rows]


def stacked_rows(parts: Sequence[Any]) -> Any:
    """The rows of several shards' containers, one after another."""
    if any(map(is_sparse, parts)):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")
    if library(parts[0]) == "pandas":
        return _stacked_frames(parts)
    return np.concatenate(parts)


def _stacked_frames(parts: Sequence[Any]) -> Any:
    """pandas would turn a categorical column into a plain one if the parts list different categories."""
    import pandas

    stacked = pandas.concat(parts)
    if stacked.ndim == 1:
        return stacked.astype("category") if parts[0].dtype.name == "category" else stacked
    return stacked.astype({name: "category" for name, dtype in parts[0].dtypes.items() if dtype.name == "category"})
