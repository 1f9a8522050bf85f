"""Outcome labels as small numbers: 0 and 1 for no and yes, or positions among several classes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.codes import Coded, TooManyValuesError, encode
from fairkernel.data.columns import frozen, library, one_column
from fairkernel.data.groups import code_counts, used_labels
from fairkernel.data.vocabulary import (
    MAX_CLASSES,
    Vocabulary,
    all_labels,
    check_columns,
    check_part,
    has_several_classes,
    is_default_pair,
    means_one,
    not_labels,
    positive_label,
    refuse_measurements,
    require_one_label,
    require_yes_or_no,
)
from fairkernel.kernels.encoding import match_labels
from fairkernel.support.lookup import looked_up
from fairkernel.support.threads import fill_blocks

_KERNEL_TYPES = tuple(map(np.dtype, (np.int8, np.int32, np.int64, np.float64)))
_LARGEST_INT8 = 127
_ROWS_PEEKED = 64  # enough to guess the two labels; a wrong guess only costs the slower route
_MATCH_BLOCK_ROWS = 1 << 19  # matching is so cheap that only a large block repays a thread


def raw_labels(value: Any, name: str) -> Array | None:
    """The column as a kernel can read it without a copy, if it may hold 0 and 1."""
    column = one_column(value, name)
    if type(column) is not np.ndarray:
        kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
        if not (library(column) and kind.startswith(("bool", "int", "uint", "float", "double"))):
            return None
        column = np.asarray(column)
    if column.dtype == bool or (column.dtype == np.uint8 and column.max() <= _LARGEST_INT8):
        column = column.view(np.int8)
    return frozen(column) if column.dtype in _KERNEL_TYPES else None


def as_positions(raws: list[Array]) -> int | None:
    """How many classes to make room for, if a few rows of each column look like positions among several.

    The kernel that then reads them must check the other rows.
    """
    if any(raw.dtype.kind != "i" for raw in raws):
        return None
    samples = [raw[:: len(raw) // _ROWS_PEEKED + 1].tolist() for raw in raws]
    largest = max(map(max, samples))
    if min(map(min, samples)) < 0 or min(map(max, samples)) < 2 or largest >= MAX_CLASSES:
        return None
    return int(min(2 * largest + 2, MAX_CLASSES))  # twice what was seen, for the rare classes


def _matched(raw: Array, negative: Any, positive: Any) -> Array | None:
    """The column as 0/1, if it holds nothing but these two numbers."""
    if raw.itemsize == 1 and (negative, positive) == (0, 1):
        return raw if raw.view(np.uint8).max() <= 1 else None
    out = np.empty(len(raw), np.int8)
    no, yes = np.array([[negative], [positive]], raw.dtype)
    others = fill_blocks(lambda values, block: match_labels(values, no, yes, block), raw, out, size=_MATCH_BLOCK_ROWS)
    return None if others else frozen(out)


def _guess_pair(raws: list[Array], pos_label: Any) -> list[Any] | None:
    """The negative and the positive label, judged from a few rows of the first column."""
    if not raws:
        return [0, 1]
    first = raws[0]
    start = first[:_ROWS_PEEKED]
    if means_one(pos_label) and start.min() >= 0 and start.max() <= 1:
        return [0, 1]
    stride = len(first) // _ROWS_PEEKED + 1
    seen = set(first[::stride].tolist())
    positive = positive_label(pos_label)
    if pos_label is None and seen != {-1, 1}:
        return None
    if len(seen) != 2 or positive not in seen:
        return None
    has_mixed_types = len({raw.dtype for raw in raws}) > 1
    if has_mixed_types or any(label % 1 for label in seen):
        return None
    return sorted(seen, key=lambda label: bool(label == positive))


def _numeric_labels(pos_label: Any, columns: dict[str, Any]) -> tuple[list[Array], Vocabulary] | None:
    """One pass per column, for the usual case of the same two numbers in all. Anything else gives None."""
    require_one_label(pos_label)
    raws = [raw for name, value in columns.items() if (raw := raw_labels(value, name)) is not None]
    if len(raws) < len(columns):
        return None
    pair = _guess_pair(raws, pos_label)
    if pair is None:
        return None
    results = [labels for raw in raws if (labels := _matched(raw, *pair)) is not None]
    if len(results) < len(raws):
        return None
    vocabulary = {name: _labels_held(labels, *pair) for name, labels in zip(columns, results, strict=True)}
    return results, vocabulary


def _labels_held(encoded: Array, negative: Any, positive: Any) -> set[Any]:
    n_positive = np.count_nonzero(encoded)
    if 0 < n_positive < len(encoded):
        return {negative, positive}
    return {positive if n_positive else negative}


class LabelColumn(NamedTuple):
    """A column of outcomes, before it is known what its labels mean."""

    coded: Coded
    labels: set[Any]

    @classmethod
    def read(cls, value: Any, name: str, pos_label: Any, *, is_whole: bool = True) -> "LabelColumn":
        require_one_label(pos_label)
        try:
            coded = encode(one_column(value, name), name)
        except TooManyValuesError:
            raise not_labels(name) from None
        labels = set(used_labels(coded, code_counts(coded) > 0, name))
        refuse_measurements(labels, len(coded.codes) if is_whole else math.inf, name, pos_label)
        return cls(coded, labels)

    def is_label(self, label: Any) -> Array:
        """(n,) int8: 1 for the rows that hold it."""
        return self._looked_up([own is not None and own == label for own in self.coded.labels])

    def positions(self, classes: Sequence[Any]) -> Array:
        """(n,) int8: each row's position among the classes, which include all of its labels."""
        position = {label: index for index, label in enumerate(classes)}
        return self._looked_up([position.get(own, 0) for own in self.coded.labels])

    def _looked_up(self, per_label: list[Any]) -> Array:
        return frozen(looked_up(np.array(per_label, np.int8), self.coded.codes))


