"""Whether a default fit's interval and `confidence` hold on new rows, by simulation.

Each run draws a new population, so no problem is seen twice. The truth comes from a large fresh sample. A run's
tolerance is the noise that its rows allow for, so that `confidence` can be met and the constraint usually binds.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fairkernel as fk
from bench.methods import Options, gap
from bench.problems import Rows
from fairkernel.bench.report import Record

CONFIDENCE = 0.9
FRESH_ROWS = 60_000
FIRST_SEED = 1_000_000  # lower seeds were used while the method was worked out

METHODS = "reduction", "postprocessor", "regressor", "one model", "mean parity"
REGRESSORS = "regressor", "mean parity"
CLASSIFIERS = {
    "reduction": fk.ExponentiatedGradient,
    "postprocessor": fk.FairPostprocessor,
    "one model": fk.FairClassifier,
}
COLUMNS = {"narrow linear": 8, "linear": 40, "wide linear": 120, "tree": 8, "LightGBM": 8, "forest": 8}
SIZES = 2_000, 8_000, 30_000
CRITERIA = "demographic_parity", "equal_opportunity", "equalized_odds"


@dataclass(frozen=True)
class Setting:
    method: str
    learner: str
    rows: int
    groups: int
    positives: str
    duplicates: str
    seed: int


def learner_of(setting: Setting) -> Any:
    is_regression = setting.method in REGRESSORS
    if setting.learner == "tree":
        return (DecisionTreeRegressor if is_regression else DecisionTreeClassifier)(max_depth=8)
    if setting.learner == "LightGBM":
        kind = LGBMRegressor if is_regression else LGBMClassifier
        return kind(n_estimators=30, learning_rate=0.25, max_bin=63, n_jobs=1, verbose=-1)
    if setting.learner == "forest":
        return (RandomForestRegressor if is_regression else RandomForestClassifier)(8, max_features=2)
    return None


class Population:
    """Groups of unequal size that differ in X and in how X bears on the outcome."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.rng = np.random.default_rng(setting.seed)
        sizes = self.rng.uniform(1, 3, setting.groups)
        self.shares = sizes / sizes.sum()
        self.standings = self.rng.permutation(np.linspace(-1, 1, setting.groups))
        self.effects = self.rng.normal(size=COLUMNS[setting.learner]) / np.arange(1, COLUMNS[setting.learner] + 1)
        self.effects[0] = 0
        self.effects *= 1.8 / np.linalg.norm(self.effects)
        self.bias = self.rng.uniform(0.6, 1.2)

    def draw(self, n_rows: int) -> Rows:
        groups = self.rng.choice(self.setting.groups, n_rows, p=self.shares)
        standings = self.standings[groups]
        X = self.rng.standard_normal((n_rows, len(self.effects)), np.float32)
        X[:, 0] += 1.5 * standings
        signal = X @ self.effects + 0.5 * X[:, 1] * X[:, 2] + self.bias * standings
        if self.setting.method in REGRESSORS:
            is_odd_one = groups == self.shares.argmin()
            return Rows(X, signal + 2 * is_odd_one * X[:, 3] + self.rng.normal(size=n_rows), groups)
        offset = {"common": -0.3, "rare": -4.2}[self.setting.positives]
        return Rows(X, (signal + offset + self.rng.logistic(size=n_rows) > 0).astype(int), groups)

    def training_rows(self) -> Rows:
        n_rows = self.setting.rows
        rows = self.draw(n_rows)
        if self.setting.duplicates == "no":
            return rows
        is_bootstrap = self.rng.random() < 0.5
        chosen = self.rng.integers(n_rows, size=n_rows) if is_bootstrap else np.arange(n_rows) // 3
        return Rows(rows.X[chosen], rows.y[chosen], rows.groups[chosen])


def fitted(model: Any, train: Rows) -> Any:
    return model.fit(train.X, train.y, sensitive_features=train.groups)


def chances_of(model: Any, rows: Rows) -> np.ndarray:
    if isinstance(model, fk.FairClassifier):
        return model.predict(rows.X)
    groups = {"sensitive_features": rows.groups} if isinstance(model, fk.FairPostprocessor) else {}
    return model.decision_proba(rows.X, **groups)


def confident_fit(make: Callable[..., Any], model: Any, true_gap: Callable[[Any], float]) -> Record:
    """Fit again with `confidence`, at a tolerance a little over the noise in `model`, and see whether it holds."""
    tolerance = min(1.25 * (model.violation_interval_[1] - model.violation_), 0.9)
    try:
        sure = make(tolerance=tolerance, confidence=CONFIDENCE)
    except ValueError:  # too few rows, and said so
        return {"refused": True}
    if sure.status_ == "infeasible":
        return {"refused": True}
    return {"refused": False, "held": true_gap(sure) <= tolerance}


