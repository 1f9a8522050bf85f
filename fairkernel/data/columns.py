"""Users' containers read as plain NumPy columns. No dataframe library is imported unless its data arrives."""

import sys
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from itertools import combinations
from typing import Any, cast

import numpy as np

from fairkernel.arrays import Array

# The largest weight lies between these, so that the squares of weights stay within floating point.
_LEAST_WEIGHT = 1e-100
_MOST_WEIGHT = 1e100

_frame_types: dict[type, bool] = {}  # narwhals' answers, since asking each time would slow small calls


class MissingValueError(ValueError):
    def __init__(self, name: str, row: int) -> None:
        super().__init__(name, row)
        self.name = name
        self.row = row

    def __str__(self) -> str:
        advice = "Drop or fill it."
        if self.name == "sensitive_features":
            advice += ' Or, where that setting exists, missing_groups="unknown" keeps such rows out of comparisons.'
        return f"{self.name} has a missing value (None or NaN) at row {self.row}, counting from 0. {advice}"


def library(value: Any) -> str:
    """Which of the known dataframe libraries the value belongs to, or "".

    narwhals has no predicate for a pandas Categorical or an Arrow array, so this goes by the type's package.
    """
    return _library_of(cast(Hashable, type(value)))


@lru_cache(256)
def _library_of(kind: Any) -> str:
    for ancestor in kind.__mro__:
        if (package := ancestor.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow"):
            return str(package)
    return ""


def is_frame(value: Any) -> bool:
    """Whether the value is a table of named columns from one of those libraries."""
    kind = type(value)
    if kind not in _frame_types:
        if not library(value):
            return False
        _frame_types[kind] = _ask_narwhals_if_frame(value)
    return _frame_types[kind]


def _ask_narwhals_if_frame(value: Any) -> bool:
    from narwhals import dependencies

    if dependencies.is_pandas_dataframe(value):
        return True
    if dependencies.is_polars_dataframe(value) or dependencies.is_polars_lazyframe(value):
        return True
    if dependencies.is_pyarrow_table(value):
        return True
    return library(value) == "pyarrow" and isinstance(value, dependencies.get_pyarrow().RecordBatch)


def is_sparse(value: Any) -> bool:
    """Whether the value is a SciPy sparse matrix or array. None can exist before `scipy.sparse` is imported."""
    if type(value) is np.ndarray or "scipy.sparse" not in sys.modules:
        return False
    return bool(_issparse()(value))


@cache
def _issparse() -> Any:
    from scipy.sparse import issparse

    return issparse


def column_names(frame: Any) -> list[Any]:
    return list(frame.column_names if library(frame) == "pyarrow" else frame.columns)


def is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) and not hasattr(value, "shape")  # SciPy's DOK matrices are dicts too


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def frozen(array: Array) -> Array:
    """A contiguous read-only view. Kernels then compile once, whichever kind of array arrives."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def as_array(value: Any) -> Array:
    """As `np.asarray`, also for tensors that have gradients, lie on another device or have a type that NumPy lacks."""
    if hasattr(type(value), "detach"):
        value = value.detach().cpu()
        with suppress(TypeError):
            return np.asarray(value)
        return np.asarray(value.float())  # float32 holds every bfloat16 and float8
    array = np.asarray(value)
    is_narrow_float = array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32)  # JAX's and TensorFlow's
    return array.astype(np.float32) if is_narrow_float else array


def _is_array_type(kind: type) -> bool:
    """Whether it is an array or a tensor. Those hash by identity or not at all, even if they hold one number."""
    return hasattr(kind, "__array__") and not issubclass(kind, np.generic) and not _library_of(cast(Hashable, kind))


def holds_arrays(entries: Iterable[Any]) -> bool:
    return any(map(_is_array_type, set(map(type, entries))))


def unwrapped(entries: Iterable[Any]) -> list[Any]:
    """Tensors among the entries as NumPy's arrays, or as its scalars if they have no axes."""
    return [as_array(entry)[()] if _is_array_type(type(entry)) else entry for entry in entries]


def row_count(value: Any, name: str) -> int:
    """How many rows an argument has. Refuses what has no rows in memory, without loading it."""
    if type(value) is np.ndarray and value.ndim:
        return len(value)
    if is_dask(value):
        raise TypeError(
            f"{name} is a Dask collection, which this call does not accept. Call .compute() on it. Dask is for "
            "assess, audit, the sampling functions, ScoreRepair, every estimator's predictions, FairPostprocessor "
            "on scores or a fitted model, and with the logistic learner alone (no booster or Pipeline) "
            "ExponentiatedGradient, frontier, FairClassifier, FairPostprocessor and influence."
        )
    if is_mapping(value) and value:
        return row_count(next(iter(value.values())), name)
    if getattr(value, "shape", ()):
        return int(value.shape[0])
    if isinstance(value, list | tuple | range) or (library(value) and hasattr(value, "__len__")):
        return len(value)
    if hasattr(value, "__array__") and as_array(value).ndim:
        return len(as_array(value))
    raise TypeError(
        f"{name} must be an array, list, series or frame with one entry per row; got {type(value).__name__}."
    )


