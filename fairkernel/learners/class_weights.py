"""A learner's own class weights, which say what each kind of mistake costs its user."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.learners.boosters import booster_library, lightgbm_given, lightgbm_resolved
from fairkernel.support.errors import listing

# The settings of scikit-learn, LightGBM, XGBoost and CatBoost that weight a class, and the value that turns each off.
NEUTRAL_SETTINGS: dict[str, Any] = {
    "class_weight": None,
    "class_weights": [1.0, 1.0],
    "auto_class_weights": "None",
    "scale_pos_weight": 1.0,
    "is_unbalance": False,
    "unbalance": False,
    "unbalanced_sets": False,
}
_FOR_SEVERAL_CLASSES = ("class_weight", "class_weights", "auto_class_weights")  # the libraries ignore the others then


@dataclass(frozen=True)
class ClassWeights:
    weights: Array  # (n_classes,), in the order of the sorted classes
    switch_off: dict[str, Any] = field(default_factory=dict)  # for `set_params`; empty if the learner has none


def class_weights_of(estimator: Any, classes: Array, totals: Array) -> ClassWeights:
    """`classes` are the sorted labels, and `totals` the weight of the rows that have each."""
    if type(estimator).__name__ == "FrozenEstimator":
        return class_weights_of(estimator.estimator, classes, totals)
    if members := _deciding_members(estimator):
        return _shared({name: class_weights_of(member, classes, totals) for name, member in members.items()})
    settings = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    if booster_library(estimator) == "lightgbm" and (spellings := lightgbm_given(settings, "is_unbalance")):
        is_unbalanced = lightgbm_resolved(settings, "is_unbalance")["is_unbalance"] == "1"
        settings = {name: value for name, value in settings.items() if name not in spellings}
        settings[next(iter(spellings))] = is_unbalanced  # under the name that wins, which alone needs switching off
    weights = np.ones(len(classes))
    switch_off = {}
    for name, neutral in _neutral_settings(len(classes)).items():
        if (value := settings.get(name)) is not None and not np.array_equal(value, neutral):
            weights = weights * _weights_by(name, value, classes, totals)
            switch_off[name] = neutral
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError(f"The learner's class weights must be finite, not negative and not all zero; got {weights}.")
    return ClassWeights(weights, switch_off)


def _neutral_settings(n_classes: int) -> dict[str, Any]:
    settings = NEUTRAL_SETTINGS | {"class_weights": [1.0] * n_classes}
    return settings if n_classes == 2 else {name: settings[name] for name in _FOR_SEVERAL_CLASSES}


def _deciding_members(estimator: Any) -> dict[str, Any]:
    """The models, by name, whose decisions a wrapper passes on. Calibration and stacking undo class weights."""
    kind = type(estimator).__name__
    if hasattr(estimator, "steps"):
        return dict(estimator.steps[-1:])
    if kind == "VotingClassifier":
        return {name: member for name, member in estimator.estimators if member != "drop"}
    if kind == "StackingClassifier":
        return {"final_estimator": estimator.final_estimator}
    if kind.endswith("SearchCV") or kind in ("BaggingClassifier", "RFE", "RFECV"):
        return {"estimator": estimator.estimator}
    return {}


def _shared(members: dict[str, ClassWeights]) -> ClassWeights:
    """Members that disagree state no one cost, and keep their own weights."""
    first, *others = members.values()
    if not all(np.allclose(other.weights, first.weights) for other in others):
        return ClassWeights(np.ones_like(first.weights))
    switch_off = {
        f"{prefix}__{name}": value for prefix, member in members.items() for name, value in member.switch_off.items()
    }
    return ClassWeights(first.weights, switch_off)


def _weights_by(name: str, value: Any, classes: Array, totals: Array) -> Array:
    sizes = np.where(totals > 0, totals, totals[totals > 0].mean())
    if name == "scale_pos_weight":
        return np.array([1.0, value], float)
    if isinstance(value, Mapping):
        return _weights_by_label(name, value, classes)
    if name == "class_weights":
        return np.array(value, float)
    if name == "class_weight":
        if value not in ("balanced", "balanced_subsample"):
            raise ValueError(f'The learner\'s class_weight must be a dict or "balanced"; got {value!r}.')
        return np.asarray(sizes.mean() / sizes)
    up_to_the_larger = sizes.max() / sizes
    return np.asarray(np.sqrt(up_to_the_larger) if value == "SqrtBalanced" else up_to_the_larger)


def _weights_by_label(name: str, weights: Mapping[Any, float], classes: Array) -> Array:
    labels = classes.tolist()
    strangers = [label for label in weights if label not in labels]
    if strangers and not all(label in weights for label in labels):
        raise ValueError(
            f"The learner's {name} names {listing(list(map(repr, strangers)))}, "
            f"but the labels in y are {listing(list(map(repr, labels)))}."
        )
    return np.array([weights.get(label, 1.0) for label in labels], float)
