"""The learners that rank rows for `PreferentialSampler`."""

from typing import Any

from fairkernel.arrays import Array
from fairkernel.data.rows import Rows
from fairkernel.learners.binary import BinaryLearner, score_method
from fairkernel.learners.classes import ClassLearner
from fairkernel.learners.given import given_class_scorer
from fairkernel.learners.learner import Learner, Part
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.rules.offset_classifier import OffsetClassifier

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
    """(n, k): a fitted model's scores for these sorted classes. It must know them all, to rank their rows."""
    scorer = given_class_scorer(model, classes)
    if None in scorer.labels:
        raise ValueError(f"The ranker has no score for {classes[scorer.labels.index(None)]!r}, which y holds.")
    if scorer.method == "predict":
        raise TypeError(_NEEDS_SCORES)
    return scorer.scores(X)
