"""What we do with X without interpreting it: take rows, and give each row a stable random number."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import (
    MissingValueError,
    frozen,
    is_frame,
    is_missing,
    library,
    row_count,
    split_columns,
)
from fairkernel.data.columns import is_sparse as is_sparse
from fairkernel.data.group_columns import read_group_columns
from fairkernel.data.values import equal_number, naive_utc, parts, plain
from fairkernel.kernels.encoding import hash_dense, hash_sparse, spread_uniforms
from fairkernel.support.errors import checked
from fairkernel.support.threads import fill_blocks

_EXACT_INTEGERS = 2**53  # from here on, neighbouring integers share a float64
_DIGEST_BYTES = 6  # the most whole bytes that a float64 holds exactly
_SPREAD_STEP = (5**0.5 - 1) / 2  # the golden ratio's fraction, by which `spread_uniforms` steps
_HELD_MODELS = ("steps", "estimator", "estimators", "regressor")  # the names that scikit-learn's wrappers use
_BLOCK_ENTRIES = 1 << 20  # hashed at a time: this bounds the copy that a block may need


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


def _as_number(value: Any) -> float:
    """Any entry as a float that stands for it alone, the same in every process."""
    if isinstance(value, Decimal):
        value = equal_number(value)
    elif isinstance(value, np.datetime64 | np.timedelta64):
        value = plain(value)
    is_huge_integer = isinstance(value, int | np.integer) and abs(int(value)) >= _EXACT_INTEGERS
    if isinstance(value, Real | np.bool_) and not is_huge_integer:
        return float(value)
    if not hasattr(value, "__len__") and is_missing(value):
        return np.nan
    # Times are spelled as they are when a NumPy column holds them.
    if isinstance(value, date):
        value = naive_utc(value)
    elif isinstance(value, timedelta):
        value = timedelta(value.days, value.seconds, value.microseconds)
    content = value.tobytes() if isinstance(value, np.ndarray) else str(value).encode(errors="surrogatepass")
    return float(int.from_bytes(blake2b(content, digest_size=_DIGEST_BYTES).digest()))


def _from_list(values: Any) -> Array:
    """Plain numbers as such. Anything else stays an object, since NumPy would turn it into text or round it."""
    with suppress(TypeError, ValueError):
        if not isinstance(values[0], str):
            array = np.array(values)
            if array.dtype.kind in "biuf" and not (abs(array) >= _EXACT_INTEGERS).any():
                return array
    return np.array(values, object)


def _is_exact_as_float(array: Array) -> bool:
    if array.dtype.kind in "iu":
        return max(-int(array.min()), int(array.max())) < _EXACT_INTEGERS
    return array.dtype.kind in "bf"


def _as_numbers(values: Any) -> Array:
    array = _from_list(values) if isinstance(values, list | tuple) else np.asarray(values)
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[us]").astype(object)
    if _is_exact_as_float(array):
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    entries = array.ravel().tolist()
    texts = {entry for entry in entries if type(entry) is str}
    number_of = {text: _as_number(text) for text in texts}  # each text is hashed once
    floats = [number_of[entry] if type(entry) is str else _as_number(entry) for entry in entries]
    return np.array(floats).reshape(array.shape)


def row_hashes(X: Any) -> Array:
    """A hash of each row's values, whatever container or numeric type holds them."""
    hashes = np.zeros(row_count(X, "X"), np.uint64)
    first_column = 0
    if is_sparse(X):
        matrix = canonical_csr(X)
        data = frozen(matrix.data.astype(np.float64, copy=False))
        checked(-hash_sparse(data, frozen(matrix.indices), frozen(matrix.indptr), hashes))
        return hashes
    all_floats = library(X) == "pandas" and is_frame(X) and all(dtype == np.float64 for dtype in X.dtypes)
    by_column = (is_frame(X) and not all_floats) or isinstance(X, dict)
    pieces = split_columns(X, "X") if by_column else [X]
    for part in pieces:
        values = _as_numbers(part).reshape(len(hashes), -1)
        fill_blocks(
            lambda block, out, first=first_column: hash_dense(frozen(block), first, out),
            values,
            hashes,
            size=max(_BLOCK_ENTRIES // max(values.shape[1], 1), 1),
        )
        first_column += values.shape[1]
    return hashes


def check_ids(row_ids: Any) -> None:
    """Refuse missing ids: their rows would all share one draw, and so one decision."""
    columns = read_group_columns(row_ids, "row_ids").columns
    rows = [int(missing.argmax()) for missing in map(_missing_rows, columns) if missing.any()]
    if rows:
        raise MissingValueError("row_ids", min(rows))


def _missing_rows(column: Any) -> Array:
    if library(column) == "pyarrow" and column.null_count:  # NumPy does not see the nulls of a dictionary
        return np.asarray(column.is_null(nan_is_null=True))
    if isinstance(column, list | tuple):
        entries = column
    else:
        array = np.asarray(column)
        if array.dtype.kind == "U":  # NumPy spells a NaN among strings this way
            return np.asarray(array == "nan")
        if array.dtype.kind not in "OT":
            return np.asarray(array != array)
        entries = array.tolist()
    if set(map(type, entries)) <= {str, int}:
        return np.zeros(len(entries), bool)
    return np.array([any(map(is_missing, parts(entry))) for entry in entries], bool)


def uniforms(hashes: Array, seed: int, *, spread: bool = True) -> Array:
    """A number in [0, 1) per row, fixed by its hash and the seed. With `spread`, equal rows spread out evenly."""
    out = np.empty(len(hashes))
    table_size = 1 << (len(hashes) * 3 // 2).bit_length()  # a power of two, at most two thirds full
    table = np.zeros(table_size if spread else 0, np.uint32)
    checked(-spread_uniforms(hashes, np.uint64(seed), table, out))
    return out


def stepped_on(draws: Array, n_earlier: Array) -> Array:
    """The spread `uniforms` of rows that come after so many more copies."""
    return np.asarray((draws + n_earlier * _SPREAD_STEP % 1) % 1)
