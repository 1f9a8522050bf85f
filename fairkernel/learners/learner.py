"""Any learner that takes weights, fitted again and again on a part of the rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.features import rows_for
from fairkernel.data.rows import Rows, Shard
from fairkernel.learners.arguments import FitParams, bare_name, for_rows, one_set_of_weights, refuse_offsets
from fairkernel.learners.boosters import booster_library
from fairkernel.learners.copies import changed_copy, fresh_copy, is_frozen, make_repeatable, settings_of
from fairkernel.learners.folds import Fold
from fairkernel.learners.front import Front
from fairkernel.learners.front import Steps as Steps
from fairkernel.learners.least_squares import fit_least_squares, is_least_squares
from fairkernel.learners.nesting import refuse_our_own
from fairkernel.learners.routing import SAMPLE_WEIGHT, WeightRoute, request_weights, weight_route
from fairkernel.learners.size import ignores_targets, n_parameters
from fairkernel.rules.cutoff_classifier import transformed

Target = Callable[[Shard], Array]  # the true targets, as a Pipeline's first steps are to see them

_LEARNER_SPEAKS = 3  # the level of `verbose` from which the learner's own output is turned on


@dataclass(frozen=True)
class Part:
    """The rows that one model is trained on, and those that it is measured on."""

    train: Rows  # after a Pipeline's first steps
    held: Rows  # as the user gave them. Without a fold they are the training rows
    fit_params: FitParams
    front: Steps

    @property
    def X(self) -> Any:
        return self.train.whole().X

    @property
    def cells(self) -> Cells:
        return self.train.whole().cells

    @cached_property
    def measured(self) -> Rows:
        """`held` after the first steps. Training rows go through again, as a TargetEncoder needs."""
        if not self.front:
            return self.held
        return self.held.with_features(transformed([step for _, step in self.front], self.held.whole().X))


def is_pairwise(estimator: Any) -> bool:
    """Whether X has a column per training row, as a precomputed kernel does."""
    is_described = hasattr(estimator, "__sklearn_tags__") and hasattr(estimator, "_get_metadata_request")
    return is_described and bool(get_tags(estimator).input_tags.pairwise)


class Learner:
    """A Pipeline's first steps are fitted once, on the true targets, and only its last step is refitted.

    A `seed` of None leaves the learner unseeded. `weight_name` is a keyword for the weights that the user vouches
    for, and `as_column` makes the container in which the learner gets its targets and weights.
    """

    def __init__(
        self,
        estimator: Any,
        seed: int | None,
        fit_params: FitParams | None = None,
        *,
        weight_name: str | None = None,
        as_column: Callable[[Array], Any] | None = None,
        verbose: int = 0,
    ) -> None:
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(f"estimator must be an object with fit and predict; got {estimator!r}.")
        booster_library(estimator)  # refuses an old version before scikit-learn stumbles on it
        self.is_frozen = is_frozen(estimator)
        self._as_column = as_column or (lambda values: values)
        self.params = dict(fit_params or {})
        refuse_offsets(self.params)
        refuse_our_own(estimator, self.params)

        self.last = fresh_copy(estimator)
        self._is_pairwise = is_pairwise(self.last)
        if not self.is_frozen:
            make_repeatable(self.last, seed)
        if verbose >= _LEARNER_SPEAKS and "verbose" in settings_of(self.last):
            self.last.set_params(verbose=1)

        self._front: Steps = []
        self._front_params: FitParams = {}
        self._transformed_params: list[str] = []
        self._name = ""
        if type(self.last) is Pipeline and not hasattr(self.last.steps[-1][1], "steps"):
            self._take_apart(self.last)
        self._route = self._find_route(weight_name)
        self._own_weights = self.params.pop(self._route.keyword, None) if self._route else None

    def _take_apart(self, pipeline: Pipeline) -> None:
        self._front = pipeline.steps[:-1]
        self._name, self.last = pipeline.steps[-1]
        self._transformed_params = list(pipeline.transform_input or [])
        prefix = f"{self._name}__"
        for key in list(self.params):
            if key.startswith(prefix):
                self.params[key.removeprefix(prefix)] = self.params.pop(key)
            elif "__" in key:
                self._front_params[key] = self.params.pop(key)

    def _find_route(self, weight_name: str | None) -> WeightRoute | None:
        route = weight_route(self.last)
        if weight_name is not None and not (route and weight_name == SAMPLE_WEIGHT):
            return WeightRoute(weight_name.removeprefix(f"{self._name}__"))
        if route is not None and route.needs_routing:
            request_weights(self.last)
        return route

    @property
    def is_bare(self) -> bool:
        """Whether X goes straight to the last step."""
        return not self._front

    @property
    def front_ignores_targets(self) -> bool:
        return all(ignores_targets(step) for _, step in self._front)

    @property
    def takes_weights(self) -> bool:
        return self._route is not None

    def n_parameters(self, n_columns: int, n_classes: int = 2) -> float:
        """With this many columns before the last step. Infinite unless its size is known."""
        if self._is_pairwise or not self.front_ignores_targets:
            return math.inf
        return n_parameters(self.last, n_columns, n_classes)

    def row_weights(self, sample_weight: Any) -> Any:
        """`sample_weight`, or the weights that were addressed to the learner, as in `step__sample_weight`."""
        if self._route is None:
            return sample_weight
        keyword = f"{self._name}__{self._route.keyword}".removeprefix("__")
        return one_set_of_weights(sample_weight, self._own_weights, keyword)

    def require_refits(self) -> None:
        if self.is_frozen:
            raise TypeError(
                "The learner is frozen, or holds a model that is, and this method works by refitting it. "
                "Pass the learner unfrozen, or use FairPostprocessor."
            )

    def require_weights(self) -> None:
        if not self.takes_weights:
            raise TypeError(
                f"The learner {type(self.last).__name__} does not take sample_weight in fit, or cannot pass it to "
                "every model in it. Choose another learner, or use FairPostprocessor without weights."
            )

    def part(self, rows: Rows, target: Target, fold: Fold | None = None) -> Part:
        """Without a fold, all the rows are both trained on and measured."""
        part = Part(rows, rows, self.params, [])
        if fold is not None:
            params = for_rows(self.params, fold.train, rows.table.n_rows)
            part = Part(rows.take(fold.train), rows.take(fold.test), params, [])
        if self.is_bare and (fold is None or not self._is_pairwise):
            return part
        front, features = self._fit_front(rows.whole().X, self._as_column(target(rows.whole())), fold)
        params = dict(part.fit_params)
        transform = partial(transformed, [step for _, step in front])
        for key, value in part.fit_params.items():
            if bare_name(key) in self._transformed_params:
                params[key] = tuple(map(transform, value)) if type(value) is tuple else transform(value)
        return Part(part.train.with_features(features), part.held, params, front)

    def _fit_front(self, X: Any, y: Any, fold: Fold | None) -> tuple[Steps, Any]:
        steps = self._front
        if fold is None:
            return Front(steps, self._front_params).fit(X, y)
        train = fold.train.only()
        if self._is_pairwise:
            steps = [("training_rows", ColumnTransformer([("kept", "passthrough", train)])), *steps]
        front = Front(steps, self._front_params)
        has_column_per_row = self._is_pairwise or is_pairwise(self.last)
        return front.fit_on(train, X, y) if has_column_per_row else front.fit_for_fold(train, X, y)

    def fit_last(self, part: Part, target: Array, weights: Array | None, changes: dict[str, Any] | None = None) -> Any:
        """A fitted copy of the last step, with `changes` to its settings."""
        model = changed_copy(self.last, changes) if changes else fresh_copy(self.last)
        if is_least_squares(model) and not part.fit_params:
            return fit_least_squares(model, part.X, target, weights)
        params = dict(part.fit_params)
        needs_routing = False
        if weights is not None and not self._is_better_unweighted(weights):
            self.require_weights()
            assert self._route is not None
            params[self._route.keyword] = self._as_column(weights)
            needs_routing = self._route.needs_routing
        with config_context(enable_metadata_routing=needs_routing):
            model.fit(rows_for(model, part.X), self._as_column(target), **params)
        return model

    def _is_better_unweighted(self, weights: Array) -> bool:
        # With unit weights, scikit-learn's ensembles draw other rows than in the user's own plain fit.
        is_ensemble = type(self.last).__module__.startswith("sklearn.ensemble")
        return (is_ensemble or not self.takes_weights) and bool((weights == 1).all())

    def whole(self, front: Steps, last: Any) -> Any:
        """The fitted learner as the user gave it."""
        return Pipeline([*front, (self._name or "last", last)]) if front or self._name else last
