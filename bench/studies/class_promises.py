"""Whether the interval and `confidence` hold on new rows with several classes, by simulation as in `promises`."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed

import fairkernel as fk
from bench.methods import Options
from bench.problems import Rows
from bench.studies import promises
from bench.studies.promises import CLASSIFIERS, CRITERIA, FIRST_SEED, chances_of, confident_fit, fitted, learner_of
from fairkernel.bench.report import Record

METHODS = "reduction", "postprocessor"
LEARNERS = "narrow linear", "tree", "LightGBM"
FRESH_ROWS = 60_000


@dataclass(frozen=True)
class Setting(promises.Setting):
    classes: int
    criterion: str


class Population(promises.Population):
    """Each class has its own effects, and the higher classes are commoner in the groups of higher standing."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.class_effects = 2 * self.effects[:, None] * self.rng.normal(size=(len(self.effects), setting.classes))
        self.class_effects /= self.class_effects.std(axis=1).sum() / 2
        self.ranks = np.linspace(-1, 1, setting.classes)

    def draw(self, n_rows: int) -> Rows:
        rows = super().draw(n_rows)
        X = rows.X
        groups = rows.groups
        leaning = 0.3 * X[:, 1] * X[:, 2] + 0.6 * self.bias * self.standings[groups]
        utilities = X @ self.class_effects + np.outer(leaning, self.ranks)
        return Rows(X, (utilities + self.rng.gumbel(size=utilities.shape)).argmax(axis=1), groups)


def class_gap(criterion: str, rows: Rows, chances: np.ndarray) -> float:
    """The widest gap between two groups in any rate of the criterion. `chances` is (n, k)."""
    n_classes = chances.shape[1]
    shape = rows.groups.max() + 1, n_classes
    cells = rows.groups * n_classes + rows.y
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(*shape, 1)
    sums = np.column_stack([np.bincount(cells, column, np.prod(shape)) for column in chances.T]).reshape(*shape, -1)
    if criterion == "demographic_parity":
        return float(np.ptp(sums.sum(axis=1) / counts.sum(axis=1), axis=0).max())
    gaps = np.ptp(sums / counts, axis=0)
    return float((gaps.diagonal() if criterion == "equal_opportunity" else gaps).max())


def run_one(setting: Setting) -> Record:
    warnings.simplefilter("ignore")
    population = Population(setting)
    train = population.training_rows()
    fresh = population.draw(FRESH_ROWS)

    def make(**settings: Any) -> Any:
        with fk.thread_limit(1):
            learner = learner_of(setting)
            if setting.learner == "LightGBM":  # it grows a tree per class in each round
                learner.set_params(n_estimators=10, num_leaves=8, learning_rate=0.4)
            return fitted(CLASSIFIERS[setting.method](learner, setting.criterion, **settings), train)

    model = make()
    chances = chances_of(model, fresh)
    true_gap = partial(class_gap, setting.criterion, fresh)
    truth = true_gap(chances)
    low, high = model.violation_interval_
    error = 1 - chances[np.arange(FRESH_ROWS), fresh.y].mean()
    record = vars(setting) | {"covered": low <= truth <= high, "gap": truth, "error off by": error / model.error_ - 1}
    record["fits"] = getattr(model, "n_fits_", None)
    return record | confident_fit(make, model, lambda sure: true_gap(chances_of(sure, fresh)))


def settings_to_run(quick: bool, first_seed: int = FIRST_SEED) -> list[Setting]:
    """Every combination, with fewer for the reduction of the learners that it must refit on repeated rows."""
    found = []
    for method, learner, rows, groups, classes, criterion in product(
        METHODS, LEARNERS, (2_000, 8_000), (2, 4), (3, 5), CRITERIA
    ):
        is_cheap = method == "postprocessor" or "linear" in learner
        if is_cheap or (rows, groups) == (2_000, 2):
            found.append(Setting(method, learner, rows, groups, "common", "no", 0, classes, criterion))
    found = [setting for setting in found if setting.rows == 2_000][::13] if quick else found
    return [replace(setting, seed=first_seed + number) for number, setting in enumerate(found)]


def summaries(runs: list[Record]) -> Iterator[Record]:
    for method in METHODS:
        own = [run for run in runs if run["method"] == method]
        for key in ("learner", "rows", "groups", "classes", "criterion"):
            for value in dict.fromkeys(run[key] for run in own):
                yield promises.summary(f"{method}, {key} {value}", [run for run in own if run[key] == value])


def run(options: Options) -> Iterator[Record]:
    yield from summaries(Parallel(n_jobs=-1)(map(delayed(run_one), settings_to_run(options.quick))))
