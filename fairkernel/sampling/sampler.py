"""Preferential sampling with its own ranker."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.utils import ClassifierTags

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells, read_cells
from fairkernel.data.columns import frozen
from fairkernel.data.features import take_rows
from fairkernel.data.fitted_columns import describe_columns
from fairkernel.data.labels import outcomes
from fairkernel.data.people import people_per_label
from fairkernel.learners.base import Estimator, or_logistic
from fairkernel.learners.binary import BinaryLearner, readable, score_method
from fairkernel.learners.folds import out_of_fold, split_rows, with_people
from fairkernel.learners.given import given_scorer
from fairkernel.learners.learner import Learner
from fairkernel.sampling.resample import resample, target_sizes
from fairkernel.support.arguments import seed


class PreferentialSampler(Estimator):
    """Fits a ranker and applies `preferential_sample`, whose parameters it shares.

    `ranker` is any classifier; None is L2 logistic regression. Rows are ranked by out-of-fold scores over `cv`
    (a number of folds or a splitter), or with None by a ranker that has seen them. After fitting,
    `sample_indices_` holds the chosen rows and `scores_` the ranking.
    """

    __module__ = "fairkernel"
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "control_features": True, "row_ids": True}
    __metadata_request__fit_resample: ClassVar = __metadata_request__fit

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
        self.ranker, self.cv, self.strength = ranker, cv, strength
        self.max_copies, self.pos_label, self.random_state = max_copies, pos_label, random_state

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> "PreferentialSampler":
        """Choose the rows without copying them. `sensitive_features` is required. An id's rows share a fold."""
        cells = read_cells(y, sensitive_features, control_features, None, self.pos_label, X=X)
        sizes, own_seed = target_sizes(cells, self.strength, self.max_copies), seed(self.random_state)
        learner = Learner(or_logistic(self.ranker), own_seed)
        pair = outcomes(y, cells.layout.classes, self.pos_label)
        if learner.is_frozen:
            scorer, sign = given_scorer(self.ranker, pair)
            scores = sign * scorer.scores(X)
        else:
            binary = BinaryLearner(learner, pair, cells.totals, score_method(learner))
            scores = self._learned_scores(binary, readable(learner, X), cells, row_ids, own_seed)
        self._set_fitted(
            describe_columns(X) | {"scores_": scores, "sample_indices_": resample(cells, frozen(scores), sizes, False)}
        )
        return self

    def _learned_scores(self, learner: BinaryLearner, X: Any, cells: Cells, row_ids: Any, own_seed: int) -> Array:
        def fit(train: Array | None) -> Callable[[Any], Array]:
            return learner.fit_own(learner.part(X, cells, train)).scores

        if self.cv is None:
            return fit(None)(X)
        people = with_people(cells, X, row_ids)
        if people_per_label(people).min() < 2:  # a label's only person cannot be held out
            return fit(None)(X)
        return out_of_fold(split_rows(self.cv, X, people, row_ids, own_seed, "cv"), X, len(cells), fit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def fit_resample(
        self, X: Any, y: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> tuple[Any, Any]:
        """The resampled X and y, in the containers that they came in."""
        rows = self.fit(
            X, y, sensitive_features=sensitive_features, control_features=control_features, row_ids=row_ids
        ).sample_indices_
        return take_rows(X, rows), take_rows(y, rows)
