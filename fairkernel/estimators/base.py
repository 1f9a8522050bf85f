"""What our scikit-learn estimators share."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from fairkernel.arrays import Array
from fairkernel.core.columns import column_names, is_frame, row_count
from fairkernel.core.labels import outcomes
from fairkernel.core.stored import Stored
from fairkernel.reduction.parity import Parity
from fairkernel.reduction.solver import Settings

ROUTED = {"sensitive_features": True, "control_features": True, "sample_weight": True}


def row_arguments(X: Any, y: Any, groups: Any, weights: Any, strata: Any) -> dict[str, Any]:
    """The per-row arguments of `fit` by name, which is how checks report them and Dask partitions carry them."""
    return {"X": X, "y": y, "sensitive_features": groups, "sample_weight": weights, "control_features": strata}


def describe_columns(X: Any) -> dict[str, Any]:
    """The fitted attributes that say which columns X has."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple):
        return {"n_features_in_": len(X[0])}
    names = column_names(X) if is_frame(X) else []
    shape: tuple[int, ...] = getattr(X, "shape", ())
    described: dict[str, Any] = {"n_features_in_": shape[1]} if len(shape) == 2 else {}
    if names and all(isinstance(name, str) for name in names):
        described["feature_names_in_"] = np.array(names, object)
    return described


def describe_labels(y: Any, seen: set[Any], pos_label: Any) -> dict[str, Any]:
    """`classes_` is sorted, as scikit-learn expects; `outcomes_` is the negative and then the positive label."""
    pair = outcomes(y, seen, pos_label)
    return {"outcomes_": pair, "classes_": pair if pair.dtype == object else np.sort(pair)}


def in_class_order(positive: Array, model: Any) -> Array:
    columns = [1 - positive, positive]
    return np.column_stack(columns if model.classes_[1] == model.outcomes_[1] else columns[::-1])


def parity_of(model: Any) -> Parity:
    return Parity(**{field.name: getattr(model, field.name) for field in fields(Parity) if field.name != "ratio_slack"})


def settings_of(model: Any) -> Settings:
    return Settings.checked(model.method, model.bound, model.learning_rate, model.max_iter, model.precision)


class Estimator(Stored, BaseEstimator):
    __metadata_request__fit: ClassVar = ROUTED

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
        columns = describe_columns(X)
        if "n_features_in_" in fitted and isinstance(X, np.ndarray) and X.ndim != 2:
            raise ValueError(f"X must be 2-D, as it was in fit; got shape {X.shape}. Reshape your data.")
        if (found := columns.get("n_features_in_")) not in (None, expected := fitted.get("n_features_in_", found)):
            raise ValueError(f"X has {found} features, but {title} is expecting {expected} features as input.")
        names, known = columns.get("feature_names_in_"), fitted.get("feature_names_in_")
        if names is not None and known is not None and (names != known).any():
            at = int((names != known).argmax())
            raise ValueError(
                "The feature names should match those that were passed during fit, in the same order: "
                f"column {at} of X is {names[at]!r}, and was {known[at]!r}."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
