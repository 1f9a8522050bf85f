"""LightGBM's evaluation metrics under a custom objective, where its own would take log-odds for probabilities."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from scipy.special import expit

from fairkernel.arrays import Array

Metric = Callable[..., Any]

_LEAST_CHANCE = 1e-15  # LightGBM's own floor in a logarithm
_ON_RANKS = ("auc", "average_precision")  # log-odds serve these as well
_NO_METRIC = ("", "none", "na", "null", "custom")


def _log_loss(labels: Array, chances: Array) -> Array:
    return np.asarray(-np.log(np.maximum(np.where(labels > 0, chances, 1 - chances), _LEAST_CHANCE)))


_ROW_LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "binary_logloss": _log_loss,
    "cross_entropy": _log_loss,
    "binary_error": lambda labels, chances: (chances > 0.5) != (labels > 0),
    "l1": lambda labels, chances: np.abs(chances - labels),
    "l2": lambda labels, chances: (chances - labels) ** 2,
    "rmse": lambda labels, chances: (chances - labels) ** 2,
}
_ALIASES = {
    **dict.fromkeys(("binary", "logloss", "multi_logloss"), "binary_logloss"),
    **dict.fromkeys(("error", "multi_error"), "binary_error"),
    **dict.fromkeys(("mae", "mean_absolute_error", "regression_l1"), "l1"),
    **dict.fromkeys(("mse", "mean_squared_error", "regression", "regression_l2"), "l2"),
    **dict.fromkeys(("root_mean_squared_error", "l2_root"), "rmse"),
    "xentropy": "cross_entropy",
}


def listed_metrics(*settings: Any) -> list[str | Metric]:
    """The metrics in these settings, in order and under their main names, with the user's functions last."""
    names = []
    functions = []
    for setting in settings:
        for item in setting if isinstance(setting, list | tuple | set) else [setting]:
            if callable(item):
                functions.append(item)
            elif item is not None:
                names += [name.strip().lower() for name in item.split(",")]
    main_names = dict.fromkeys(_ALIASES.get(name, name) for name in names if name not in _NO_METRIC)
    return [*main_names, *functions]


def is_known(metric: str | Metric) -> bool:
    return callable(metric) or metric in _ON_RANKS or metric in _ROW_LOSSES


def on_ranks(metrics: list[str | Metric]) -> list[str | Metric]:
    return [metric for metric in metrics if metric in _ON_RANKS]


def on_chances(metrics: list[str | Metric], start: float) -> list[Metric]:
    """The other metrics, as functions of scores that lack their starting score."""
    others = [metric for metric in metrics if metric not in _ON_RANKS]
    return [_given_scores(metric if callable(metric) else _named(metric), start) for metric in others]


def _named(name: str) -> Metric:
    def metric(labels: Array, chances: Array, weights: Array | None) -> tuple[str, float, bool]:
        mean = float(np.average(_ROW_LOSSES[name](labels, chances), weights=weights))
        return name, mean**0.5 if name == "rmse" else mean, False

    return metric


def _given_scores(metric: Metric, start: float) -> Metric:
    n_arguments = len(signature(metric).parameters)

    def on_scores(labels: Array, scores: Array, weights: Array | None, groups: Array | None) -> Any:
        return metric(*(labels, expit(scores + start), weights, groups)[:n_arguments])

    return on_scores
