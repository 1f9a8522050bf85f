"""From a mixture of classifiers to each row's chance, and from the chance to a decision."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from fairkernel.arrays import Array
from fairkernel.core.columns import check_rows, frozen, row_count
from fairkernel.core.design import numeric_matrix, visit_margins
from fairkernel.core.features import row_hashes, take_rows, uniforms
from fairkernel.core.stored import Stored
from fairkernel.kernels.voting import add_votes

Visit = Callable[[int, slice, Array], Any]


class CutoffClassifier(Stored):
    """Selects the rows that `learner` scores above `cutoff`. Without a learner every score is 0.

    `method` is the learner's method that gives the score, or "linear" for its `coef_` and `intercept_`.
    The learner was trained on labels 0 and 1.
    """

    __module__ = "fairkernel"

    def __init__(self, learner: Any, method: str, cutoff: float) -> None:
        self.learner, self.method, self.cutoff = learner, method, cutoff

    def __repr__(self) -> str:
        return f"CutoffClassifier({self.learner!r}, {self.method!r}, cutoff={self.cutoff:.4g})"

    def scores(self, X: Any) -> Array:
        """The score of each row."""
        out = np.zeros(row_count(X, "X"))
        if self.learner is not None:
            _visit_scores([self], X, lambda _, rows, scores: np.copyto(out[rows], scores))
        return out

    def predict(self, X: Any) -> Array:
        """1 for each selected row, else 0."""
        return (self.scores(X) > self.cutoff).astype(np.int64)


def learner_scores(learner: Any, method: str, X: Any) -> Array:
    output = np.asarray(getattr(learner, method)(X), float)
    scores = output[:, -1] if output.ndim == 2 else output
    if np.isnan(scores).any():
        raise ValueError(f"The learner's {method} returned NaN.")
    return frozen(np.clip(scores, -1e100, 1e100))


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
        features, method = transformed(_front_and_last(first.learner)[0], X), first.method
        learners = [_front_and_last(scorers[position].learner)[1] for position in positions]
        if method == "linear":
            _visit_linear(learners, features, positions, visit)
        else:
            for position, learner in zip(positions, learners, strict=True):
                visit(position, slice(None), learner_scores(learner, method, features))


def _visit_linear(learners: list[Any], X: Any, positions: list[int], visit: Visit) -> None:
    matrix, coefs = (
        numeric_matrix(X),
        [np.concatenate([learner.coef_[0], learner.intercept_]) for learner in learners],
    )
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
            out[rows] += shares.sum() * (scores if scorers[position].method == "predict_proba" else expit(scores))
        else:
            add_votes(scores, None, cutoffs, shares, out[rows])

    _visit_scores(scorers, X, visit)
    return snapped(out)


def snapped(chances: Array) -> Array:
    """Weights that add up to 1 may miss it by rounding."""
    np.maximum(chances, chances > 1 - 1e-12, out=chances)
    return np.minimum(chances, 1.0, out=chances)


def decide(chances: Array, X: Any, row_ids: Any, seed: int, slots: Array | None = None) -> Array:
    """Draw 0/1 decisions. A row's draw follows from its id, or else from its values and its slot."""
    if row_ids is not None:
        check_rows(X=X, row_ids=row_ids)
    decisions = (chances == 1).view(np.int8)
    if len(undecided := ((chances > 0) & (chances < 1)).nonzero()[0]):
        source = X if row_ids is None else row_ids
        hashes = (
            row_hashes(source)[undecided]
            if 4 * len(undecided) > len(chances)
            else row_hashes(take_rows(source, undecided))
        )
        if row_ids is None and slots is not None:  # rows that differ only in their group are not repeats
            hashes += slots[undecided].astype(np.uint64)
        # An id stands for one person, who gets one decision however often they appear.
        decisions[undecided] = uniforms(hashes, seed, spread=row_ids is None) < chances[undecided]
    return np.asarray(decisions)
