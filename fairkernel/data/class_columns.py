"""Which column of a table of scores is named after each class."""

from collections.abc import Sequence
from typing import Any


def class_columns(classes: Sequence[Any], names: list[Any]) -> list[int | None]:
    """For each class, the position of its column, or None."""
    return [_column_named(label, names) for label in classes]


def _column_named(label: Any, names: list[Any]) -> int | None:
    """Polars and Arrow name columns by text only, so "1" stands for 1 and for 1.0."""
    spellings = label, str(label), str(label).removesuffix(".0")
    return next((names.index(spelling) for spelling in spellings if spelling in names), None)
