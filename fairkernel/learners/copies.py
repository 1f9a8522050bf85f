"""Unfitted copies of a learner, and learners that have none."""

import copy
from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

_COPY_SETTINGS = ("copy", "copy_X", "copy_x")  # scikit-learn's names for not overwriting X


def fresh_copy(estimator: Any) -> Any:
    try:
        return clone(estimator, safe=False)
    except RuntimeError:  # its constructor changes a setting, as CatBoost's does with cat_features
        return copy.deepcopy(estimator)


def changed_copy(estimator: Any, changes: dict[str, Any]) -> Any:
    if type(estimator).__module__.startswith("catboost"):  # only its constructor takes None for a default
        return type(estimator)(**estimator.get_params() | changes)
    return fresh_copy(estimator).set_params(**changes)


def settings_of(estimator: Any) -> dict[str, Any]:
    """Its own settings and those of the estimators inside it. A learner need not have any."""
    return dict(estimator.get_params()) if hasattr(estimator, "get_params") else {}


def estimators_within(estimator: Any) -> Iterator[Any]:
    """The estimator itself, and each one that is nested in it."""
    yield estimator
    for value in settings_of(estimator).values():
        if hasattr(value, "fit") and not isinstance(value, type):
            yield value


def is_frozen(estimator: Any) -> bool:
    """Whether some model in it keeps what it has learned, whatever `fit` is given. Frozen transformers do no harm."""
    for part in estimators_within(estimator):
        predicts = hasattr(part, "predict") and not hasattr(part, "transform")
        has_own_clone = getattr(type(part), "__sklearn_clone__", None) not in (None, BaseEstimator.__sklearn_clone__)
        keeps_itself = has_own_clone and fresh_copy(part) is part
        if keeps_itself and predicts:
            return True
        if getattr(part, "cv", None) == "prefit":
            return True
    return False


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def make_repeatable(estimator: Any, seed: int | None) -> None:
    """Change the settings under which two fits on the same rows would differ. A `seed` of None leaves it unseeded.

    An unseeded learner would also draw on NumPy's global state. One that works in place would spoil the rows for the
    next fit, for the measuring and for the user.
    """
    changes: dict[str, Any] = {}
    for name, value in settings_of(estimator).items():
        if name.endswith("random_state") and value is None and seed is not None:
            changes[name] = seed
        elif name.rpartition("__")[2] in _COPY_SETTINGS and value is False:
            changes[name] = True
    if changes:
        estimator.set_params(**changes)
