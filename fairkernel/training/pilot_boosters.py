"""The pilots' fits in each library. They are quicker than the learner's own, and share one binning of the rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.boosters import (
    booster_library,
    lightgbm_features,
    lightgbm_given,
    lightgbm_resolved,
    lightgbm_setting,
    shown_to_metric,
    xgboost_learning_rate,
)
from fairkernel.learners.copies import changed_copy
from fairkernel.learners.learner import Part

_LEAST_LEARNING_RATE = 0.25  # for the risks. A slower one takes more rounds, and gave no fairer models

# The groups. Each split must be far beyond chance, so these trees cannot learn single rows.
_GROUP_ROUNDS = 10
_GROUP_DEPTH = 3
_GROUP_LEARNING_RATE = 0.5
_LEAST_GAIN = 10.0  # a chi-square statistic
_LEAF_PENALTY = 3.0
_LONGEST_STEP = 4.0  # in log-odds. A rare group's first Newton step is far too long


class PilotBooster(ABC):
    """The library is given the labels in sorted order, as in the learner's own fit."""

    learning_rate: float

    def __init__(self, learner: BinaryLearner, part: Part) -> None:
        self.is_backwards = learner.is_backwards
        self._estimator = changed_copy(learner.learner.last, learner.switch_off)
        self._labels = part.cells.labels ^ learner.is_backwards
        table = part.train.table
        self._row_weight = float(table.squares.sum() / table.totals.sum())  # of one effective row

    @abstractmethod
    def rounds(self, is_held: Array) -> Iterator[Array]:
        """The held rows' chances of the last label, after each round on the other rows."""

    @abstractmethod
    def group_chances(self, groups: Array, n_groups: int) -> Array:
        """(n, n_groups), from X alone. No more `rounds` may follow."""


def pilot_booster(learner: BinaryLearner, part: Part) -> PilotBooster | None:
    library = booster_library(learner.learner.last)
    if library is None:
        return None
    return _LightGBM(learner, part) if library == "lightgbm" else _XGBoost(learner, part)


class _LightGBM(PilotBooster):
    def __init__(self, learner: BinaryLearner, part: Part) -> None:
        import lightgbm

        super().__init__(learner, part)
        self._library: Any = lightgbm
        given = self._estimator._process_params("fit")
        self._n_rounds = lightgbm_setting(given, "num_iterations", self._estimator.n_estimators)
        self.learning_rate = max(
            float(lightgbm_resolved(given, "learning_rate")["learning_rate"]), _LEAST_LEARNING_RATE
        )
        changes = {
            "objective": "binary",
            "metric": "None",
            "verbosity": -1,
            "learning_rate": self.learning_rate,
        }
        replaced = lightgbm_given(given, *changes)
        self._settings = {name: value for name, value in given.items() if name not in replaced} | changes
        columns = {name: part.fit_params.get(name, "auto") for name in ("feature_name", "categorical_feature")}
        X = lightgbm_features(part.X)
        self._rows = lightgbm.Dataset(X, self._labels, weight=part.cells.weights, params=self._settings, **columns)
        self._rows.construct()

    def rounds(self, is_held: Array) -> Iterator[Array]:
        train, held = (self._rows.subset(np.flatnonzero(rows).tolist()) for rows in (~is_held, is_held))
        booster = self._library.Booster(self._settings, train).add_valid(held, "held")
        for _ in range(max(self._n_rounds, 1)):
            booster.update()
            yield shown_to_metric(booster.eval_valid)

    def group_chances(self, groups: Array, n_groups: int) -> Array:
        settings = self._rows.get_params() | lightgbm_given(
            self._settings, "num_threads", "deterministic", "force_row_wise", "force_col_wise"
        )
        settings |= {
            "objective": "multiclass",
            "num_class": n_groups,
            "metric": "None",
            "verbosity": -1,
            "learning_rate": _GROUP_LEARNING_RATE,
            "num_leaves": 2**_GROUP_DEPTH,
            "min_gain_to_split": _LEAST_GAIN * self._row_weight,
            "lambda_l2": _LEAF_PENALTY * self._row_weight,
            "max_delta_step": _LONGEST_STEP,
        }
        booster = self._library.Booster(settings, self._rows.set_label(groups))
        for _ in range(_GROUP_ROUNDS):
            booster.update()
        return shown_to_metric(booster.eval_train)


class _XGBoost(PilotBooster):
    """Held rows get no weight. XGBoost then keeps their predictions up to date at no further cost."""

    def __init__(self, learner: BinaryLearner, part: Part) -> None:
        import xgboost

        super().__init__(learner, part)
        self._library: Any = xgboost
        given = self._estimator.get_xgb_params()
        self.learning_rate = max(xgboost_learning_rate(given), _LEAST_LEARNING_RATE)
        self._settings = given | {
            "tree_method": "hist",
            "eval_metric": None,
            "eta": None,
            "learning_rate": self.learning_rate,
        }
        self._weights = np.ones(len(part.cells)) if part.cells.weights is None else part.cells.weights
        names = "missing", "enable_categorical", "feature_types", "max_bin"
        columns = {name: getattr(self._estimator, name) for name in names}
        self._rows = xgboost.QuantileDMatrix(part.X, self._labels, nthread=self._estimator.n_jobs, **columns)

    def rounds(self, is_held: Array) -> Iterator[Array]:
        self._rows.set_weight(self._weights * ~is_held)
        booster = self._library.Booster(self._settings, [self._rows])
        held = np.flatnonzero(is_held)
        for number in range(max(self._estimator.get_num_boosting_rounds(), 1)):
            booster.update(self._rows, number)
            yield booster.predict(self._rows, validate_features=False)[held]

    def group_chances(self, groups: Array, n_groups: int) -> Array:
        settings = {name: self._settings.get(name) for name in ("n_jobs", "max_bin", "tree_method", "device")}
        settings |= {  # XGBoost doubles the curvature of several classes, which halves its steps and gains
            "objective": "multi:softprob",
            "num_class": n_groups,
            "learning_rate": 2 * _GROUP_LEARNING_RATE * (n_groups - 1) / n_groups,
            "max_depth": _GROUP_DEPTH,
            "gamma": _LEAST_GAIN * self._row_weight / 2,
            "lambda": _LEAF_PENALTY * self._row_weight,
            "max_delta_step": _LONGEST_STEP,
        }
        self._rows.set_info(label=groups, weight=self._weights)
        booster = self._library.Booster(settings, [self._rows])
        for number in range(_GROUP_ROUNDS):
            booster.update(self._rows, number)
        return np.asarray(booster.predict(self._rows, validate_features=False))
