"""What LightGBM and XGBoost make of a learner's settings.

Each setting has aliases and text spellings, so the library is asked: it builds a model of two rows and reports it.
A library is imported only once a learner has come from it.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import is_frame, is_sparse, library
from fairkernel.support.versions import require_supported

_TWO_ROWS = np.array([[0.0], [1.0]])
_TWO_LABELS = np.array([0.0, 1.0])
_REPORTED = re.compile(r"^\[(\w+): (.*)\]$", re.MULTILINE)


def booster_library(estimator: Any) -> str | None:
    """The library that the estimator's class, or a base of it, comes from. One that is too old is an error."""
    for kind in type(estimator).__mro__:
        if (module := kind.__module__.partition(".")[0]) in ("lightgbm", "xgboost"):
            require_supported(module)
            return module
    return None


def lightgbm_features(X: Any) -> Any:
    """X as LightGBM's own `Dataset` takes it."""
    if is_sparse(X):
        return X.tocsr()
    return X if hasattr(X, "columns") else np.asarray(X, None if isinstance(X, np.ndarray) else float)


def lightgbm_given(settings: dict[str, Any], *names: str) -> dict[str, Any]:
    """The settings that are given under these main names or their aliases, in the order in which they win."""
    from lightgbm.basic import _ConfigAliases

    aliases = (alias for name in names for alias in _ConfigAliases.get_sorted(name))
    return {alias: settings[alias] for alias in aliases if settings.get(alias) is not None}


def lightgbm_setting(settings: dict[str, Any], name: str, default: Any = None) -> Any:
    """A setting as it was given, for those that LightGBM reads in Python."""
    return next(iter(lightgbm_given(settings, name).values()), default)


def lightgbm_resolved(settings: dict[str, Any], *names: str) -> dict[str, str]:
    """These settings as LightGBM writes them in a model: under their main names, and with 0 or 1 for a flag."""
    # Its random-forest mode insists on some sampling.
    with lightgbm_probe(settings, lightgbm_given(settings, *names) | {"feature_fraction": 0.5}) as booster:
        reported = dict(_REPORTED.findall(booster.model_to_string()))
    return {name: reported[name] for name in names}


@contextmanager
def lightgbm_probe(
    settings: dict[str, Any], params: dict[str, Any], labels: Array = _TWO_LABELS, **columns: Array | None
) -> Iterator[Any]:
    """A silent binary booster without trees. The log level is global, so it is then set as `settings` ask."""
    import lightgbm

    fixed = {
        "objective": "binary",
        "verbosity": -1,
        "num_threads": 1,
        "feature_pre_filter": False,
        "min_data_in_bin": 1,
    }
    X = np.resize(_TWO_ROWS, (len(labels), 1))
    booster = lightgbm.Booster(fixed | params, lightgbm.Dataset(X, labels, params=fixed, **columns))
    yield booster
    booster.reset_parameter({"verbosity": lightgbm_setting(settings, "verbosity", 1)})


def shown_to_metric(evaluate: Callable[[Any], Any]) -> Array:
    """LightGBM keeps its rows' predictions up to date, and shows them only to a metric."""
    seen = []

    def look(predictions: Array, rows: Any) -> list[Any]:
        seen.append(predictions.copy())
        return []

    evaluate(look)
    return seen[0]


def xgboost_learning_rate(settings: dict[str, Any]) -> float:
    import xgboost

    booster = xgboost.Booster({name: settings.get(name) for name in ("eta", "learning_rate")} | {"num_feature": 1})
    return float(json.loads(booster.save_config())["learner"]["gradient_booster"]["tree_train_param"]["eta"])


def xgboost_base_score(settings: dict[str, Any], label_weights: Array) -> float:
    """Unless it is given, XGBoost estimates it from the total weights of the two labels."""
    import xgboost

    params = {name: settings.get(name) for name in ("base_score", "scale_pos_weight")}
    rows = xgboost.DMatrix(_TWO_ROWS, _TWO_LABELS, weight=label_weights, nthread=1)
    booster = xgboost.train(params | {"objective": "binary:logistic", "nthread": 1}, rows, 1)
    return float(json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"].strip("[]"))


def with_all_levels(estimator: Any, X: Any) -> Any:
    """X in a form of which any part lists the levels of the whole.

    A polars Categorical tells XGBoost only of the levels in its rows, and XGBoost refuses any other later on.
    """
    if booster_library(estimator) != "xgboost" or library(X) != "polars" or not is_frame(X):
        return X
    import polars

    columns = [X[name].cast(polars.String) for name, dtype in X.schema.items() if dtype == polars.Categorical]
    return X.cast({column.name: polars.Enum(column.drop_nulls().unique(maintain_order=True)) for column in columns})
