"""The learners that rank rows for `PreferentialSampler`."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import Rows
from fairkernel.learners.binary import BinaryLearner, score_method
from fairkernel.learners.classes import ClassLearner
from fairkernel.learners.learner import Learner, Part
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.rules.offset_classifier import OffsetClassifier
from fairkernel.support.errors import listing

_NEEDS_SCORES = (
    "For several classes, the ranker must give a score per class: by predict_proba, or by decision_function "
    'with decision_function_shape="ovr".'
)


class BinaryRanker(BinaryLearner):
    """Gives scores of shape (n,)."""

    def __init__(self, learner: Learner, rows: Rows) -> None:
        super().__init__(learner, rows, score_method(learner))

    def scores(self, model: CutoffClassifier, X: Any) -> Array:
        return model.scores(X)


class ClassRanker(ClassLearner):
    """Gives scores of shape (n, k)."""

    def __init__(self, learner: Learner, rows: Rows) -> None:
        super().__init__(learner, rows, score_method(learner))
        if self.method == "predict":
            raise TypeError(_NEEDS_SCORES)

    def fit_own(self, part: Part) -> OffsetClassifier:
        if missing := self.outcomes[part.train.table.class_totals == 0].tolist():
            raise ValueError(
                f"The rows that the ranker is trained on have none of class {missing[0]!r}. With few rows, use cv=None."
            )
        return super().fit_own(part)

    def scores(self, model: OffsetClassifier, X: Any) -> Array:
        return model.scores(X) if self.method == "decision_function" else model.probabilities(X)


def class_scores(model: Any, X: Any, classes: tuple[Any, ...]) -> Array:
    """(n, k): a fitted model's scores for these sorted classes, which it knows by their labels or by their places."""
    places = list(range(len(classes)))
    known = np.asarray(getattr(model, "classes_", classes)).tolist()
    names = next((names for names in (classes, places) if set(names) == set(known)), None)
    if names is None:
        raise ValueError(f"The ranker's classes, {listing(list(map(str, known)))}, are not the labels of y.")
    method = next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), None)
    if method is None or (method == "decision_function" and _scores_pairs(model)):
        raise TypeError(_NEEDS_SCORES)
    return np.asarray(getattr(model, method)(X), float)[:, [known.index(name) for name in names]]


def _scores_pairs(model: Any) -> bool:
    """Three classes make three pairs, so the shape of the scores would not tell."""
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    return getattr(last, "decision_function_shape", None) == "ovo"
