"""Telling probabilities of belonging to a group from the groups themselves.

Rounded probabilities repeat, so they would pass for thousands of tiny groups, with a meaningless gap between them.
"""

from collections.abc import Sequence
from statistics import median
from typing import Any

from fairkernel.data.values import part_types, parts

MANY_FRACTIONS = 24  # steps of 0.05 can be bins, and give 19; finer steps are a measurement
ROUNDING_PER_COLUMN = 0.05  # rounding to one decimal moves each share by this much at most
TYPICAL_ROUNDING = 0.02  # the errors mostly cancel, so the median sum lies much nearer
ROWS_EXAMINED = 200  # enough for a median, and keeps the check quick on thousands of labels

# For each total, how many different rows must add up to it. A few ages and hours may add up to 100 by chance.
FEWEST_ROWS = {1: 2, 100: 5}


def refuse_probabilities(labels: Sequence[Any]) -> None:
    """Raise a ValueError if these distinct labels of sensitive_features look like probabilities."""
    if len(labels) < min(FEWEST_ROWS.values()):
        return
    has_floats = float in part_types(labels)
    if not has_floats and (len(labels) < FEWEST_ROWS[100] or not isinstance(labels[0], tuple)):
        return
    columns = [column for column in zip(*map(parts, labels), strict=False) if set(map(type, column)) <= {int, float}]
    for total, fewest in FEWEST_ROWS.items():
        if len(labels) >= fewest and _hold_shares(columns, total):
            raise _error(f"its columns add up to {total}")
    if has_floats and any(map(_holds_many_fractions, columns)):
        raise _error("a column has dozens of different fractions between 0 and 1")


def _hold_shares(columns: list[tuple[float, ...]], total: int) -> bool:
    in_range = [column for column in columns if min(column) >= 0 and max(column) <= total]
    # Indicator columns add up to 1 too, but they are groups. One may also stand beside the shares.
    graded = [column for column in in_range if not set(column) <= {0, 1, total}]
    return len(graded) > 1 and (_add_up(graded, total) or _add_up(in_range, total))


def _add_up(columns: list[tuple[float, ...]], total: int) -> bool:
    step = len(columns[0]) // ROWS_EXAMINED + 1
    rows = set(zip(*(column[::step] for column in columns), strict=True))
    errors = [sum(row) / total - 1 for row in rows]
    largest = round(max(map(abs, errors)), 6)  # float32 is off in the seventh digit
    return largest <= ROUNDING_PER_COLUMN * len(columns) and abs(median(errors)) <= TYPICAL_ROUNDING


def _holds_many_fractions(column: tuple[float, ...]) -> bool:
    return min(column) >= 0 and max(column) <= 1 and len(set(column) - {0, 1}) >= MANY_FRACTIONS


def _error(sign: str) -> ValueError:
    return ValueError(
        f"sensitive_features looks like group probabilities, not groups: {sign}. Bin it into groups first, or "
        "repeat each row once per group with its probability as sample_weight. If these values really are "
        "groups, pass them as text."
    )
