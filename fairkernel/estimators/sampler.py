"""Preferential sampling with its own ranker."""

from typing import Any, ClassVar

from sklearn.utils import ClassifierTags

from fairkernel.core.arguments import seed
from fairkernel.core.cells import read_cells
from fairkernel.core.columns import frozen
from fairkernel.core.features import take_rows
from fairkernel.estimators.base import Estimator, describe_columns
from fairkernel.estimators.folds import fit_scorer, out_of_fold
from fairkernel.estimators.learners import Learner
from fairkernel.sampling.resample import resample, target_sizes


class PreferentialSampler(Estimator):
    """Fits a ranker and applies `preferential_sample`, whose parameters it shares.

    `ranker` is any classifier; None is L2 logistic regression. Rows are ranked by out-of-fold scores over `cv`
    (a number of folds or a splitter), or with None by a ranker that has seen them. After fitting,
    `sample_indices_` holds the chosen rows and `scores_` the ranking.
    """

    __module__ = "fairkernel"
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "control_features": True}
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
        self, X: Any, y: Any, *, sensitive_features: Any = None, control_features: Any = None
    ) -> "PreferentialSampler":
        """Choose the rows without copying them. `sensitive_features` is required."""
        cells = read_cells(y, sensitive_features, control_features, None, self.pos_label, X=X)
        sizes, own_seed = target_sizes(cells, self.strength, self.max_copies), seed(self.random_state)
        learner = Learner(self.ranker, own_seed)
        method, X = learner.score_method(), learner.readable(X)
        if self.cv is None or cells.counts.sum(axis=(0, 1)).min() < 2:  # a label's only row cannot be held out
            scores = fit_scorer(learner, X, cells, method).scores(X)
        else:
            scores = out_of_fold(
                self.cv, X, cells, own_seed, lambda train: fit_scorer(learner, X, cells, method, train).scores
            )
        self._set_fitted(
            describe_columns(X) | {"scores_": scores, "sample_indices_": resample(cells, frozen(scores), sizes, False)}
        )
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def fit_resample(
        self, X: Any, y: Any, *, sensitive_features: Any = None, control_features: Any = None
    ) -> tuple[Any, Any]:
        """The resampled X and y, in the containers that they came in."""
        rows = self.fit(X, y, sensitive_features=sensitive_features, control_features=control_features).sample_indices_
        return take_rows(X, rows), take_rows(y, rows)
