"""Scores from a model that is fitted already."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.learners.classes import method_for_classes
from fairkernel.rules.cutoff_classifier import CutoffClassifier, front_and_last
from fairkernel.rules.native_boosters import BOOSTER, booster_classes, is_native_booster
from fairkernel.rules.offset_classifier import OffsetClassifier
from fairkernel.support.errors import listing


def given_method(model: Any) -> str:
    if is_native_booster(model):
        return BOOSTER
    return next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), "predict")


def given_scorer(model: Any, outcomes: Array) -> tuple[CutoffClassifier, float]:
    """A fitted model's scores for its last class, and the sign that makes them rise toward our positive label.

    A sign keeps tiny probabilities apart, which taking them from 1 would not.
    """
    method = given_method(model)
    negative, positive = outcomes.tolist()
    own = model_classes(model)
    classes = own or [0, 1]
    if set(classes) not in ({negative, positive}, {0, 1}):
        raise ValueError(
            f"The fitted estimator's classes, {listing(list(map(str, classes)))}, are not the labels of y."
        )
    is_backwards = own == [positive, negative]
    labels = (classes[0], classes[1]) if method == "predict" else (0, 1)
    return CutoffClassifier(model, method, 0.0, labels), -1.0 if is_backwards else 1.0


def model_classes(model: Any) -> list[Any] | None:
    if is_native_booster(model):
        return booster_classes(model)
    classes = getattr(model, "classes_", None)
    return None if classes is None else list(np.asarray(classes).tolist())


def given_class_scorer(model: Any, classes: Sequence[Any]) -> OffsetClassifier:
    """A fitted model's scores for these sorted classes. It may know them by their positions, as XGBoost must.

    A class that it does not know has the label None. The caller decides whether that will do.
    """
    own = model_classes(model) or classes
    labels: Sequence[Any] = range(len(classes))
    if set(own) <= set(classes) and len(own) > 2:
        labels = [label if label in own else None for label in classes]
    elif set(own) != set(labels):
        raise ValueError(
            f"The fitted estimator's classes, {listing(list(map(repr, own)))}, are not the labels of y, "
            f"{listing(list(map(repr, classes)))}. y needs rows of each."
        )
    last = front_and_last(model)[1]
    return OffsetClassifier(model, method_for_classes(last, given_method(last)), np.zeros(len(classes)), tuple(labels))