def check_rows(**arguments: Any) -> int:
    """Check that the arguments that are not None describe the same rows in the same order. Return how many."""
    lengths = {}
    indexes = {}
    for name, value in arguments.items():
        if value is None:
            continue
        row_count(value, name)
        named_parts = value.items() if is_mapping(value) else [(None, value)]
        for key, part in named_parts:
            title = name if key is None else f"{name}[{key!r}]"
            lengths[title] = row_count(part, title)
            if type(part) is not np.ndarray and library(part) == "pandas" and hasattr(part, "index"):
                indexes[title] = part.index
    if len(set(lengths.values())) > 1:
        raise ValueError("Lengths differ: " + ", ".join(f"{name} has {n} rows" for name, n in lengths.items()) + ".")
    n_rows = max(lengths.values(), default=0)
    if not n_rows:
        raise ValueError(f"There are no rows: {', '.join(lengths or arguments)} must not be empty.")
    if len(indexes) > 1:
        _check_index_order(indexes)
    return n_rows


def _check_index_order(indexes: dict[str, Any]) -> None:
    """Rows are matched by position, which is surely a mistake if pandas would match them otherwise."""
    for (first, own), (second, other) in combinations(indexes.items(), 2):
        if own.equals(other) or own.nlevels != other.nlevels:
            continue
        if own.isin(other).all() and other.isin(own).all():
            raise ValueError(
                f"The pandas indexes of {first} and {second} hold the same labels in a different order. "
                "Align them with .loc, or pass .to_numpy() to match rows by position."
            )


def split_columns(value: Any, name: str) -> list[Any]:
    """The one or more columns in a frame, a dict, a 2-D array or a list of rows."""
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind != "V":
        return [value]
    if is_mapping(value):
        return [column for part in value.values() for column in split_columns(part, name)]
    if is_frame(value):
        if library(value) == "pyarrow":  # narwhals reads tables, but not record batches
            return list(value.columns)
        import narwhals

        return [column.to_native() for column in narwhals.from_native(value, eager_only=True).iter_columns()]
    if isinstance(value, list | tuple | range):
        if holds_arrays(value[:1]):
            value = unwrapped(value)
        if not (value and isinstance(value[0], list | tuple | np.ndarray)):
            return [value]
        try:
            return list(zip(*value, strict=True))
        except (TypeError, ValueError) as error:
            raise ValueError(f"The rows of {name} differ in length.") from error
    if library(value):
        return [value]
    if is_sparse(value):
        raise TypeError(f"{name} must be dense, not a sparse matrix.")
    if np.ma.is_masked(value):
        raise MissingValueError(name, int(np.nonzero(value.mask)[0][0]))
    array = as_array(value)
    if array.ndim > 2:
        raise ValueError(f"{name} has {array.ndim} dimensions; it can have one or two.")
    return list(array.T) if array.ndim == 2 else [array]


def one_column(value: Any, name: str) -> Any:
    columns = split_columns(value, name)
    if len(columns) != 1:
        raise ValueError(f"{name} must be one column; got {len(columns)}.")
    return columns[0]


def is_missing(value: Any) -> bool:
    if isinstance(value, Decimal):
        return value.is_nan()  # comparing a signalling NaN raises
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def numbers(value: Any, name: str, *, check: bool = True) -> Array:
    """One column as finite float64. `check=False` leaves finiteness to a kernel that reads the column anyway."""
    array = np.asarray(one_column(value, name))
    if array.dtype.kind == "O":
        entries = unwrapped(array) if holds_arrays(array[:1]) else array.tolist()
        array = np.array([np.nan if is_missing(entry) else entry for entry in entries])
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    try:
        if array.dtype.kind not in "biufO" or array.ndim != 1:
            raise TypeError(f"it holds {array.dtype}")
        result = frozen(array.astype(np.float64, copy=False))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold one real number per row: {error}.") from error
    if check and not (finite := np.isfinite(result)).all():
        row = int(finite.argmin())
        if np.isnan(result[row]):
            raise MissingValueError(name, row)
        raise ValueError(f"{name} is infinite at row {row} (counting from 0).")
    return result


def row_weights(sample_weight: Any, *, allow_zero_total: bool = False) -> Array | None:
    if sample_weight is None:
        return None
    weights = numbers(sample_weight, "sample_weight")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {int((weights < 0).argmax())} (counting from 0).")
    largest = weights.max()
    if largest == 0 and not allow_zero_total:
        raise ValueError("Every sample_weight is zero, which leaves no rows.")
    if largest and not _LEAST_WEIGHT < largest < _MOST_WEIGHT:
        raise ValueError(f"The largest sample_weight is {largest:g}. Rescale it to between 1e-100 and 1e100.")
    return weights
