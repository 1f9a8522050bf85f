"""From a mixture of classifiers to each row's chance, and from the chance to a decision."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from fairkernel.arrays import Array
from fairkernel.data.columns import check_rows, frozen, row_count
from fairkernel.data.features import check_ids, row_hashes, take_rows, uniforms
from fairkernel.data.fitted_columns import fitted_columns
from fairkernel.kernels.voting import add_votes
from fairkernel.linear.design import numeric_matrix, visit_margins
from fairkernel.rules.batches import BatchNeeds, require_splittable
from fairkernel.support.stored import Stored

Visit = Callable[[int, slice, Array], Any]

_LARGEST_SCORE = 1e100  # its square is still a number


class CutoffClassifier(Stored):
    """Selects the rows that `learner` scores above `cutoff`. Without a learner every score is 0.

    `method` is the learner's method that gives the score, or "linear" for its `coef_` and `intercept_`.
    `labels` are the negative and the positive label as the learner knows them. Scores rise toward the positive one.
    """

    __module__ = "fairkernel"

    def __init__(self, learner: Any, method: str, cutoff: float, labels: tuple[Any, Any] = (0, 1)) -> None:
        self.learner = learner
        self.method = method
        self.cutoff = cutoff
        self.labels = labels

    def __repr__(self) -> str:
        return f"CutoffClassifier({self.learner!r}, {self.method!r}, cutoff={self.cutoff:.4g})"

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return state | {"labels": (0, 1)}

    @property
    def last_step(self) -> Any:
        return _front_and_last(self.learner)[1]

    @property
    def _is_backwards(self) -> bool:
        """A learner's own scores rise toward the last of its sorted labels, which may be our negative one."""
        negative, positive = self.labels
        return bool(positive < negative)

    def scores(self, X: Any) -> Array:
        """The score of each row."""
        out = np.zeros(row_count(X, "X"))
        if self.method == "linear":  # the learner's own methods would check this
            fitted_columns(self.learner).check(X, type(self).__name__)
        if self.learner is not None:
            _visit_scores([self], X, lambda _, rows, scores: np.copyto(out[rows], scores))
        return out

    def probabilities(self, X: Any) -> Array:
        return _as_probabilities(self.scores(X), self.method)

    def predict(self, X: Any) -> Array:
        """1 for each selected row, else 0."""
        return (self.scores(X) > self.cutoff).astype(np.int64)


def _as_probabilities(scores: Array, method: str) -> Array:
    return scores if method == "predict_proba" else np.asarray(expit(scores))


def _learner_scores(scorer: CutoffClassifier, features: Any) -> Array:
    output = np.asarray(getattr(scorer.last_step, scorer.method)(features))
    if scorer.method == "predict":
        scores = _prediction_scores(output.reshape(len(output)), scorer.labels)
    elif output.ndim == 2 and output.shape[1] > 1:
        scores = output[:, 0 if scorer._is_backwards else -1].astype(float)
    elif scorer._is_backwards:
        scores = float(scorer.method == "predict_proba") - output.ravel().astype(float)
    else:
        scores = output.ravel().astype(float, copy=False)
    if np.isnan(scores).any():
        raise ValueError(f"The learner's {scorer.method} returned NaN.")
    return frozen(np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE))


def _prediction_scores(predictions: Array, labels: tuple[Any, Any]) -> Array:
    negative, positive = labels
    if not isinstance(positive, str):  # a regressor's predictions lie between the labels too
        return np.asarray((predictions.astype(float) - negative) / (float(positive) - negative))
    is_positive = predictions == positive
    if not (is_positive | (predictions == negative)).all():
        raise ValueError(f"The learner's predict must return the labels that it was fitted to, {list(labels)}.")
    return np.asarray(is_positive, float)


def _front_and_last(learner: Any) -> tuple[list[Any], Any]:
    if type(learner).__module__ != "sklearn.pipeline":
        return [], learner
    *front, last = (step for _, step in learner.steps)
    return front, last


def transformed(steps: Sequence[Any], X: Any) -> Any:
    """X after a Pipeline's fitted first steps, of which None and "passthrough" do nothing."""
    for step in steps:
        if step is not None and not isinstance(step, str):
            X = step.transform(X)
    return X


