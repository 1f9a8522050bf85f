"""Preferential sampling with its own ranker."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import ClassifierTags

from fairkernel.arrays import Array
from fairkernel.data.cells import Target
from fairkernel.data.features import take_rows
from fairkernel.data.groups import TWO_CLASSES
from fairkernel.data.rows import RowArguments, Rows
from fairkernel.learners.base import Estimator, or_logistic
from fairkernel.learners.folds import split_rows
from fairkernel.learners.given import given_scorer
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import read_for
from fairkernel.learners.validation import Plan, count_people, with_people
from fairkernel.sampling.rankers import BinaryRanker, ClassRanker, class_scores
from fairkernel.sampling.resample import resample, target_sizes
from fairkernel.sampling.score_checks import check_scores, rows_to_check
from fairkernel.sampling.scores import ranking_keys, read_scores, scored_classes
from fairkernel.support.arguments import seed


class PreferentialSampler(Estimator):
    """Fits a ranker and applies `preferential_sample`, whose parameters it shares.

    Parameters
    ----------
    ranker : classifier, optional
        None is L2 logistic regression. With several classes it must handle them. A `FrozenEstimator` ranks as it is.
    cv : int, splitter or None
        Rows are ranked by out-of-fold scores, or with None by a ranker that has seen them.

    Attributes
    ----------
    sample_indices_ : array of shape (n_rows,)
        The chosen rows.
    scores_ : array of shape (n_rows,) or (n_rows, n_classes)
        The ranking. A ranker of several classes gives a column for each, in sorted order.
    """

    __module__ = "fairkernel"
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "control_features": True, "row_ids": True}
    __metadata_request__fit_resample: ClassVar = __metadata_request__fit

    sample_indices_: Array
    scores_: Array

    def __init__(
        self,
        ranker: Any = None,
        *,
        cv: Any = 5,
        strength: float = 1.0,
        max_copies: int | None = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.ranker = ranker
        self.cv = cv
        self.strength = strength
        self.max_copies = max_copies
        self.pos_label = pos_label
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> "PreferentialSampler":
        """Choose the rows without copying them. `sensitive_features` is required. An id's rows share a fold."""
        model_seed = seed(self.random_state)
        learner = Learner(or_logistic(self.ranker), model_seed)
        arguments = RowArguments(X, y, sensitive_features, control_features, None, row_ids)
        rows = read_for(learner, arguments, self.pos_label, target=Target.CLASSES)
        cells = rows.whole().cells
        sizes = target_sizes(cells.table, self.strength, self.max_copies)
        scores = self._given_scores(rows, y) if learner.is_frozen else self._own_scores(learner, rows, model_seed)
        read = read_scores(scores, y, cells.layout, self.pos_label)
        if learner.is_frozen:  # our own fits cannot run backwards
            check_scores([rows_to_check(cells, read)], cells.layout)
        sample_indices = resample(cells, ranking_keys(cells, read), sizes)

        self._record_columns(rows.columns)
        self.scores_ = scores
        self.sample_indices_ = sample_indices
        return self

    def _given_scores(self, rows: Rows, y: Any) -> Array:
        assert rows.outcomes is not None
        if rows.layout.has_several_classes or len(getattr(self.ranker, "classes_", ())) > len(TWO_CLASSES):
            return class_scores(self.ranker, rows.whole().X, scored_classes(y, rows.layout, self.pos_label))
        scorer, sign = given_scorer(self.ranker, rows.outcomes)
        return sign * scorer.scores(rows.whole().X)

    def _own_scores(self, learner: Learner, rows: Rows, model_seed: int) -> Array:
        ranker: Any = ClassRanker(learner, rows) if rows.layout.has_several_classes else BinaryRanker(learner, rows)
        folds = []
        if self.cv is not None:
            rows = with_people(rows)
            if count_people(rows).min() > 1:  # a label's only person cannot be held out
                folds = split_rows(self.cv, rows, model_seed, "cv")
        plan = Plan(rows, folds, lambda fold: learner.part(rows, ranker.target, fold))
        positions = plan.measured_positions()
        if not (np.bincount(positions, minlength=rows.table.n_rows) == 1).all():
            raise ValueError("cv must hold out every row exactly once.")
        _, by_fold = plan.out_of_fold(ranker.fit_own, ranker.scores)
        scores = np.empty_like(by_fold)
        scores[positions] = by_fold
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags()
        return tags

    def fit_resample(
        self, X: Any, y: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> tuple[Any, Any]:
        """The resampled X and y, in the containers that they came in."""
        rows = self.fit(
            X, y, sensitive_features=sensitive_features, control_features=control_features, row_ids=row_ids
        ).sample_indices_
        return take_rows(X, rows), take_rows(y, rows)
