"""Any two outcome labels as 0 and 1."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.codes import Coded, TooManyValuesError, encode
from fairkernel.data.columns import frozen, library, one_column
from fairkernel.data.groups import code_counts, used_labels
from fairkernel.kernels.encoding import match_labels
from fairkernel.support.errors import listing
from fairkernel.support.threads import fill_blocks

_KERNEL_TYPES = tuple(map(np.dtype, (np.int8, np.int32, np.int64, np.float64)))
_LARGEST_INT8 = 127
_ROWS_PEEKED = 64  # enough to guess the two labels; a wrong guess only costs the slower route
_MATCH_BLOCK_ROWS = 1 << 19  # matching is so cheap that only a large block repays a thread

Vocabulary = dict[str, set[Any]]  # the labels that each column holds


def means_one(pos_label: Any) -> bool:
    return pos_label is None or (isinstance(pos_label, Real | np.bool_) and bool(pos_label == 1))


def positive_label(pos_label: Any) -> Any:
    return 1 if pos_label is None else pos_label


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


def _not_labels(name: str) -> ValueError:
    advice = " Pass scores as y_score, with a cutoff to turn them into decisions." if name.startswith("y_pred") else ""
    return ValueError(f"{name} holds continuous values, not two class labels.{advice}")


def _distinct(value: Any, name: str) -> tuple[Coded, set[Any]]:
    try:
        coded = encode(one_column(value, name), name)
    except TooManyValuesError:
        raise _not_labels(name) from None
    return coded, set(used_labels(coded, code_counts(coded) > 0, name))


def _show(labels: Iterable[Any]) -> str:
    return listing(sorted(map(repr, labels)))


def _may_be_misspelt(pos_label: Any, label: Any) -> bool:
    """Whether only one of the two is text, or they differ in case and spaces alone."""
    if isinstance(pos_label, str) != isinstance(label, str):
        return True
    return str(pos_label).strip().casefold() == str(label).strip().casefold()


def check_vocabulary(seen: set[Any], pos_label: Any, names: str) -> None:
    """Check that one column's labels, over all its batches, are two at most, and that the positive one is known."""
    if means_one(pos_label) and (seen <= {0, 1} or seen <= {-1, 1}):
        return
    if len(seen) > 2:
        raise ValueError(f"Only binary classification is supported, but the labels in {names} are {_show(seen)}.")
    if pos_label is None:
        raise ValueError(f"The labels in {names} are {_show(seen)}. Pass pos_label to say which is positive.")
    # One label alone can be the negative one, unless it is pos_label spelled another way.
    if pos_label not in seen and (len(seen) > 1 or any(_may_be_misspelt(pos_label, label) for label in seen)):
        raise ValueError(f"pos_label={pos_label!r} is not among the labels in {names}: {_show(seen)}.")


def check_columns(vocabulary: Vocabulary, pos_label: Any) -> None:
    """Check the labels of each column, and that the columns agree with each other."""
    together = set().union(*vocabulary.values())
    # Outcomes in -1/1 may stand beside decisions in 0/1, but one column must keep to one pair.
    if means_one(pos_label) and together <= {-1, 0, 1}:
        for name, labels in vocabulary.items():
            check_vocabulary(labels, pos_label, name)
    else:
        check_vocabulary(together, pos_label, " and ".join(vocabulary))


def _has_fraction(label: Any) -> bool:
    return isinstance(label, float) and bool(label % 1)


def _are_scores(labels: set[Any], pos_label: Any) -> bool:
    """Fractions are class labels only where pos_label says so."""
    if not any(map(_has_fraction, labels)):
        return False
    if any(map(math.isinf, filter(_has_fraction, labels))):
        return True
    if len(labels) == 1 and _has_fraction(pos_label):  # a batch may hold negatives only
        return False
    return pos_label not in labels or len(labels) > 2


def encode_labels(pos_label: Any, **columns: Any) -> tuple[list[Array], set[Any]]:
    """Each column as int8 0/1, and the labels that they hold between them."""
    encoded, vocabulary = encode_columns(pos_label, columns)
    return encoded, set().union(*vocabulary.values())


def encode_columns(pos_label: Any, columns: dict[str, Any]) -> tuple[list[Array], Vocabulary]:
    """Each column as int8 0/1, and the labels that each holds."""
    if quick := _numeric_labels(pos_label, columns):
        return quick
    positive = positive_label(pos_label)
    results = []
    vocabulary = {}
    for name, value in columns.items():
        coded, labels = _distinct(value, name)
        if _are_scores(labels, pos_label):
            raise _not_labels(name)
        if len(labels) > 2:
            raise ValueError(
                f"Only binary classification is supported, but {name} has {len(labels)} classes: {_show(labels)}."
            )
        vocabulary[name] = labels
        is_positive = np.array([label is not None and label == positive for label in coded.labels], np.int8)
        results.append(frozen(is_positive.take(coded.codes)))
    check_columns(vocabulary, pos_label)
    return results, vocabulary


def classes_of(seen: set[Any], pos_label: Any) -> tuple[Any, Any]:
    """The negative and the positive label among those seen, or None for one that is not there."""
    positive = positive_label(pos_label)
    negative_seen = next((label for label in seen if label != positive), None)
    positive_seen = next((label for label in seen if label == positive), None)
    return negative_seen, positive_seen


def outcomes(y: Any, classes: tuple[Any, ...], pos_label: Any) -> Array:
    """The negative and the positive label as the caller spells them, in the type that `y` has."""
    negative, positive = classes
    if negative is None and not means_one(pos_label):
        raise ValueError(f"y has one class only, {pos_label!r}, so the other label is unknown.")
    pair = [0 if negative is None else negative, positive_label(pos_label) if positive is None else positive]
    if isinstance(pair[0], str) != isinstance(pair[1], str):
        return np.array(pair, object)
    dtype = np.asarray(one_column(y, "y")[:1]).dtype
    return np.array(pair, dtype if dtype.kind in "biuf" and not isinstance(negative, str) else None)
