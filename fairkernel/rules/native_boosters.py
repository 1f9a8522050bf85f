"""LightGBM's and XGBoost's own `Booster`, which has none of a scikit-learn classifier's methods."""

import json
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import library

BOOSTER = "booster"  # stands for the method that gives its scores


def _library(model: Any) -> str | None:
    owners = (kind.__module__.partition(".")[0] for kind in type(model).__mro__ if kind.__name__ == "Booster")
    return next((owner for owner in owners if owner in ("lightgbm", "xgboost")), None)


def is_native_booster(model: Any) -> bool:
    return _library(model) is not None


def booster_classes(booster: Any) -> list[int]:
    """It knows its classes by their positions."""
    if _library(booster) == "lightgbm":
        n_classes = booster.num_model_per_iteration()
    else:
        n_classes = int(json.loads(booster.save_config())["learner"]["learner_model_param"]["num_class"])
    return list(range(max(n_classes, 2)))


def booster_scores(booster: Any, X: Any, *, as_log_odds: bool) -> Array:
    """What its own `predict` gives: (n,), or (n, k) for an objective of several classes."""
    if _library(booster) == "lightgbm":
        return np.asarray(booster.predict(X, raw_score=as_log_odds))
    from xgboost import DMatrix

    # An array has no names of its own, so it goes by position, as in XGBClassifier.
    matrix = DMatrix(X, enable_categorical=True)
    return np.asarray(booster.predict(matrix, output_margin=as_log_odds, validate_features=bool(library(X))))
