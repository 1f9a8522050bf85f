"""One fair booster in one run, beside the reduction's mixture and FairGBM. Times are in plain fits, on one thread.

FairGBM needs NumPy 1 and scikit-learn 1.5: set FAIRGBM_PYTHON to the Python of an environment that has it.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

import fairkernel as fk
from bench.methods import Options, gap
from bench.problems import Rows
from fairkernel.bench.report import Record

TOLERANCE = 0.01
COMPARE = "overall"
CRITERIA = "demographic_parity", "equalized_odds"
BOOSTERS = {"lightgbm": LGBMClassifier(n_jobs=1, verbose=-1), "xgboost": XGBClassifier(n_jobs=1)}
MIXTURES = {("lightgbm", "adult"), ("lightgbm", "bank"), ("lightgbm", "compas"), ("xgboost", "compas")}  # for time
SMALL_RACES = 0, 1, 3  # of the five: merged, since some have under ten positive rows of one sex


def run(options: Options) -> Iterator[Record]:
    if "FAIRGBM_PYTHON" not in os.environ:
        options.skipped["FairGBM"] = "needs FAIRGBM_PYTHON"
    for name, problem in options.problems(*(("compas",) if options.quick else ("adult", "bank", "compas", "census"))):
        for library, n_groups in product(BOOSTERS, (2,) if options.quick else (2, 10)):
            if (library, name) == ("xgboost", "census"):  # for time
                continue
            train, test = problem.split(n_groups)
            if n_groups == 10 and name in ("adult", "census"):
                train, test = _six_groups(train), _six_groups(test)
            labels = {"data": name, "booster": library, "groups": len(np.unique(train.groups))}
            for record in _compare(library, train, test, (library, name) in MIXTURES):
                yield labels | record


def _six_groups(rows: Rows) -> Rows:
    sex, race = np.divmod(rows.groups, 5)
    return Rows(rows.X, rows.y, 3 * sex + np.where(np.isin(race, SMALL_RACES), 0, race // 2))


def _seconds(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _compare(library: str, train: Rows, test: Rows, with_mixture: bool) -> Iterator[Record]:
    booster = BOOSTERS[library]
    fk.FairClassifier(booster).fit(train.X[:500], train.y[:500], sensitive_features=train.groups[:500])  # loads kernels
    plain = min(_seconds(partial(booster.fit, train.X, train.y)) for _ in range(2))
    for criterion in CRITERIA:
        settings = {"estimator": booster, "constraint": criterion, "tolerance": TOLERANCE, "compare": COMPARE}
        models = {
            "one run": fk.FairClassifier(validation=None, **settings),
            "one run, default": fk.FairClassifier(**settings),
        }
        if with_mixture:
            models["mixture"] = fk.ExponentiatedGradient(validation=None, **settings)
        for method, model in models.items():
            seconds = _seconds(partial(model.fit, train.X, train.y, sensitive_features=train.groups))
            chances = model.decision_proba(test.X) if method == "mixture" else model.predict(test.X)
            yield _record(criterion, method, seconds / plain, model.violation_, test, chances)
        if (library, criterion) == ("lightgbm", "equalized_odds") and "FAIRGBM_PYTHON" in os.environ:
            yield _fairgbm(criterion, train, test, plain)


def _record(criterion: str, method: str, cost: float, violation: float, test: Rows, chances: np.ndarray) -> Record:
    return {
        "criterion": criterion,
        "method": method,
        "plain fits": cost,
        "met": bool(violation <= TOLERANCE + 1e-6),
        "measured gap": violation,
        "test error": float(abs(chances - test.y).mean()),
        "test gap": gap(criterion, test, chances, COMPARE),
    }


def _fairgbm(criterion: str, train: Rows, test: Rows, plain: float) -> Record:
    """At the rate with the least sum of error and excess on the training rows."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "rows.npz")
        target = Path(folder, "results.npz")
        np.savez(source, train=train.X, test=test.X, y=train.y, groups=train.groups, tolerance=TOLERANCE)
        command = os.environ["FAIRGBM_PYTHON"], "-I", Path(__file__).parents[1] / "fairgbm_fit.py", source, target
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder)
        found = dict(np.load(target))
    gaps = np.array([gap(criterion, train, decisions, COMPARE) for decisions in found["train"]])
    best = ((found["train"] != train.y).mean(axis=1) + np.maximum(gaps, TOLERANCE)).argmin()
    method = f"FairGBM, rate {found['rates'][best]:g}"
    return _record(
        criterion, method, float(found["seconds"][best] / plain), float(gaps[best]), test, found["test"][best]
    )