def _visit_scores(scorers: Sequence[CutoffClassifier], X: Any, visit: Visit) -> None:
    """Call `visit(position, rows, scores)`. Pipelines that share fitted first steps run them once."""
    families: dict[tuple[int, ...], list[int]] = {}
    for position, scorer in enumerate(scorers):
        families.setdefault(tuple(map(id, _front_and_last(scorer.learner)[0])), []).append(position)
    for positions in families.values():
        first = scorers[positions[0]]
        features = transformed(_front_and_last(first.learner)[0], X)
        if first.method == "linear":
            _visit_linear([_coefficients(scorers[position]) for position in positions], features, positions, visit)
        else:
            for position in positions:
                visit(position, slice(None), _learner_scores(scorers[position], features))


def scores_of(scorers: Sequence[CutoffClassifier], X: Any) -> Array:
    """(scorers, rows)."""
    out = np.zeros((len(scorers), row_count(X, "X")))
    _visit_scores(scorers, X, lambda position, rows, scores: np.copyto(out[position, rows], scores))
    return out


def _coefficients(scorer: CutoffClassifier) -> Array:
    last = scorer.last_step
    coef = np.concatenate([last.coef_[0], last.intercept_])
    return -coef if scorer._is_backwards else coef


def _visit_linear(coefs: list[Array], X: Any, positions: list[int], visit: Visit) -> None:
    matrix = numeric_matrix(X)
    if matrix.shape[1] != len(coefs[0]) - 1:
        raise ValueError(
            f"X has {matrix.shape[1]} features, but the model is expecting {len(coefs[0]) - 1} features as input."
        )
    visit_margins(matrix, coefs, lambda model, rows, margins: visit(positions[model], rows, frozen(margins)))


def mixture_mean(predictors: Sequence[CutoffClassifier], weights: Array, X: Any, *, of_scores: bool = False) -> Array:
    """The weighted mean of the predictors' decisions, or of their probabilities. Each learner runs once."""
    by_learner: dict[int, list[tuple[CutoffClassifier, float]]] = {}
    everybody = 0.0
    for predictor, weight in zip(predictors, weights.tolist(), strict=True):
        if predictor.learner is not None:
            by_learner.setdefault(id(predictor.learner), []).append((predictor, weight))
        elif predictor.cutoff < 0:
            everybody += weight
    out, scorers = np.full(row_count(X, "X"), everybody), [members[0][0] for members in by_learner.values()]
    tables = [
        np.array([[[member.cutoff for member, _ in members]], [[weight for _, weight in members]]])
        for members in by_learner.values()
    ]

    def visit(position: int, rows: slice, scores: Array) -> None:
        cutoffs, shares = tables[position]
        if of_scores:
            out[rows] += shares.sum() * _as_probabilities(scores, scorers[position].method)
        else:
            add_votes(scores, None, cutoffs, shares, out[rows])

    _visit_scores(scorers, X, visit)
    return snapped(out)


def snapped(chances: Array) -> Array:
    """Weights that add up to 1 may miss it by rounding."""
    np.maximum(chances, chances > 1 - 1e-12, out=chances)
    return np.minimum(chances, 1.0, out=chances)


def lot_hashes(source: Any, by_lot: Array, n_rows: int, slots: Array | None) -> Array:
    """What the draws of the rows at the positions `by_lot` follow from."""
    if not len(by_lot):
        return np.zeros(0, np.uint64)
    hashes = row_hashes(source)[by_lot] if 4 * len(by_lot) > n_rows else row_hashes(take_rows(source, by_lot))
    if slots is not None:  # rows that differ only in their group are not repeats
        hashes += slots[by_lot].astype(np.uint64)
    return np.asarray(hashes)


def decide(
    chances: Array, X: Any, row_ids: Any, seed: int, slots: Array | None = None, needs: BatchNeeds | None = None
) -> Array:
    """Draw 0/1 decisions. A row's draw follows from its id, or else from its values and its slot.

    A call without ids is refused if it falls short of the model's `needs`.
    """
    if row_ids is not None:
        check_rows(X=X, row_ids=row_ids)
        check_ids(row_ids)
    decisions = (chances == 1).view(np.int8)
    if len(by_lot := ((chances > 0) & (chances < 1)).nonzero()[0]):
        if row_ids is None:
            hashes = lot_hashes(X, by_lot, len(chances), slots)
            if needs is not None:
                require_splittable(needs, chances[by_lot], hashes, len(chances))
        else:
            hashes = lot_hashes(row_ids, by_lot, len(chances), None)
        # An id stands for one person, who gets one decision however often they appear.
        decisions[by_lot] = uniforms(hashes, seed, spread=row_ids is None) < chances[by_lot]
    return np.asarray(decisions)
