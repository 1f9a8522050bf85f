"""One value, however a library spells it: NumPy scalars, decimals, dates and durations."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

_PLAIN_TYPES = frozenset({str, int, bool, float, type(None)})
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True, order=True)
class Instant:
    """A date or a time, counted from 1970 in UTC. A date is its midnight."""

    nanoseconds: int


@dataclass(frozen=True, order=True)
class Duration:
    nanoseconds: int


def parts(label: Any) -> tuple[Any, ...]:
    """A group's value in each column."""
    return label if isinstance(label, tuple) else (label,)


def equal_number(value: Decimal) -> int | float:
    if value.is_nan():
        return np.nan
    return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)


def plain(label: Any) -> Any:
    """The label in one of Python's own types, where one holds it."""
    if type(label) in _PLAIN_TYPES:
        return label
    if isinstance(label, tuple):
        return tuple(map(plain, label))
    if isinstance(label, Decimal):
        return equal_number(label)
    if isinstance(label, np.datetime64 | np.timedelta64):
        return _python_time(label)
    return label.item() if isinstance(label, np.generic) else label


def _python_time(value: Any) -> Any:
    converted = value.item()
    # NumPy gives an integer for units that Python lacks, such as nanoseconds.
    if isinstance(converted, int) and _is_finer_than_python(value):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        converted = coarse.item() if coarse == value else converted
    return value if isinstance(converted, int) else converted


def _is_finer_than_python(value: Any) -> bool:
    return np.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as")


def naive_utc(moment: date) -> datetime:
    """The moment as NumPy holds it: in UTC, without a time zone, and a date as its midnight."""
    if not isinstance(moment, datetime):
        return datetime(moment.year, moment.month, moment.day)
    return moment if moment.tzinfo is None else moment.astimezone(UTC).replace(tzinfo=None)


def match_key(label: Any) -> Any:
    """What a label is looked up and sorted by. Libraries' own times do not hash or compare alike."""
    label = plain(label)
    if type(label) in _PLAIN_TYPES:
        return label
    if isinstance(label, tuple):
        return tuple(map(match_key, label))
    if isinstance(label, date):
        return Instant(_nanoseconds(naive_utc(label) - _EPOCH))
    if isinstance(label, timedelta):
        return Duration(_nanoseconds(label))
    if isinstance(label, np.datetime64 | np.timedelta64) and _is_finer_than_python(label):
        kind = Instant if isinstance(label, np.datetime64) else Duration
        return kind(int(label.astype(f"{label.dtype.kind}8[ns]").astype(np.int64)))
    return label


def _nanoseconds(span: timedelta) -> int:
    python_span = timedelta(span.days, span.seconds, span.microseconds)
    return 1000 * (python_span // _MICROSECOND) + int(getattr(span, "nanoseconds", 0))  # pandas keeps these apart


def part_types(labels: Sequence[Any]) -> set[type]:
    """The types of the labels, or of their parts where they are tuples."""
    types = set(map(type, labels))
    if tuple not in types:
        return types
    return set(map(type, chain.from_iterable(labels if len(types) == 1 else map(parts, labels))))


def match_keys(labels: Sequence[Any]) -> Sequence[Any]:
    return labels if part_types(labels) <= _PLAIN_TYPES else list(map(match_key, labels))


def plain_labels(labels: list[Any]) -> list[Any]:
    return labels if part_types(labels) <= _PLAIN_TYPES else list(map(plain, labels))
