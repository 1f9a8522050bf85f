"""A column of any kind, read as labels or as points on a line. Either may have missing values."""

from contextlib import suppress
from datetime import date, timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.codes import Coded, TooManyValuesError, encode
from fairkernel.data.columns import MissingValueError, is_frame, is_mapping, is_missing, library
from fairkernel.data.group_columns import GroupColumns, read_group_columns
from fairkernel.data.missing import complete_rows
from fairkernel.data.values import match_key, plain_labels

NAME = "features"
_KINDS = {"b": "booleans", "i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations"}


class Line(NamedTuple):
    values: Array  # float64, NaN where missing. Times are in microseconds
    kind: str  # one of the values of _KINDS


def read_features(features: Any) -> GroupColumns:
    if features is None or (is_mapping(features) and not features):
        raise ValueError("features must have at least one column.")
    read = read_group_columns(features, NAME)
    if not read.columns:
        raise ValueError("features must have at least one column.")
    if read.names is None and (is_frame(features) or is_mapping(features)):
        raise ValueError("Each column of features needs a name of its own.")
    return read


def read_column(column: Any) -> Line | Coded:
    """Numbers and times lie on a line, unless their dtype says that they are categories."""
    if isinstance(column, Line | Coded):
        return column
    if (line := _native_line(column)) is not None:
        return line
    coded = read_labels(column)
    if _dtype(column).startswith(("categor", "enum", "dictionary")):
        return coded
    return _line_of_labels(coded) or coded


def read_line(column: Any) -> Line | None:
    if isinstance(column, Line):
        return column
    return _native_line(column) or _line_of_labels(read_labels(column))


def read_labels(column: Any) -> Coded:
    """Each label is used and is not missing. A missing value has the code -1."""
    if isinstance(column, Coded):
        return column
    try:
        codes, labels = _with_nulls(column)
    except TooManyValuesError:
        codes, labels = _many_labels(column)
    counts = np.bincount(codes.astype(np.intp) + 1, minlength=len(labels) + 1)[1:]
    used = [code for code in counts.nonzero()[0].tolist() if not is_missing(labels[code])]
    lookup = np.full(len(labels) + 1, -1, np.intp)
    lookup[used] = np.arange(len(used))
    return Coded(lookup.take(codes), plain_labels([labels[code] for code in used]))


def _with_nulls(column: Any) -> Coded:
    with suppress(MissingValueError):  # most columns have none, and are then read once
        return encode(column, NAME)
    present, (coded,) = complete_rows([column], NAME)
    codes = np.full(len(present), -1, np.intp)
    codes[present] = coded.codes
    return Coded(codes, coded.labels)


def _many_labels(column: Any) -> Coded:
    """Ids are refused as groups, but here a few common labels may lie among them."""
    numbering: dict[Any, int] = {}
    entries = column if isinstance(column, list | tuple) else np.asarray(column).tolist()
    codes = np.array([numbering.setdefault(entry, len(numbering)) for entry in entries])
    nan_is_text = isinstance(column, np.ndarray) and column.dtype.kind == "U"
    return Coded(codes, [None if nan_is_text and label == "nan" else label for label in numbering])


def _dtype(column: Any) -> str:
    return str(getattr(column, "dtype", getattr(column, "type", "object"))).lower()


def _native_line(column: Any) -> Line | None:
    if not isinstance(column, np.ndarray):
        if not library(column) or not _dtype(column).startswith(
            ("bool", "int", "uint", "float", "double", "date", "time", "duration")
        ):
            return None
        is_zoned = library(column) == "pandas" and getattr(column.dtype, "tz", None)
        column = column.to_numpy("M8[us]") if is_zoned else np.asarray(column)
    if column.dtype.kind not in _KINDS:
        return None
    if column.dtype.kind in "mM":
        ticks = column.astype(f"{column.dtype.kind}8[us]").astype(np.int64)
        return Line(np.where(np.isnat(column), np.nan, ticks), _KINDS[column.dtype.kind])
    return Line(np.ascontiguousarray(column, np.float64), _KINDS[column.dtype.kind])


def _line_of_labels(coded: Coded) -> Line | None:
    kinds = (
        ("booleans", bool),
        ("numbers", Real),
        ("dates", date | np.datetime64),
        ("durations", timedelta | np.timedelta64),
    )
    for kind, types in kinds:
        if all(isinstance(label, types) for label in coded.labels):
            is_time = kind in ("dates", "durations")
            points = [match_key(label).nanoseconds // 1000 if is_time else label for label in coded.labels]
            return Line(np.array([*points, np.nan], np.float64)[coded.codes], kind)
    return None
