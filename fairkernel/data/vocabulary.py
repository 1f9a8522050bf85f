"""What a set of outcome labels means: yes and no, several classes, or a mistake."""

import math
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from fairkernel.support.errors import listing

MAX_CLASSES = 128  # a row's class fits one signed byte
_FEW_CLASSES = 20  # up to this many are classes however few rows each has
_MISSING_TEXT = {"", "nan", "<na>"}  # what a file or a cast to text makes of a missing value
_TRUTH_COLUMNS = ("y", "y_true")

Vocabulary = dict[str, set[Any]]  # the labels that each column holds


def require_one_label(pos_label: Any) -> None:
    if hasattr(pos_label, "__len__") and not isinstance(pos_label, str | bytes | tuple | Enum):
        raise TypeError(
            f"pos_label must be one label, as a plain number or text; got the {type(pos_label).__name__} "
            f"{pos_label!r}. To count several labels as positive, pass np.isin(y, labels) as the labels."
        )


def means_one(pos_label: Any) -> bool:
    return pos_label is None or (isinstance(pos_label, Real | np.bool_) and bool(pos_label == 1))


def positive_label(pos_label: Any) -> Any:
    return 1 if pos_label is None else pos_label


def all_labels(vocabulary: Vocabulary) -> set[Any]:
    return set().union(*vocabulary.values())


def has_several_classes(vocabulary: Vocabulary) -> bool:
    return any(len(labels) > 2 for labels in vocabulary.values())


def is_default_pair(vocabulary: Vocabulary) -> bool:
    """Whether each column says yes and no in a way that needs no `pos_label`."""
    return all(labels <= {0, 1} or labels <= {-1, 1} for labels in vocabulary.values())


def rest_label(labels: set[Any], pos_label: Any) -> Any:
    """The name of all other classes together. It is none of theirs, so it cannot be mistaken for one."""
    if isinstance(pos_label, Real) and all(isinstance(label, Real) for label in labels):
        return min(0, *labels, pos_label) - 1
    name = f"not {pos_label}"
    while name in labels:
        name += " (any)"
    return name


def classes_of(seen: set[Any], pos_label: Any) -> tuple[Any, ...]:
    """The class axis for one column's labels: several classes in order, or the negative and the positive label.

    Of two, one that has not been seen is None.
    """
    if len(seen) > 2 and pos_label is None:
        return tuple(sorted(seen))
    positive = positive_label(pos_label)
    positive_seen = next((label for label in seen if label == positive), None)
    if len(seen) > 2:
        return rest_label(seen, positive_seen), positive_seen
    return next((label for label in seen if label != positive), None), positive_seen


def not_labels(name: str) -> ValueError:
    advice = " Pass scores as y_score, with a cutoff to turn them into decisions." if name.startswith("y_pred") else ""
    return ValueError(f"{name} holds continuous values, not class labels.{advice}")


def refuse_measurements(labels: set[Any], n_rows: float, name: str, pos_label: Any) -> None:
    """Refuse a column of scores, amounts or ids."""
    if _are_scores(labels, pos_label):
        raise not_labels(name)
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(labels):,} distinct values, past the limit of {MAX_CLASSES} classes. "
            "If they are continuous values, treat them as a regression, or bin them."
        )
    if len(labels) > max(_FEW_CLASSES, n_rows / 2):
        raise ValueError(
            f"{name} has {len(labels)} distinct values in {n_rows} rows, so it looks continuous and not like classes."
        )


def require_yes_or_no(vocabulary: Vocabulary, pos_label: Any) -> None:
    """Refuse several classes where only two are handled, and say what handles them."""
    for name, labels in vocabulary.items():
        if len(labels) > 2 and pos_label is None:
            raise ValueError(
                f"Only binary classification is supported. {name} has {len(labels)} classes: {_show(labels)}. "
                "Pass pos_label for one class against the rest. For all classes at once, use assess, "
                "FairPostprocessor, ExponentiatedGradient, reweigh or the samplers."
            )


def check_columns(vocabulary: Vocabulary, pos_label: Any) -> None:
    """Check the labels of each column, and that the columns agree with each other."""
    together = all_labels(vocabulary)
    if has_several_classes(vocabulary):
        _check_classes(vocabulary, pos_label)
    elif means_one(pos_label) and together <= {-1, 0, 1}:
        # Outcomes in -1/1 may stand beside decisions in 0/1, but one column must keep to one pair.
        for name, labels in vocabulary.items():
            check_pair(labels, pos_label, name)
    elif _names_the_rest(vocabulary, pos_label):
        _refuse_stray_spellings(_true_labels(vocabulary) | {pos_label}, " and ".join(vocabulary))
    else:
        check_pair(together, pos_label, " and ".join(vocabulary))


def check_part(vocabulary: Vocabulary, pos_label: Any) -> None:
    """Refuse what no further rows could put right. `check_columns` does the rest once all rows are in."""
    names = " and ".join(vocabulary)
    _require_few_enough(all_labels(vocabulary), names, pos_label)
    if pos_label is None and not is_default_pair(vocabulary):
        _refuse_stray_spellings(all_labels(vocabulary), names)
    for name, labels in vocabulary.items():
        if len(labels) > 2:
            _refuse_stray_spellings(labels, name)


def _require_few_enough(labels: set[Any], names: str, pos_label: Any) -> None:
    if len(labels) > MAX_CLASSES + (pos_label is not None):  # the rest may have a name of its own
        raise ValueError(f"There are {len(labels):,} labels in {names}, past the limit of {MAX_CLASSES} classes.")


