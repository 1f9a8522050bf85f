"""The sums that metrics are read from, and the passes over the rows that make them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen, numbers
from fairkernel.data.groups import Layout
from fairkernel.kernels import group_counts, group_weights
from fairkernel.kernels.confusions import class_counts, class_weights
from fairkernel.kernels.continuous import N_REGRESSION_SUMS, power_sums
from fairkernel.support.errors import checked
from fairkernel.support.threads import sum_blocks

Sums = dict[str, Array]  # `Table` lists the entries. It is a plain dict because pickles hold it

WEIGHT_SUMS = ("weight", "squares", "rows", "fractions")  # the last axis of `group_weights`'s table
# With `row_ids`: each row's weight times its person's weight, and times its person's number of rows. They take the
# place of "squares" and "weight" in standard errors, so that a person's rows vary as one, as in `Cells.squares`.
PERSON_SUMS = ("person_squares", "person_counts")
# For each entry that standard errors go by, a regression's "errors" and "spreads" with the rows weighted as in it.
REWEIGHTED = {"squares": "reweighted", **{name: f"{name}_reweighted" for name in PERSON_SUMS}}
MAX_ENTRIES = 128**3  # of all confusion matrices: the most classes in 128 groups. With weights they take 67 MB


def require_room(layout: Layout) -> None:
    n_slots = len(layout.strata) * len(layout.groups)
    if n_slots * layout.n_classes**2 > MAX_ENTRIES:
        raise ValueError(
            f"{n_slots:,} confusion matrices (strata times groups) of {layout.n_classes} classes are past the limit of "
            f"{MAX_ENTRIES:,} entries. Merge groups, strata or classes, or pass pos_label."
        )


def counted_sums(counts: Array) -> Sums:
    weight = counts.astype(float)
    return {"weight": weight, "squares": weight, "rows": weight, "fractions": np.zeros(weight.shape)}


def count_confusions(
    truth: Array, decisions: Array, codes: Array, weights: Array | None, size: int, n_classes: int = 2
) -> tuple[Array, int]:
    if n_classes != 2:
        return _count_classes((truth, decisions, codes), weights, (size, n_classes, n_classes))
    if weights is None:
        return sum_blocks(_count_binary, (truth, decisions, codes), shape=(size, 2, 2), dtype=np.int64)
    return sum_blocks(group_weights, (truth, decisions, codes, weights), shape=(size, 2, 2, len(WEIGHT_SUMS)))


def _widened(integers: Array, dtype: Any) -> Array:
    """A kernel compiles for each mix of types, so a block of a rare type is converted first."""
    return integers if integers.dtype == dtype else frozen(integers.astype(dtype))


def _usual_codes(codes: Array) -> Array:
    return _widened(codes, np.int32) if codes.itemsize == 2 else codes


def _count_binary(truth: Array, decisions: Array, codes: Array, out: Array) -> int:
    """`group_counts`, with the labels of the wider type first, so that one compiled version serves both orders."""
    codes = _usual_codes(codes)
    if {truth.itemsize, decisions.itemsize} == {4, 8}:  # int32 beside a wider type
        truth, decisions = (_widened(each, np.int64) if each.itemsize == 4 else each for each in (truth, decisions))
    if truth.dtype.num >= decisions.dtype.num:
        return group_counts(truth, decisions, codes, out)
    refused = group_counts(decisions, truth, codes, out)
    out[:] = out.transpose(0, 2, 1).copy()  # it came empty
    return refused


def _count_classes(columns: tuple[Array, ...], weights: Array | None, shape: tuple[int, ...]) -> tuple[Array, int]:
    if weights is not None:
        columns = (*columns, weights)
        shape = (*shape, len(WEIGHT_SUMS))
    kernel: Callable[..., int] = class_counts if weights is None else class_weights

    label_type = np.promote_types(columns[0].dtype, columns[1].dtype)

    def add(truth: Array, decisions: Array, codes: Array, *others: Array) -> int:
        *row_weights, table = others
        labels = _widened(truth, label_type), _widened(decisions, label_type)
        return kernel(*labels, _usual_codes(codes), *row_weights, table.reshape(shape))

    # The table is passed flat so that all of it, and not its first axes, sets how many rows a block takes.
    table, refused = sum_blocks(add, columns, shape=(math.prod(shape),), dtype=np.int64 if weights is None else float)
    return table.reshape(shape), refused


def as_sums(table: Array, layout: Layout, *, is_weighted: bool) -> Sums:
    """Name the parts of a table from `count_confusions`."""
    table = table.reshape(*layout.shape, *table.shape[1:])
    if not is_weighted:
        return counted_sums(table)
    return {name: table[..., position] for position, name in enumerate(WEIGHT_SUMS)}


def person_weights(weights: Array | None, people: Array | None) -> dict[str, Array]:
    """What each row adds to each of `PERSON_SUMS`. `people` is from `person_totals`."""
    if people is None:
        return {}
    return dict(zip(PERSON_SUMS, map(frozen, people if weights is None else people * weights), strict=True))


def confusion_sums(
    truth: Array, decisions: Array, slots: Array, weights: Array | None, layout: Layout, people: Array | None = None
) -> Sums:
    require_room(layout)
    n_slots = len(layout.strata) * len(layout.groups)
    table, refused = count_confusions(truth, decisions, slots, weights, n_slots, layout.n_classes)
    checked(-refused)
    sums = as_sums(table, layout, is_weighted=weights is not None)
    for name, values in person_weights(weights, people).items():
        with np.errstate(over="ignore"):  # in their squares, which are not used
            sums[name] = confusion_sums(truth, decisions, slots, values, layout)["weight"]
    return sums


def regression_sums(
    y_true: Any, predictions: Array, slots: Array, weights: Array | None, layout: Layout, people: Array | None = None
) -> Sums:
    # Without outcomes the errors are zero; the metrics that would read them are refused.
    outcomes = predictions if y_true is None else numbers(y_true, "y_true")
    nothing = frozen(np.zeros(len(slots), np.int8))
    sums = confusion_sums(nothing, nothing, slots, weights, layout, people)
    shape = len(layout.strata) * len(layout.groups), N_REGRESSION_SUMS

    def powers(row_weights: Array | None) -> list[Array]:
        with np.errstate(over="ignore", invalid="ignore"):  # only intervals read the high powers, and they check them
            table, status = sum_blocks(power_sums, (slots, predictions, outcomes, row_weights), shape=shape)
        checked(status)
        return np.split(table.reshape(*layout.shape, -1), [4, 6, 8], axis=-1)

    for name, values in person_weights(weights, people).items():
        sums[REWEIGHTED[name]] = np.concatenate(powers(values)[:2], axis=-1)
    errors, spreads, cubes, reweighted = powers(weights)
    if weights is None:
        reweighted = np.concatenate([errors, spreads], axis=-1)
    return {**sums, "errors": errors, "spreads": spreads, "cubes": cubes, "reweighted": reweighted}
