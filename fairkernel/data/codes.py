"""A column of labels as integer codes, with no copy where it already is one."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import MissingValueError, frozen, holds_arrays, is_missing, library, unwrapped
from fairkernel.data.memberships import refuse_probabilities
from fairkernel.kernels.encoding import factorize, pair_codes
from fairkernel.support.threads import fill_blocks, map_blocks, row_blocks
from fairkernel.support.versions import polars_category_labels

MAX_GROUPS = 65_536  # past this, a column holds ids and not groups
MAX_FLOAT_GROUPS = 1_000  # past this, a float column is a measurement and not a category

_GUESS_FROM_ROWS = 4096  # below this, reading every row is as quick as sampling
_ROWS_SAMPLED = 509  # a prime, so that the stride seldom matches a period in the rows
_SPARE_CODES = 32  # room, besides doubling, for the codes that a sample misses
_UNUSED_CODES = 1024  # integers serve as codes while a table of them is at most this much longer than the column
_MAX_BLOCK_ROWS = 1 << 20  # a maximum is so cheap that only a large block repays a thread


class Coded(NamedTuple):
    """Row i has `labels[codes[i]]`. Labels may be unused, repeated, missing or in any order."""

    codes: Array
    labels: Sequence[Any]


class TooManyValuesError(ValueError):
    def __init__(self, name: str, limit: int) -> None:
        super().__init__(name, limit)

    def __str__(self) -> str:
        return "{} has more than {:,} distinct values. Bin it into groups first.".format(*self.args)


def encode(column: Any, name: str, *, guess: bool = False) -> Coded:
    """With `guess`, the range of integer codes is judged from a sample, and the caller's kernel must check it."""
    if type(column) is not np.ndarray and (source := library(column)):
        column = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}[source](column, name)
    if isinstance(column, Coded):
        codes = _signed(column.codes)
        if not guess and codes.min() < 0:
            raise MissingValueError(name, int((codes < 0).argmax()))
        return Coded(codes, column.labels)
    if not isinstance(column, np.ndarray) or column.dtype.kind in "OT":
        return _from_objects(column.tolist() if isinstance(column, np.ndarray) else column, name)
    if not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder("="))
    if column.dtype.kind == "b":
        return Coded(_signed(column), (False, True))
    if column.dtype.kind in "iu":
        return _from_integers(column, name, guess)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    return _from_bytes(column, name)


