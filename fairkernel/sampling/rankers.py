"""The learners that rank rows for `PreferentialSampler`."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import Rows, Shard
from fairkernel.learners.binary import BinaryLearner, score_method
from fairkernel.learners.learner import Learner, Part
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.support.errors import listing


class BinaryRanker(BinaryLearner):
    """Gives scores of shape (n,)."""

    def __init__(self, learner: Learner, rows: Rows) -> None:
        super().__init__(learner, rows, score_method(learner))

    def scores(self, model: CutoffClassifier, X: Any) -> Array:
        return model.scores(X)


class ClassRanker:
    """Gives scores of shape (n, k). The learner sees the user's own labels if it can, so its class weights hold."""

    def __init__(self, learner: Learner, rows: Rows) -> None:
        assert rows.outcomes is not None
        self._learner = learner
        self._outcomes = rows.outcomes

    def target(self, shard: Shard) -> Array:
        return np.asarray(self._outcomes.take(shard.cells.labels))

    def fit_own(self, part: Part) -> Any:
        if missing := self._outcomes[part.train.table.class_totals == 0].tolist():
            raise ValueError(
                f"The rows that the ranker is trained on have none of class {missing[0]!r}. With few rows, use cv=None."
            )
        try:
            last = self._learner.fit_last(part, self.target(part.train.whole()), None)
        except (TypeError, ValueError) as refusal:
            try:  # XGBoost takes only the classes' places
                last = self._learner.fit_last(part, part.cells.labels, None)
            except (TypeError, ValueError):
                raise refusal from None
        return self._learner.whole(part.front, last)

    def scores(self, model: Any, X: Any) -> Array:
        return class_scores(model, X, tuple(self._outcomes.tolist()))


def class_scores(model: Any, X: Any, classes: tuple[Any, ...]) -> Array:
    """(n, k): a fitted model's scores for these sorted classes, which it knows by their labels or by their places."""
    places = list(range(len(classes)))
    known = np.asarray(getattr(model, "classes_", classes)).tolist()
    names = next((names for names in (classes, places) if set(names) == set(known)), None)
    if names is None:
        raise ValueError(f"The ranker's classes, {listing(list(map(str, known)))}, are not the labels of y.")
    method = next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), None)
    if method is None:
        raise TypeError("For several classes, the ranker needs predict_proba or decision_function.")
    if method == "decision_function" and _scores_pairs(model):
        raise ValueError('The ranker must give a score per class, and not per pair. Set decision_function_shape="ovr".')
    return np.asarray(getattr(model, method)(X), float)[:, [known.index(name) for name in names]]


def _scores_pairs(model: Any) -> bool:
    """Three classes make three pairs, so the shape of the scores would not tell."""
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    return getattr(last, "decision_function_shape", None) == "ovo"
