"""A stable random number for each row, from its values or its id."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import (
    MissingValueError,
    frozen,
    is_frame,
    is_missing,
    is_sparse,
    library,
    row_count,
    split_columns,
)
from fairkernel.data.entry_numbers import as_numbers
from fairkernel.data.features import canonical_csr
from fairkernel.data.group_columns import read_group_columns
from fairkernel.data.values import parts
from fairkernel.kernels.encoding import hash_dense, hash_sparse, spread_uniforms
from fairkernel.support.errors import checked
from fairkernel.support.threads import fill_blocks

_SPREAD_STEP = (5**0.5 - 1) / 2  # the golden ratio's fraction, by which `spread_uniforms` steps
_BLOCK_ENTRIES = 1 << 20  # hashed at a time: this bounds the copy that a block may need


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
        values = as_numbers(part).reshape(len(hashes), -1)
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