class Outcomes(NamedTuple):
    codes: list[Array]  # for each column, int8: 1 for the positive label, or a position in `several`
    vocabulary: Vocabulary
    several: tuple[Any, ...] | None = None  # the classes in order, unless the outcome is yes or no


def encode_outcomes(pos_label: Any, columns: dict[str, Any], whole: Vocabulary | None = None) -> Outcomes:
    """Columns of yes and no, or of several classes. `pos_label` makes those one against the rest.

    For a part of the rows, `whole` gives the labels of them all, which have been checked.
    """
    is_pair = whole is None or not has_several_classes(whole)
    if is_pair and (quick := _numeric_labels(pos_label, columns)):
        return Outcomes(quick[0], whole or quick[1])
    read = {name: LabelColumn.read(value, name, pos_label, is_whole=whole is None) for name, value in columns.items()}
    vocabulary = whole or {name: column.labels for name, column in read.items()}
    if whole is None:
        check_columns(vocabulary, pos_label)
    return _encoded(read, vocabulary, pos_label)


def encode_part(pos_label: Any, columns: dict[str, Any]) -> Outcomes:
    """The same for a batch, when the labels of the other rows are not known.

    Without `pos_label`, any labels but the default pairs are classes, even one or two: more may follow.
    """
    if quick := _numeric_labels(pos_label, columns):
        return Outcomes(*quick)
    read = {name: LabelColumn.read(value, name, pos_label, is_whole=False) for name, value in columns.items()}
    vocabulary = {name: column.labels for name, column in read.items()}
    check_part(vocabulary, pos_label)
    return _encoded(read, vocabulary, pos_label)


def _encoded(read: dict[str, LabelColumn], vocabulary: Vocabulary, pos_label: Any) -> Outcomes:
    if pos_label is None and not is_default_pair(vocabulary):
        classes = tuple(sorted(all_labels(vocabulary)))
        return Outcomes([column.positions(classes) for column in read.values()], vocabulary, classes)
    return Outcomes([column.is_label(positive_label(pos_label)) for column in read.values()], vocabulary)


def encode_labels(pos_label: Any, **columns: Any) -> tuple[list[Array], set[Any]]:
    """Each column as int8 0/1, and the labels that they hold between them."""
    encoded = encode_outcomes(pos_label, columns)
    require_yes_or_no(encoded.vocabulary, pos_label)
    return encoded.codes, all_labels(encoded.vocabulary)


def outcomes(y: Any, classes: tuple[Any, ...], pos_label: Any) -> Array:
    """The labels along the class axis as the caller spells them, in the type that `y` has."""
    labels = list(classes) if len(classes) > 2 else _completed_pair(classes, pos_label)
    if len({isinstance(label, str) for label in labels}) > 1:
        return np.array(labels, object)
    dtype = np.asarray(one_column(y, "y")[:1]).dtype
    is_numeric = dtype.kind in "biuf" and not isinstance(labels[0], str)
    if is_numeric and dtype.kind in "iu" and min(labels) < np.iinfo(dtype).min:  # the name of the rest is below it
        dtype = np.dtype(np.int64)
    return np.array(labels, dtype if is_numeric else None)


def _completed_pair(classes: tuple[Any, ...], pos_label: Any) -> list[Any]:
    negative, positive = classes
    if negative is None and not means_one(pos_label):
        raise ValueError(f"y has one class only, {pos_label!r}, so the other label is unknown.")
    return [0 if negative is None else negative, positive_label(pos_label) if positive is None else positive]
