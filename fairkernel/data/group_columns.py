"""The columns of sensitive or control features, and their names."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.data.columns import column_names, is_frame, is_mapping, library, split_columns

Names = tuple[Any, ...] | None


class GroupColumns(NamedTuple):
    columns: list[Any]
    names: Names  # None unless each column has a name of its own


def read_group_columns(value: Any, name: str) -> GroupColumns:
    """Take any container of columns apart. A bare series is unnamed: its name is often an accident."""
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind != "V":
        return GroupColumns([value], None)
    if isinstance(value, GroupColumns):
        return value
    if value is None:
        raise ValueError(
            f"{name} is required. Inside a Pipeline or a search, pass it to the outer fit after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    fields = _fields(value, name)
    if fields is None:
        return GroupColumns(split_columns(value, name), None)
    columns: list[Any] = []
    names: list[Any] = []
    for key, field in fields:
        inner = read_group_columns(field, name)
        columns += inner.columns
        names += inner.names or [key] * len(inner.columns)
    is_named = None not in names and len(set(names)) == len(names)
    return GroupColumns(columns, tuple(names) if is_named else None)


def _fields(value: Any, name: str) -> list[tuple[Any, Any]] | None:
    """Each name with its column, if the container is of a kind that names its columns."""
    if is_mapping(value):
        return list(value.items())
    if is_frame(value):
        return list(zip(column_names(value), split_columns(value, name), strict=True))
    if isinstance(value, np.ndarray) and value.dtype.names:
        return [(key, value[key]) for key in value.dtype.names]
    if isinstance(value, list | tuple) and value and hasattr(value[0], "_fields"):  # rows of named tuples
        return list(zip(value[0]._fields, split_columns(value, name), strict=True))
    source = library(value)
    if source == "pandas" and getattr(type(value), "levels", None) is not None and value.nlevels > 1:
        return [(key, value.get_level_values(level)) for level, key in enumerate(value.names)]
    if source == "pandas" and _is_arrow_struct(getattr(value.dtype, "pyarrow_dtype", None)):
        import pyarrow

        return _fields(pyarrow.array(value), name)
    if source == "polars" and hasattr(value.dtype, "fields"):
        return _fields(value.struct.unnest(), name)
    if source == "pyarrow" and _is_arrow_struct(value.type):
        return list(zip([field.name for field in value.type], value.flatten(), strict=True))
    return None


def _is_arrow_struct(arrow_type: Any) -> bool:
    return type(arrow_type).__name__ == "StructType"


def _are_text(names: Names) -> bool:
    return names is not None and all(isinstance(name, str) for name in names)


def column_positions(own: Names, wanted: Names, name: str) -> list[int] | None:
    """Where each of the `wanted` columns lies among our `own`. None if the columns go by position."""
    if own is None or wanted is None or own == wanted:
        return None
    if set(own) == set(wanted):
        return [own.index(column) for column in wanted]
    # Other labels than text are often a frame's default numbers, which say nothing about the content.
    if _are_text(own) and _are_text(wanted):
        raise ValueError(
            f"{name} has the columns {list(own)}, but had {list(wanted)} before. "
            "Named columns are matched by name: rename them, or pass an array to match them by position."
        )
    return None


def joint_names(first: Names, second: Names) -> Names:
    """The names of two sets of columns together, once the second is in the order of the first."""
    return second if first is None or (_are_text(second) and not _are_text(first)) else first
