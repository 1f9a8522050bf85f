"""What our scikit-learn estimators share."""

from copy import copy
from inspect import get_annotations, signature
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from fairkernel.arrays import Array
from fairkernel.assessment.assess import assess, assess_among
from fairkernel.data.columns import row_count
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.fitted_columns import fitted_columns, record_columns
from fairkernel.data.per_row import map_rows, without_lazy_rows
from fairkernel.fairness.constraints import default_tolerance
from fairkernel.fairness.criteria import LINEAR_RATES, MEAN_SCORE, Rate
from fairkernel.fairness.parity import Parity
from fairkernel.learners.binary import sorted_classes
from fairkernel.learners.learner import is_pairwise
from fairkernel.support.errors import warn
from fairkernel.support.stored import State, Stored

ROUTED = {"sensitive_features": True, "control_features": True, "sample_weight": True}
TWO_COLUMNS = np.empty((0, 2))  # as `like`, for the chances of both classes

Model = TypeVar("Model", bound="Estimator")


def or_logistic(estimator: Any) -> Any:
    return LogisticRegression() if estimator is None else estimator


class Estimator(Stored, BaseEstimator):
    """A subclass lists its fitted attributes as annotations, and `fit` assigns them all once it has succeeded."""

    __metadata_request__fit: ClassVar = ROUTED | {"row_ids": True}

    @classmethod
    def _fitted_names(cls) -> set[str]:
        ours = (kind for kind in cls.__mro__ if kind.__module__.partition(".")[0] == "fairkernel")
        return {name for kind in ours for name in get_annotations(kind) if name.endswith("_") and name[0] != "_"}

    @classmethod
    def _default_settings(cls) -> State:
        parameters = signature(cls.__init__).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    def _migrate(self, state: State, version: int) -> State:
        """A setting that is newer than the stored model gets its default, and a newer figure is None."""
        is_fitted = bool(self._fitted_names() & state.keys())
        return self._default_settings() | dict.fromkeys(self._fitted_names() if is_fitted else ()) | state

    def _record_columns(self, columns: FeatureColumns) -> None:
        record_columns(self, columns)

    def _check_input(self, X: Any) -> None:
        title = type(self).__name__
        if "status_" not in vars(self):
            raise NotFittedError(f"This {title} is not fitted yet. Call fit first.")
        row_count(X, "X")
        columns = fitted_columns(self)
        if columns.count is not None and isinstance(X, np.ndarray) and X.ndim != 2:
            raise ValueError(f"X must be 2-D, as it was in fit; got shape {X.shape}. Reshape your data.")
        columns.check(X, title)

    def _ready_for(self: Model, X: Any) -> Model:
        """The model that is to predict X, once X is checked. A lazy result gets a copy, which no later fit changes."""
        checkable = without_lazy_rows(X)
        self._check_input(checkable)
        if checkable is X:
            return self
        model = copy(self)
        if hasattr(model, "callback"):  # it serves the fit only, and might not survive the trip to a worker
            model.callback = None
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_pairwise(getattr(self, "estimator", None))
        tags.target_tags.required = True
        return tags


def _one_group(decisions: Any) -> Array:
    return np.zeros(len(decisions), np.int8)


class Classifier(ClassifierMixin, Estimator):
    __metadata_request__score: ClassVar = {"sample_weight": True}

    classes_: Array  # sorted, as scikit-learn expects
    outcomes_: Array  # the negative and then the positive label, or several classes in order

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        return self._accuracy(y, self.predict(X), sample_weight)

    def _record_labels(self, outcomes: Array) -> None:
        self.outcomes_ = outcomes
        self.classes_ = sorted_classes(outcomes)

    def _accuracy(self, y: Any, decisions: Any, sample_weight: Any) -> float:
        """For any labels, which scikit-learn's own function is not."""
        everyone = map_rows(_one_group, {"decisions": decisions}, np.empty(0, np.int8))
        rows = {"y_true": y, "y_pred": decisions, "sensitive_features": everyone, "sample_weight": sample_weight}
        if len(self.outcomes_) > 2:
            report = assess_among(self.outcomes_.tolist(), **rows)
        else:
            report = assess(**rows, pos_label=self.outcomes_[1] if len(self.outcomes_) == 2 else None)
        return float(report.overall("accuracy"))

    def _like_chances(self) -> Array:
        """The type and shape of `decision_proba`, without rows."""
        n_classes = len(self.outcomes_)
        return np.empty((0, n_classes) if n_classes > 2 else 0)

    def _in_class_order(self, positive: Array) -> Array:
        """The chances of both classes, from those of the positive one."""
        columns = [1 - positive, positive]
        return np.column_stack(columns if self.classes_[1] == self.outcomes_[1] else columns[::-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class ConstrainedClassifier(Classifier):
    """A classifier that takes the fairness settings, and reports how it met them."""

    status_: str
    error_: float
    error_costs_: Any  # a pair, or a matrix for several classes
    violation_: float
    violation_interval_: tuple[float, float]
    rates_: dict[str, Any]
    measured_on_: str
    groups_: list[Any]
    strata_: list[Any]

    def _migrate(self, state: State, version: int) -> State:
        if version == 1 and "status_" in state:  # it had no limits
            state = {"rates_": {}} | state
        if version < 3 and state.get("ratio") is not None:  # the tolerance was ignored, and by default a number
            state = state | {"tolerance": None}
        return super()._migrate(state, version)

    def _parity(self) -> Parity:
        tolerance = self.tolerance
        if tolerance is not None and self.ratio is not None:
            warn(f"tolerance={tolerance} is ignored, since ratio={self.ratio} takes its place. Pass only one of them.")
            tolerance = None
        return Parity(
            self.constraint,
            default_tolerance(self.ratio) if tolerance is None else tolerance,
            self.ratio,
            self.compare,
            self.intersectional,
            self.false_positive_cost,
            self.false_negative_cost,
            self.confidence,
            limits=self.limits,
            group_limits=self.group_limits,
            reference=self.reference,
            cost_matrix=getattr(self, "error_costs", None),  # only the estimators of several classes take it
            skippable=self._skippable_rates(),
        )

    def _skippable_rates(self) -> frozenset[Rate]:
        """The default aims at new rows. A split of the user's own, and `confidence`, hold every rate to its limit."""
        split = self.cv if hasattr(self, "cv") else self.validation
        is_default = isinstance(split, str) and self.confidence is None
        return frozenset([*LINEAR_RATES.values(), MEAN_SCORE] if is_default else [])
