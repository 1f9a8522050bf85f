"""Columns of labels in which some rows have none."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.codes import Coded, encode
from fairkernel.data.columns import frozen, is_missing, library
from fairkernel.data.values import parts


class CompleteRows(NamedTuple):
    mask: Array  # (n,): the rows that have a label in every column
    columns: list[Coded]  # of those rows alone


def complete_rows(columns: list[Any], name: str) -> CompleteRows:
    coded = [_encode_with_gaps(column, name) for column in columns]
    mask = np.all([column.codes >= 0 for column in coded], axis=0)
    return CompleteRows(mask, [Coded(frozen(column.codes[mask]), column.labels) for column in coded])


def _encode_with_gaps(column: Any, name: str) -> Coded:
    """A missing label gets the code -1."""
    is_null, values = _without_nulls(column)
    codes = np.full(len(is_null), -1, np.int32)
    if is_null.all():
        return Coded(codes, [])
    coded = encode(values, name)
    is_gap = np.array([any(map(is_missing, parts(label))) for label in coded.labels])
    codes[~is_null] = np.where(is_gap[coded.codes], -1, coded.codes)
    return Coded(codes, coded.labels)


def _without_nulls(column: Any) -> tuple[Array, Any]:
    """Where a dataframe library marks a null of its own, and the column without those rows."""
    source = library(column)
    if source == "pandas":
        is_null = np.asarray(column.isna())
        return is_null, column[~is_null]
    if source == "polars":
        return np.asarray(column.is_null()), column.drop_nulls()
    if source == "pyarrow":
        return np.asarray(column.is_null()), column.drop_null()
    return np.zeros(len(column), bool), column
