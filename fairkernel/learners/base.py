"""What our scikit-learn estimators share."""

from inspect import signature
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from fairkernel.arrays import Array
from fairkernel.assessment.assess import assess
from fairkernel.data.columns import row_count
from fairkernel.data.fitted_columns import fitted_columns
from fairkernel.data.labels import outcomes
from fairkernel.fairness.parity import Parity
from fairkernel.learners.binary import sorted_classes
from fairkernel.learners.learner import is_pairwise
from fairkernel.support.stored import Stored

ROUTED = {"sensitive_features": True, "control_features": True, "sample_weight": True}


def row_arguments(X: Any, y: Any, groups: Any, weights: Any, strata: Any) -> dict[str, Any]:
    """The per-row arguments of `fit` by name, which is how checks report them and Dask partitions carry them."""
    return {"X": X, "y": y, "sensitive_features": groups, "sample_weight": weights, "control_features": strata}


def describe_labels(y: Any, classes: tuple[Any, ...], pos_label: Any) -> dict[str, Any]:
    """`classes_` is sorted, as scikit-learn expects; `outcomes_` is the negative and then the positive label."""
    pair = outcomes(y, classes, pos_label)
    return {"outcomes_": pair, "classes_": sorted_classes(pair)}


def in_class_order(positive: Array, model: Any) -> Array:
    columns = [1 - positive, positive]
    return np.column_stack(columns if model.classes_[1] == model.outcomes_[1] else columns[::-1])


def parity_of(model: Any) -> Parity:
    return Parity(
        model.constraint,
        model.tolerance,
        model.ratio,
        model.compare,
        model.intersectional,
        model.false_positive_cost,
        model.false_negative_cost,
        model.confidence,
    )


def or_logistic(estimator: Any) -> Any:
    return LogisticRegression() if estimator is None else estimator


def accuracy(model: Any, y: Any, decisions: Array, sample_weight: Any) -> float:
    """For any labels, which scikit-learn's own function is not."""
    everyone = np.zeros(len(decisions), np.int8)
    positive = model.outcomes_[1]
    report = assess(y, decisions, sensitive_features=everyone, sample_weight=sample_weight, pos_label=positive)
    return report.overall("accuracy")


class Estimator(Stored, BaseEstimator):
    __metadata_request__fit: ClassVar = ROUTED | {"row_ids": True}

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """A setting that is newer than the stored model gets its default."""
        parameters = list(signature(type(self).__init__).parameters.values())
        return {each.name: each.default for each in parameters if each.default is not each.empty} | state

    def _set_fitted(self, attributes: dict[str, Any]) -> None:
        """All at once and only on success, so that a failed fit leaves the earlier model whole."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self.__dict__.update(attributes)

    def _check_input(self, X: Any) -> None:
        fitted, title = vars(self), type(self).__name__
        if "status_" not in fitted:
            raise NotFittedError(f"This {title} is not fitted yet. Call fit first.")
        row_count(X, "X")
        if "n_features_in_" in fitted and isinstance(X, np.ndarray) and X.ndim != 2:
            raise ValueError(f"X must be 2-D, as it was in fit; got shape {X.shape}. Reshape your data.")
        fitted_columns(self).check(X, title)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_pairwise(getattr(self, "estimator", None))
        tags.target_tags.required = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        return accuracy(self, y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
