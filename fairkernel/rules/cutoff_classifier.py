"""A learner with a cut-off, and the scores of several such learners at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen, row_count
from fairkernel.data.features import rows_for, spare_copy
from fairkernel.data.fitted_columns import fitted_columns
from fairkernel.linear.design import numeric_matrix, visit_margins
from fairkernel.rules.native_boosters import BOOSTER, booster_scores
from fairkernel.support.stored import State, Stored

Visit = Callable[[int, slice, Array], Any]  # gets a scorer's position, a block of the rows, and their scores

LARGEST_SCORE = 1e100  # its square is still a number


class CutoffClassifier(Stored):
    """Selects the rows that a learner scores above a cut-off.

    Parameters
    ----------
    learner : fitted estimator or None
        Without one, every score is 0.
    method : str
        The learner's method that gives the score, "linear" for its `coef_` and `intercept_`, or "booster" for the
        predictions of LightGBM's or XGBoost's own `Booster`.
    cutoff : float
        Rows that score above it are selected.
    labels : tuple
        The negative and the positive label as the learner knows them. Scores rise toward the positive one.
    """

    __module__ = "fairkernel"

    def __init__(self, learner: Any, method: str, cutoff: float, labels: tuple[Any, Any] = (0, 1)) -> None:
        self.learner = learner
        self.method = method
        self.cutoff = cutoff
        self.labels = labels

    def __repr__(self) -> str:
        return f"CutoffClassifier({self.learner!r}, {self.method!r}, cutoff={self.cutoff:.4g})"

    def _migrate(self, state: State, version: int) -> State:
        return {"labels": (0, 1)} | state

    @property
    def last_step(self) -> Any:
        return front_and_last(self.learner)[1]

    @property
    def is_backwards(self) -> bool:
        # A learner's own scores rise toward the last of its sorted labels, which may be our negative one.
        negative, positive = self.labels
        return bool(positive < negative)

    def scores(self, X: Any) -> Array:
        """The score of each row, of shape (n_rows,)."""
        out = np.zeros(row_count(X, "X"))
        if self.method == "linear":  # the learner's own methods would check this
            fitted_columns(self.learner).check(X, type(self).__name__)
        if self.learner is not None:
            LearnerScores([self]).visit(X, lambda _, rows, scores: np.copyto(out[rows], scores))
        return out

    def probabilities(self, X: Any) -> Array:
        return self.as_probabilities(self.scores(X))

    def as_probabilities(self, scores: Array) -> Array:
        return scores if self.method in ("predict_proba", BOOSTER) else np.asarray(expit(scores))

    def predict(self, X: Any) -> Array:
        """1 for each selected row, else 0."""
        return (self.scores(X) > self.cutoff).astype(np.int64)


class LearnerScores:
    """Pipelines that share fitted first steps run them once, and linear models share one pass over X."""

    def __init__(self, scorers: Sequence[CutoffClassifier], sign: float = 1.0) -> None:
        self.scorers = scorers
        self._sign = sign

    def visit(self, X: Any, visit: Visit) -> None:
        for positions, features in families([scorer.learner for scorer in self.scorers], X):
            first = self.scorers[positions[0]]
            if first.method == "linear":
                self._visit_linear(features, positions, visit)
                continue
            for position in positions:
                visit(position, slice(None), frozen(self._sign * _learner_scores(self.scorers[position], features)))

    def _visit_linear(self, features: Any, positions: list[int], visit: Visit) -> None:
        coefs = [self._coefficients(self.scorers[position]) for position in positions]
        matrix = numeric_matrix(features)
        n_expected = len(coefs[0]) - 1
        if matrix.shape[1] != n_expected:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but the model is expecting {n_expected} features as input."
            )
        visit_margins(matrix, coefs, lambda model, rows, margins: visit(positions[model], rows, frozen(margins)))

    def _coefficients(self, scorer: CutoffClassifier) -> Array:
        last = scorer.last_step
        coef = np.concatenate([last.coef_[0], last.intercept_])
        return coef if scorer.is_backwards == (self._sign < 0) else -coef


def families(learners: Sequence[Any], X: Any) -> Iterator[tuple[list[int], Any]]:
    """The positions of the learners that share a Pipeline's fitted first steps, and X after those steps."""
    by_front: dict[tuple[int, ...], list[int]] = {}
    for position, learner in enumerate(learners):
        by_front.setdefault(tuple(map(id, front_and_last(learner)[0])), []).append(position)
    for positions in by_front.values():
        yield positions, transformed(front_and_last(learners[positions[0]])[0], X)


def transformed(steps: Sequence[Any], X: Any) -> Any:
    """X after a Pipeline's fitted first steps, of which None and "passthrough" do nothing."""
    transformers = [step for step in steps if step is not None and not isinstance(step, str)]
    features = spare_copy(X) if transformers else X
    for transformer in transformers:
        features = transformer.transform(features)
    return features


def front_and_last(learner: Any) -> tuple[list[Any], Any]:
    if type(learner).__module__ != "sklearn.pipeline":
        return [], learner
    *front, last = (step for _, step in learner.steps)
    return front, last


def _learner_scores(scorer: CutoffClassifier, features: Any) -> Array:
    last = scorer.last_step
    if scorer.method == BOOSTER:
        output = booster_scores(last, features, as_log_odds=False)
    else:
        output = np.asarray(getattr(last, scorer.method)(rows_for(last, features)))
    if scorer.method == "predict":
        scores = _prediction_scores(output.reshape(len(output)), scorer.labels)
    elif output.ndim == 2 and output.shape[1] > 1:
        scores = output[:, 0 if scorer.is_backwards else -1].astype(float)
    elif scorer.is_backwards:
        scores = float(scorer.method == "predict_proba") - output.ravel().astype(float)
    else:
        scores = output.ravel().astype(float, copy=False)
    return checked_scores(scores, scorer.method)


def checked_scores(scores: Array, method: str) -> Array:
    if np.isnan(scores).any():
        raise ValueError(f"The learner's {method} returned NaN.")
    return np.asarray(np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE))


def _prediction_scores(predictions: Array, labels: tuple[Any, Any]) -> Array:
    negative, positive = labels
    if not isinstance(positive, str):  # a regressor's predictions lie between the labels too
        return np.asarray((predictions.astype(float) - negative) / (float(positive) - negative))
    is_positive = predictions == positive
    if not (is_positive | (predictions == negative)).all():
        raise ValueError(f"The learner's predict must return the labels that it was fitted to, {list(labels)}.")
    return np.asarray(is_positive, float)
