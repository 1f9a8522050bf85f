"""LightGBM's evaluation metrics under a custom objective, where its own would take log-odds for probabilities."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fairkernel.arrays import Array
from fairkernel.learners.boosters import lightgbm_given, lightgbm_probe, lightgbm_resolved, lightgbm_setting

Metric = Callable[..., Any]

_LEAST_CHANCE = 1e-15  # LightGBM's own floor in a logarithm
_ON_RANKS = ("auc", "average_precision")  # log-odds serve these as well
# What `LGBMClassifier.fit` also takes as `eval_metric`.
_NAMES_IN_FIT = {
    "logloss": "binary_logloss",
    "multi_logloss": "binary_logloss",
    "error": "binary_error",
    "multi_error": "binary_error",
}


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


def listed_metrics(settings: dict[str, Any], eval_metric: Any) -> list[str | Metric]:
    """A plain fit's metrics, in its order and under their main names, with the user's functions last."""
    own = _as_list(lightgbm_setting(settings, "metric", "binary"))
    added = _as_list(eval_metric)
    names = [_NAMES_IN_FIT.get(metric, metric) for metric in added if isinstance(metric, str)]
    asked = settings | {"metric": [name for name in names if name not in own] + own}
    main_names = lightgbm_resolved(asked, "metric")["metric"].split(",")
    return [*(name for name in main_names if name != "custom"), *filter(callable, added)]


def _as_list(setting: Any) -> list[Any]:
    return list(setting) if isinstance(setting, list | tuple | set) else [setting]


def on_ranks(metrics: list[str | Metric]) -> list[str | Metric]:
    return [metric for metric in metrics if metric in _ON_RANKS]


def on_chances(metrics: list[str | Metric], start: float, settings: dict[str, Any]) -> list[Metric]:
    """The other metrics, as functions of scores that lack their starting score."""

    def as_function(metric: str | Metric) -> Metric:
        if callable(metric):
            return metric
        return _named(metric) if metric in _ROW_LOSSES else _by_library(metric, settings)

    return [_given_scores(as_function(metric), start) for metric in metrics if metric not in _ON_RANKS]


def _named(name: str) -> Metric:
    def metric(labels: Array, chances: Array, weights: Array | None) -> tuple[str, float, bool]:
        mean = float(np.average(_ROW_LOSSES[name](labels, chances), weights=weights))
        return name, mean**0.5 if name == "rmse" else mean, False

    return metric


def _by_library(name: str, settings: dict[str, Any]) -> Metric:
    """Any other metric, from a booster that starts at these chances. That is too slow for the usual ones."""
    params = lightgbm_given(settings, "alpha", "fair_c", "tweedie_variance_power") | {"metric": name}

    def metric(labels: Array, chances: Array, weights: Array | None) -> list[Any]:
        with lightgbm_probe(settings, params, labels, weight=weights, init_score=logit(chances)) as booster:
            return [tuple(result)[1:4] for result in booster.eval_train()]

    return metric


def _given_scores(metric: Metric, start: float) -> Metric:
    n_arguments = len(signature(metric).parameters)

    def on_scores(labels: Array, scores: Array, weights: Array | None, groups: Array | None) -> Any:
        return metric(*(labels, expit(scores + start), weights, groups)[:n_arguments])

    return on_scores