def pair(major: Coded, minor: Coded, name: str) -> Coded:
    """The intersections of two checked columns. The labels of `major` are tuples, and are extended."""
    n_minor = len(minor.labels)
    n_pairs = len(major.labels) * n_minor
    both = np.empty(len(major.codes), np.int32 if n_pairs < 2**31 else np.int64)
    fill_blocks(lambda a, b, out: pair_codes(a, b, n_minor, out), major.codes, minor.codes, both)
    codes, values = _from_integers(both, name, guess=False)
    return Coded(codes, [(*major.labels[value // n_minor], minor.labels[value % n_minor]) for value in values])


def _signed(integers: Array) -> Array:
    return frozen(integers).view(f"i{integers.itemsize}")


def _from_integers(values: Array, name: str, guess: bool) -> Coded:
    codes = _signed(values)
    unsigned = codes.view(f"u{codes.itemsize}")  # so a negative value counts as a huge one
    limit = min(MAX_GROUPS, 1 << (8 * codes.itemsize - 1))
    if guess and len(codes) > _GUESS_FROM_ROWS:
        largest = int(unsigned[:: len(codes) // _ROWS_SAMPLED].max())
        size = min(2 * largest + _SPARE_CODES, limit)
    else:
        blocks = row_blocks(len(codes), _MAX_BLOCK_ROWS)
        largest = int(max(map_blocks(lambda rows: unsigned[rows].max(), blocks)))
        size = largest + 1
    if largest < limit and largest <= _UNUSED_CODES + len(codes):
        return Coded(codes, range(size))
    return _from_bytes(values, name)


def _from_bytes(values: Array, name: str) -> Coded:
    limit = MAX_FLOAT_GROUPS if values.dtype.kind == "f" else MAX_GROUPS
    if values.dtype == np.longdouble:  # its padding bytes are arbitrary
        values = values.astype(np.float64)
    word_type = np.uint8 if values.itemsize % 4 else np.uint32
    words = frozen(values).view(word_type).reshape(len(values), -1)
    first_rows = np.empty(min(limit, len(values)), np.int64)
    codes = np.empty(len(values), np.int32)
    hash_table = np.zeros(2 << len(first_rows).bit_length(), np.int32)  # a power of two, at most half full
    found = factorize(words, hash_table, first_rows, codes)
    if found < 0:
        if name == "sensitive_features" and values.dtype.kind == "f":  # bins would be bad advice for those
            start = np.unique(values[:limit])
            refuse_probabilities(start[~np.isnan(start)].tolist())
        raise TooManyValuesError(name, limit)
    labels = values[first_rows[:found]]
    if labels.dtype.kind == "U":  # NumPy spells a NaN among strings this way
        return Coded(frozen(codes), [None if label == "nan" else label for label in labels.tolist()])
    return Coded(frozen(codes), list(labels) if labels.dtype.kind in "mM" else labels.tolist())


def _from_objects(values: Sequence[Any], name: str) -> Coded:
    # Not through np.array, which would turn 1 and NaN into "1" and "nan" beside a string.
    if type(values[0]) is int:
        with suppress(TypeError, ValueError):
            return _from_integers(np.frombuffer(bytes(values), np.uint8), name, guess=False)
    try:
        labels = list(dict.fromkeys(values))
        if holds_arrays(labels):
            values = unwrapped(values)
            labels = list(dict.fromkeys(values))
    except TypeError as error:
        raise TypeError(f"{name} must hold one label per row: {error}.") from error
    numbering = {label: code for code, label in enumerate(labels)}
    codes = np.fromiter(map(numbering.__getitem__, values), np.int32, len(values))
    if len(labels) > MAX_GROUPS and not any(map(is_missing, labels)):
        raise TooManyValuesError(name, MAX_GROUPS)
    return Coded(frozen(codes), labels)


def _from_pandas(column: Any, name: str) -> Array | Coded:
    is_series_or_index = hasattr(column, "dtype") and hasattr(column, "name")
    is_multi_index = hasattr(column, "levels")
    values = column.array if is_series_or_index and not is_multi_index else column
    if hasattr(values, "categories"):
        return Coded(values.codes, values.categories.tolist())
    if values.dtype.kind in "biuf" and (plain := np.asarray(values)).dtype.kind != "O":
        return plain
    codes, uniques = column.factorize()
    labels = uniques.tolist()
    return _from_objects(column.tolist(), name) if holds_arrays(labels) else Coded(codes, labels)


def _from_polars(column: Any, name: str) -> Array | Coded:
    import polars

    if column.null_count():
        if column.dtype.is_float():
            column = column.fill_nan(None)
        raise MissingValueError(name, column.is_null().arg_max())
    if column.dtype == polars.String:
        column = column.cast(polars.Categorical)
    if column.dtype == polars.Enum:
        return Coded(column.to_physical().to_numpy(), column.dtype.categories.to_list())
    if column.dtype == polars.Categorical:
        # The codes index a dictionary that the whole process shares, so it may be far larger than this column.
        codes, physical = _from_integers(column.to_physical().to_numpy(), name, guess=False)
        labels = polars.Series(physical, dtype=column.to_physical().dtype)
        return Coded(codes, polars_category_labels(column, labels))
    if getattr(column.dtype, "time_zone", None):
        return _zoned_times(column, name)
    return np.asarray(column.to_numpy())


def _zoned_times(column: Any, name: str) -> Coded:
    """NumPy has no time zones, so the labels are read from the column itself."""
    coded = _from_bytes(column.to_numpy(), name)
    first_rows = np.unique(coded.codes, return_index=True)[1]
    zoned = column.gather(first_rows).to_list()
    # Python's times end at microseconds. Finer ones stay NumPy's, or they would merge.
    labels = [time if utc == utc.astype("M8[us]") else utc for time, utc in zip(zoned, coded.labels, strict=True)]
    return Coded(coded.codes, labels)


def _from_arrow(column: Any, name: str) -> Array | Coded:
    import pyarrow

    if column.null_count:
        raise MissingValueError(name, column.is_null(nan_is_null=True).index(True).as_py())
    if pyarrow.types.is_primitive(column.type) and not pyarrow.types.is_temporal(column.type):
        return np.asarray(column)
    if pyarrow.types.is_decimal(column.type):  # not every width can be dictionary-encoded
        return _from_objects(column.to_pylist(), name)
    coded = column.dictionary_encode()
    if isinstance(coded, pyarrow.ChunkedArray):
        coded = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    return Coded(coded.indices.to_numpy(), coded.dictionary.to_pylist())
