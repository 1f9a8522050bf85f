"""A learner of several classes, with an offset on each class's score."""

from typing import Any

import numpy as np
from scipy.special import softmax

from fairkernel.arrays import Array
from fairkernel.data.columns import row_count
from fairkernel.data.features import rows_for
from fairkernel.data.fitted_columns import fitted_columns
from fairkernel.linear.design import numeric_matrix, visit_margins
from fairkernel.rules.cutoff_classifier import LARGEST_SCORE, checked_scores, front_and_last, transformed
from fairkernel.rules.native_boosters import BOOSTER, booster_scores
from fairkernel.support.stored import Stored

_SHARES = ("predict_proba", "predict")  # the methods whose scores add up to 1 in each row


class OffsetClassifier(Stored):
    """Chooses the class whose score plus offset is highest, and the first of equals.

    Parameters
    ----------
    learner : fitted estimator or None
        Without one, every score is 0.
    method : str
        The learner's method that gives the scores, "linear" for its `coef_` and `intercept_`, or "booster" for the
        log-odds of LightGBM's or XGBoost's own `Booster`.
    offsets : array of shape (n_classes,)
        In the sorted order of the classes.
    labels : tuple
        Each class as the learner knows it, or None for one that it was not fitted to.
    """

    __module__ = "fairkernel"

    def __init__(self, learner: Any, method: str, offsets: Array, labels: tuple[Any, ...]) -> None:
        self.learner = learner
        self.method = method
        self.offsets = offsets
        self.labels = labels

    def __repr__(self) -> str:
        return f"OffsetClassifier({self.learner!r}, {self.method!r}, offsets={np.round(self.offsets, 4).tolist()})"

    def scores(self, X: Any) -> Array:
        """Of shape (n_rows, n_classes), without the offsets. A class that the learner never saw scores lowest."""
        if self.learner is None:
            return np.zeros((row_count(X, "X"), len(self.labels)))
        if self.method == "linear":  # the learner's own methods would check this
            fitted_columns(self.learner).check(X, type(self).__name__)
        return last_step_scores(self, transformed(front_and_last(self.learner)[0], X))

    def probabilities(self, X: Any) -> Array:
        """Of shape (n_rows, n_classes), without the offsets."""
        scores = self.scores(X)
        return scores if self.method in _SHARES else np.asarray(softmax(scores, axis=1))

    def predict(self, X: Any) -> Array:
        """The position of each row's class in sorted order."""
        return np.asarray((self.scores(X) + self.offsets).argmax(axis=1))


def last_step_scores(model: OffsetClassifier, features: Any) -> Array:
    """As `model.scores`, for rows that have been through a Pipeline's first steps."""
    known = [position for position, label in enumerate(model.labels) if label is not None]
    own = _learner_scores(model, features, [model.labels[position] for position in known])
    if own.shape[1] != len(known):
        raise ValueError(f"The learner's {model.method} gave {own.shape[1]} columns for {len(known)} classes.")
    if len(known) == len(model.labels):
        return own
    scores = np.full((len(own), len(model.labels)), 0.0 if model.method in _SHARES else -LARGEST_SCORE)
    scores[:, known] = own
    return scores


def _learner_scores(model: OffsetClassifier, features: Any, labels: list[Any]) -> Array:
    last = front_and_last(model.learner)[1]
    features = rows_for(last, features)
    if model.method == "predict":
        return _one_hot(np.asarray(last.predict(features)), labels)
    if model.method == BOOSTER:
        output = booster_scores(last, features, as_log_odds=True)
    else:
        output = _margins(last, features) if model.method == "linear" else getattr(last, model.method)(features)
    scores = checked_scores(np.asarray(output, float).reshape(len(output), -1), model.method)
    if scores.shape[1] == 1 and len(labels) == 2:  # the log-odds of the second
        scores = np.column_stack([-scores / 2, scores / 2])
    order = np.asarray(getattr(last, "classes_", labels)).tolist()
    is_shuffled = order != labels and set(order) == set(labels) and scores.shape[1] == len(labels)
    return scores[:, list(map(order.index, labels))] if is_shuffled else scores


def _margins(model: Any, features: Any) -> Array:
    matrix = numeric_matrix(features)
    n_expected = model.coef_.shape[1]
    if matrix.shape[1] != n_expected:
        raise ValueError(
            f"X has {matrix.shape[1]} features, but the model is expecting {n_expected} features as input."
        )
    coefs = list(np.column_stack([model.coef_, model.intercept_]))
    out = np.empty((matrix.shape[0], len(coefs)))
    visit_margins(matrix, coefs, lambda column, rows, margins: np.copyto(out[rows, column], margins))
    return out


def _one_hot(predictions: Array, labels: list[Any]) -> Array:
    matches = np.column_stack([predictions.reshape(len(predictions)) == label for label in labels])
    if not matches.any(axis=1).all():
        raise ValueError(f"The learner's predict must return the labels that it was fitted to, {labels}.")
    return matches.astype(float)
