"""Scores from a model that is fitted already."""

from typing import Any

from fairkernel.arrays import Array
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.support.errors import listing


def given_method(model: Any) -> str:
    return next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), "predict")


def given_scorer(model: Any, outcomes: Array) -> tuple[CutoffClassifier, float]:
    """A fitted model's scores for its last class, and the sign that makes them rise toward our positive label.

    A sign keeps tiny probabilities apart, which taking them from 1 would not.
    """
    method = given_method(model)
    negative, positive = outcomes.tolist()
    classes = list(getattr(model, "classes_", [0, 1]))
    if set(classes) not in ({negative, positive}, {0, 1}):
        raise ValueError(
            f"The fitted estimator's classes, {listing(list(map(str, classes)))}, are not the labels of y."
        )
    is_backwards = hasattr(model, "classes_") and classes == [positive, negative]
    labels = (classes[0], classes[1]) if method == "predict" else (0, 1)
    return CutoffClassifier(model, method, 0.0, labels), -1.0 if is_backwards else 1.0
