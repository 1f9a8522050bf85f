"""Telling groups from measurements, and from probabilities of belonging to a group.

Those would pass for hundreds of tiny groups, with a meaningless gap between them.
"""

from collections.abc import Collection, Sequence
from statistics import median
from typing import Any

from fairkernel.data.values import part_types, parts
from fairkernel.support.errors import warn

MANY_FRACTIONS = 24  # steps of 0.05 can be bins, and give 19; finer steps are a measurement
FEW_ROWS_EACH = 30  # among dozens of groups this small, chance alone gives a gap of about a third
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


def warn_of_measurements(groups: Sequence[Any], n_strata: int, n_rows: float) -> None:
    """Warn if a column of dozens of values seems to be a measurement. It needs all rows: a batch may be thin."""
    if n_strata > MANY_FRACTIONS and n_rows < 2 * n_strata:  # matched pairs have two rows each
        warn(
            f"control_features has {n_strata:,} distinct values in {n_rows:,.0f} rows, so many rows are compared with "
            "nobody, and a gap can go unseen. Bin it into a few strata first."
        )
    if len(groups) <= MANY_FRACTIONS:
        return
    columns = map(set, zip(*groups, strict=True)) if isinstance(groups[0], tuple) else [groups]
    for values in columns:
        if len(values) > MANY_FRACTIONS and (n_rows < FEW_ROWS_EACH * len(values) or _has_fractions(values)):
            warn(
                f"A column of sensitive_features has {len(values):,} distinct values in {n_rows:,.0f} rows, as a "
                "measurement or an id would. Each is taken for a group, and chance alone opens a gap between so many. "
                "Bin it into a few groups first."
            )


def _has_fractions(values: Collection[Any]) -> bool:
    return float in set(map(type, values)) and any(isinstance(value, float) and value % 1 for value in values)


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
        f"sensitive_features looks like group probabilities, not groups: {sign}. It must say which group each "
        "row is in, since gaps that are measured from probabilities can be far smaller than the true ones. Use the "
        "rows whose group is known. If these values really are groups, pass them as text."
    )