def check_pair(seen: set[Any], pos_label: Any, names: str) -> None:
    """Check that these labels are two at most, and that the positive one is known."""
    if means_one(pos_label) and (seen <= {0, 1} or seen <= {-1, 1}):
        return
    if len(seen) > 2:
        _refuse_stray_spellings(seen, names)
        raise ValueError(f"The labels in {names} are not one binary pair: between them they are {_show(seen)}.")
    if pos_label is None:
        raise ValueError(f"The labels in {names} are {_show(seen)}. Pass pos_label to say which is positive.")
    # One label alone can be the negative one, unless it is pos_label spelled another way.
    if pos_label not in seen and (len(seen) > 1 or any(_may_be_misspelt(pos_label, label) for label in seen)):
        raise _unknown_positive(pos_label, names, seen)


def _check_classes(vocabulary: Vocabulary, pos_label: Any) -> None:
    together = all_labels(vocabulary)
    names = " and ".join(vocabulary)
    _require_few_enough(together, names, pos_label)
    truth = _true_labels(vocabulary)
    decided = {name: labels for name, labels in vocabulary.items() if not _is_against_rest(labels, truth, pos_label)}
    # Decisions against the rest are left out, so the positive label must be brought back to be compared.
    _refuse_stray_spellings(all_labels(decided) | (together & {pos_label}), names)
    if pos_label is not None and pos_label not in together:
        raise _unknown_positive(pos_label, names, together)
    for name, labels in decided.items():
        if truth and _is_another_coding(labels, truth, pos_label):
            raise ValueError(
                f"{name} holds {_show(labels - truth or labels)}, but the true classes are {_show(truth)}. "
                "Give both in the same labels."
            )


def _true_labels(vocabulary: Vocabulary) -> set[Any]:
    return next((vocabulary[name] for name in _TRUTH_COLUMNS if name in vocabulary), set())


def _is_against_rest(labels: set[Any], truth: set[Any], pos_label: Any) -> bool:
    """Whether these are the decisions of a model that was fitted to one class against the rest."""
    others = labels - truth - {pos_label}
    if pos_label is None or len(others) != 1 or labels - others - {pos_label}:
        return False
    (other,) = others
    rest = rest_label(truth, pos_label)
    # The model may have seen a lower class than these rows hold.
    return bool(other <= rest) if isinstance(other, Real) and isinstance(rest, Real) else bool(other == rest)


def _names_the_rest(vocabulary: Vocabulary, pos_label: Any) -> bool:
    truth = _true_labels(vocabulary)
    decided = [labels for name, labels in vocabulary.items() if name not in _TRUTH_COLUMNS]
    return bool(truth and decided) and all(_is_against_rest(labels, truth, pos_label) for labels in decided)


def _is_another_coding(labels: set[Any], truth: set[Any], pos_label: Any) -> bool:
    """Decisions may name a class that no row truly has, but not in the ways that a wrong coding does."""
    if labels and all(isinstance(label, bool) for label in labels) and len(truth) > 2:
        return bool(pos_label != 1)
    if labels <= truth:
        return False
    are_positions = 0 in labels - truth and labels <= set(range(len(truth)))  # as argmax gives them
    are_ranks = truth == set(range(len(truth))) and labels == set(range(1, len(truth) + 1))  # counted from 1
    lacks_positive = pos_label is not None and pos_label not in labels and len(labels) <= 2
    return len(truth) <= 2 or labels.isdisjoint(truth) or are_positions or are_ranks or lacks_positive


def _refuse_stray_spellings(labels: set[Any], names: str) -> None:
    spellings: dict[str, Any] = {}
    for label in sorted(labels, key=repr):
        folded = _folded(label)
        twin = spellings.setdefault(folded, label)
        if twin is not label:
            raise ValueError(f"The labels in {names} include both {twin!r} and {label!r}. Spell each class one way.")
        if folded in _MISSING_TEXT:
            raise ValueError(f"The labels in {names} include {label!r}, which is a missing value and not a class.")
    try:
        sorted(labels)
    except TypeError:
        raise ValueError(f"The labels in {names} mix types: {_show(labels)}. Spell the classes one way.") from None


def _folded(label: Any) -> str:
    """The same for labels that differ in case and spaces alone, and for 1, "1" and "1.0"."""
    text = unicodedata.normalize("NFC", str(label))
    return " ".join(text.casefold().split()).removesuffix(".0")


def _show(labels: Iterable[Any]) -> str:
    return listing(sorted(map(repr, labels)))


def _unknown_positive(pos_label: Any, names: str, seen: set[Any]) -> ValueError:
    return ValueError(f"pos_label={pos_label!r} is not among the labels in {names}: {_show(seen)}.")


def _may_be_misspelt(pos_label: Any, label: Any) -> bool:
    return isinstance(pos_label, str) != isinstance(label, str) or _folded(pos_label) == _folded(label)


def _has_fraction(label: Any) -> bool:
    return isinstance(label, float | Decimal) and bool(float(label) % 1)


def _are_scores(labels: set[Any], pos_label: Any) -> bool:
    """Fractions are class labels only where pos_label says so."""
    if not any(map(_has_fraction, labels)):
        return False
    if any(map(math.isinf, filter(_has_fraction, labels))):
        return True
    if len(labels) == 1 and _has_fraction(pos_label):  # a batch may hold negatives only
        return False
    return pos_label not in labels or len(labels) > 2
