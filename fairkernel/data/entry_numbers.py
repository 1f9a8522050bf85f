"""Any entry of X as a float that stands for it alone, the same in every container and process.

Stored models draw their lots from these numbers, so they must never change. Most entries that are not numbers
repeat, so each distinct one is converted once.
"""

from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import as_array, holds_arrays, is_frame, is_missing, library, unwrapped
from fairkernel.data.values import equal_number, naive_utc, plain

_EXACT_INTEGERS = 2**53  # from here on, neighbouring integers share a float64
_DIGEST_BYTES = 6  # the most whole bytes that a float64 holds exactly
_REPEATING_TYPES = (str, date)  # exactly these: equal entries of other types may be spelled differently


def as_numbers(values: Any) -> Array:
    """A column or a matrix as float32 or float64, in its own shape."""
    source = "" if is_frame(values) else library(values)
    if source and (found := _BY_DISTINCT_VALUES[source](values)) is not None:
        return found
    array = _from_list(values) if isinstance(values, list | tuple) else as_array(values)
    if _is_exact_as_float(array):
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    if array.dtype.kind in "mM":
        return _of_times(array.ravel()).reshape(array.shape)
    if array.ndim == 2:  # each column is mostly of one type
        columns = [_of_objects(column.tolist()) for column in array.T]
        return np.array(columns).T.reshape(array.shape)
    return _of_objects(array.ravel().tolist()).reshape(array.shape)


def _from_list(values: Any) -> Array:
    """Plain numbers as such. Anything else stays an object, since NumPy would turn it into text or round it."""
    if holds_arrays(values[:1]):
        values = unwrapped(values)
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


def _of_codes(codes: Array, labels: Any) -> Array:
    """The code -1 stands for a missing entry."""
    numbers = as_numbers(np.asarray(labels)) if len(labels) else np.empty(0)
    return np.append(numbers, np.nan).take(codes)


def _of_pandas_extension(column: Any) -> Array | None:
    """For the types that NumPy would be given as a Python object per row."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return None
    is_arrow_text = getattr(dtype, "storage", None) == "pyarrow" and dtype.type is str
    is_flag_or_time = dtype.kind in "bM"
    if not (is_arrow_text or is_flag_or_time or dtype == "category"):
        return None
    codes, labels = column.factorize()
    return _of_codes(codes, labels)


def _of_polars_text(column: Any) -> Array | None:
    import polars

    if column.dtype not in (polars.String, polars.Categorical, polars.Enum):
        return None
    texts = column.cast(polars.String)
    labels = texts.drop_nulls().unique()
    numbers = texts.replace_strict(labels, _of_texts(labels.to_list()), default=None, return_dtype=polars.Float64)
    return np.asarray(numbers.to_numpy())


def _of_arrow_text(column: Any) -> Array | None:
    import pyarrow

    entry_type = column.type.value_type if pyarrow.types.is_dictionary(column.type) else column.type
    if entry_type not in (pyarrow.string(), pyarrow.large_string()):
        return None
    texts = column.cast(pyarrow.large_string())
    if isinstance(texts, pyarrow.ChunkedArray):
        texts = texts.combine_chunks()
    coded = texts.dictionary_encode()
    return _of_codes(coded.indices.fill_null(-1).to_numpy(), coded.dictionary)


_BY_DISTINCT_VALUES = {"pandas": _of_pandas_extension, "polars": _of_polars_text, "pyarrow": _of_arrow_text}


def _of_times(times: Array) -> Array:
    microseconds = np.dtype(f"{times.dtype.kind}8[us]")
    distinct, codes = np.unique(times.astype(microseconds).view(np.int64), return_inverse=True)
    return _of_objects(distinct.view(microseconds).tolist()).take(codes)


def _of_objects(entries: list[Any]) -> Array:
    if set(map(type, entries)) <= {bool, int, float, NoneType}:
        with suppress(OverflowError):
            return _of_plain_numbers(entries)
    with suppress(TypeError):  # an entry may be unhashable
        distinct = set(entries)
        if all(type(entry) in _REPEATING_TYPES or is_missing(entry) for entry in distinct):
            number_of = {entry: _of_entry(entry) for entry in distinct}
            return np.fromiter(map(number_of.__getitem__, entries), float, len(entries))
    return np.array(list(map(_of_entry, entries)))


def _of_plain_numbers(entries: list[Any]) -> Array:
    numbers = np.array(entries, float)
    huge = np.flatnonzero(abs(numbers) >= _EXACT_INTEGERS)
    numbers[huge] = [_of_entry(entries[row]) for row in huge.tolist()]
    return numbers


def _of_texts(texts: list[str]) -> Array:
    return np.fromiter(map(_of_text, texts), float, len(texts))


def _of_text(text: str) -> float:
    return _of_bytes(text.encode(errors="surrogatepass"))


def _of_bytes(content: bytes) -> float:
    return float(int.from_bytes(blake2b(content, digest_size=_DIGEST_BYTES).digest()))


def _of_entry(value: Any) -> float:
    # The commonest types skip the slow tests below.
    if type(value) is float:
        return value
    if type(value) is str or (type(value) is int and abs(value) >= _EXACT_INTEGERS):
        return _of_text(str(value))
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
    return _of_bytes(value.tobytes()) if isinstance(value, np.ndarray) else _of_text(str(value))