def run_classifier(setting: Setting, train: Rows, fresh: Rows, criterion: str) -> Record:
    kind = CLASSIFIERS[setting.method]
    costs = {"false_negative_cost": 8.0} if setting.positives == "rare" else {}

    def make(**settings: Any) -> Any:
        return fitted(kind(learner_of(setting), criterion, **costs, **settings), train)

    model = make()
    chances = chances_of(model, fresh)
    truth = gap(criterion, fresh, chances)
    low, high = model.violation_interval_
    record = {"covered": low <= truth <= high, "gap": truth, "fits": getattr(model, "n_fits_", None)}
    record["error off by"] = np.mean(np.take(model.error_costs_, fresh.y) * abs(chances - fresh.y)) / model.error_ - 1
    return record | confident_fit(make, model, lambda sure: gap(criterion, fresh, chances_of(sure, fresh)))


def run_regressor(setting: Setting, train: Rows, fresh: Rows) -> Record:
    def make(max_loss: float, **settings: Any) -> Any:
        return fitted(fk.ExponentiatedGradientRegressor(learner_of(setting), max_loss, **settings), train)

    def worst_loss(model: Any) -> float:
        losses = (model.predict(fresh.X) - fresh.y) ** 2
        return float((np.bincount(fresh.groups, losses) / np.bincount(fresh.groups)).max())

    plain = make(1e9)
    model = make(0.9 * plain.violation_, max_iter=12)
    low, high = model.violation_interval_
    record = {"covered": low <= worst_loss(model) <= high, "fits": model.n_fits_}
    limit = min(high, 3 * model.violation_)
    sure = make(limit, confidence=CONFIDENCE, max_iter=12)
    if sure.status_ != "converged":  # it made no promise, and warned
        return record | {"refused": True}
    return record | {"refused": False, "held": worst_loss(sure) <= limit}


def run_mean_parity(setting: Setting, train: Rows, fresh: Rows) -> Record:
    def make(tolerance: float, **settings: Any) -> Any:
        limit = {"constraint": "mean_score_parity", "tolerance": tolerance}
        return fitted(fk.ExponentiatedGradientRegressor(learner_of(setting), **limit, **settings), train)

    def largest_gap(predictions: np.ndarray) -> float:
        return float(np.ptp(np.bincount(fresh.groups, predictions) / np.bincount(fresh.groups)))

    model = make(0.1 * train.y.std())
    predictions = model.predict(fresh.X)
    truth = largest_gap(predictions)
    low, high = model.violation_interval_
    record = {"covered": low <= truth <= high, "gap": truth, "fits": model.n_fits_}
    record["error off by"] = np.mean((predictions - fresh.y) ** 2) / model.error_ - 1
    tolerance = 1.5 * (high - model.violation_)
    try:
        sure = make(tolerance, confidence=CONFIDENCE)
    except ValueError:  # too few rows, and said so
        return record | {"refused": True}
    return record | {"refused": False, "held": largest_gap(sure.predict(fresh.X)) <= tolerance}


def run_one(setting: Setting) -> Record:
    warnings.simplefilter("ignore")
    population = Population(setting)
    train = population.training_rows()
    fresh = population.draw(FRESH_ROWS)
    with fk.thread_limit(1):
        if setting.method == "regressor":
            return vars(setting) | run_regressor(setting, train, fresh)
        if setting.method == "mean parity":
            return vars(setting) | run_mean_parity(setting, train, fresh)
        criterion = CRITERIA[population.rng.integers(len(CRITERIA))]
        return vars(setting) | run_classifier(setting, train, fresh, criterion) | {"criterion": criterion}


def settings_to_run(quick: bool, first_seed: int = FIRST_SEED) -> list[Setting]:
    """Every combination, with more repeats where a run is cheap."""
    found = []
    for method, learner, rows, groups, positives, duplicates in product(
        METHODS, COLUMNS, SIZES, (2, 6), ("common", "rare"), ("no", "yes")
    ):
        if method == "one model" and learner in ("tree", "forest"):
            continue
        is_cheap = method in ("postprocessor", "one model") or "linear" in learner
        repeats = 2 if is_cheap else 1
        label = "continuous" if method in REGRESSORS else positives
        found += [Setting(method, learner, rows, groups, label, duplicates, 0)] * repeats
    found = [setting for setting in found if setting.rows == SIZES[0]][::25] if quick else found
    return [replace(setting, seed=first_seed + number) for number, setting in enumerate(found)]


def summary(family: str, runs: list[Record]) -> Record:
    def mean(name: str) -> float | None:
        values = [run[name] for run in runs if run.get(name) is not None]
        return float(np.mean(values)) if values else None

    figures = {name: mean(name) for name in ("covered", "held", "refused", "gap", "error off by", "fits")}
    return {"family": family, "runs": len(runs)} | figures


def summaries(runs: list[Record]) -> Iterator[Record]:
    for method in METHODS:
        own = [run for run in runs if run["method"] == method]
        for key in ("learner", "rows", "groups", "positives", "duplicates"):
            for value in dict.fromkeys(run[key] for run in own):
                yield summary(f"{method}, {key} {value}", [run for run in own if run[key] == value])


def run(options: Options) -> Iterator[Record]:
    yield from summaries(Parallel(n_jobs=-1)(map(delayed(run_one), settings_to_run(options.quick))))
