"""Scores with a column for each class: precomputed, or from a fitted model."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from scipy.special import logsumexp

from fairkernel.arrays import Array
from fairkernel.data.class_columns import class_columns
from fairkernel.data.columns import (
    MissingValueError,
    column_names,
    frozen,
    holds_arrays,
    is_frame,
    numbers,
    split_columns,
    unwrapped,
)
from fairkernel.learners.given import given_class_scorer
from fairkernel.rules.cutoff_classifier import LARGEST_SCORE
from fairkernel.rules.offset_classifier import OffsetClassifier
from fairkernel.support.errors import listing, warn

_NAME = "X (the scores)"
_ROUNDING = 1e-6  # of a probability in single precision
_DOUBT = 5e-4  # shared among the classes, so that one that a forest or a tree rules out keeps a finite logit
_RULED_OUT = 10.0  # a class without log-odds lies this far under the row's others


class TableFormat(TypedDict):
    """How precomputed scores are read. Plain data for a pickle."""

    classes: list[Any]  # of the columns, sorted
    are_probabilities: bool  # or else log-odds


def is_table(X: Any) -> bool:
    if is_frame(X):
        return len(column_names(X)) > 1
    first = unwrapped(X[:1]) if isinstance(X, list | tuple) else X
    return np.ndim(first) == 2 and np.shape(first)[1] > 1


def goes_by_name(X: Any, classes: Sequence[Any]) -> bool:
    return _named_columns(X, classes) is not None


def _named_columns(X: Any, classes: Sequence[Any]) -> list[int] | None:
    """Each class's column, if X is a frame whose columns are the labels."""
    if not is_frame(X):
        return None
    names = column_names(X)
    positions = [position for position in class_columns(classes, names) if position is not None]
    if len(set(positions)) == len(classes) == len(names):
        return positions
    if any(isinstance(name, str) and name in classes for name in names):
        raise ValueError(f"The columns of {_NAME} are {names}, and the classes are {list(classes)}. They must match.")
    return None


def as_matrix(X: Any, classes: Sequence[Any]) -> Array:
    """(n, k), in the order of the classes."""
    order = _named_columns(X, classes)
    if isinstance(X, list | tuple):
        X = np.asarray(unwrapped(X) if holds_arrays(X[:1]) else X)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf":
        matrix = np.asarray(X, float)
    else:
        matrix = np.column_stack([numbers(column, _NAME, check=False) for column in split_columns(X, _NAME)])
    if matrix.shape[1] != len(classes):
        raise ValueError(
            f"{_NAME} must have a column for each of the {len(classes)} classes of y, in sorted order "
            f"({listing(list(map(repr, classes)))}); got {matrix.shape[1]}. "
            "For one class against the rest, fit with pos_label."
        )
    if not np.isfinite(matrix).all():
        highest = matrix.max(axis=1)  # minus infinity is the logarithm of a chance of 0
        if np.isnan(highest).any():
            raise MissingValueError(_NAME, int(np.isnan(highest).argmax()))
        if np.isinf(highest).any():
            raise ValueError(f"{_NAME} is infinite at row {np.isinf(highest).argmax()} (counting from 0).")
    return frozen(matrix if order is None else matrix[:, order])


def in_unit_range(matrix: Array) -> bool:
    """Such scores are taken for probabilities, whatever a row adds up to."""
    return bool(matrix.min() >= -_ROUNDING and matrix.max() <= 1 + _ROUNDING)


def later_table(X: Any, known: TableFormat) -> Array:
    """The scores of a prediction, which must be of the kind that `fit` had."""
    matrix = as_matrix(X, known["classes"])
    is_in_range = in_unit_range(matrix)
    if known["are_probabilities"] and not is_in_range:
        raise ValueError(f"{_NAME} held probabilities in fit, and now has values outside 0 to 1.")
    if not known["are_probabilities"] and is_in_range and np.allclose(matrix.sum(axis=1), 1, rtol=0, atol=_ROUNDING):
        raise ValueError(f"{_NAME} held log-odds in fit, and now holds probabilities.")
    return matrix


def as_logits(scores: Array, are_probabilities: bool) -> Array:
    """Finite log-odds, up to a constant in each row."""
    if are_probabilities:
        logits = scores + max(_DOUBT / scores.shape[1], 2 * _ROUNDING)
        return frozen(np.log(logits, out=logits))
    if scores.min() > -LARGEST_SCORE:
        return frozen(scores)
    is_known = scores > -LARGEST_SCORE
    lowest = scores.min(axis=1, where=is_known, initial=LARGEST_SCORE, keepdims=True)
    return frozen(np.where(is_known, scores, lowest - _RULED_OUT))


def against_the_rest(scores: Array, are_probabilities: bool, column: int) -> Array:
    """(n,): a score that rises with one class's chance. Its own logit alone would not."""
    if are_probabilities:
        return frozen(scores[:, column])
    logits = as_logits(scores, are_probabilities)
    return frozen(logits[:, column] - logsumexp(np.delete(logits, column, axis=1), axis=1))


def gives_probabilities(scorer: OffsetClassifier) -> bool:
    return scorer.method in ("predict_proba", "predict")


def model_logits(scorer: OffsetClassifier, X: Any) -> Array:
    return as_logits(scorer.scores(X), gives_probabilities(scorer))


def fitted_scorer(model: Any, classes: Sequence[Any]) -> OffsetClassifier:
    """`given_class_scorer`, with a warning for the classes that the model does not know."""
    scorer = given_class_scorer(model, classes)
    if unseen := [repr(label) for label, known in zip(classes, scorer.labels, strict=True) if known is None]:
        warn(f"The fitted estimator has no score for {listing(unseen)}, which y holds, so it cannot find those rows.")
    return scorer
