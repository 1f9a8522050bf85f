"""How fair a default model is to people that it has not seen, at a tolerance of 0.01.

Each draw takes its training rows from a real data set at random, and is judged on the rest. With `--release FOLDER`,
this file is also run on the fairkernel in that folder, so it uses only what release 0.2.0 has.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import fairkernel as fk
from bench.methods import Options, gap
from bench.problems import Rows, codes, encode, read
from fairkernel.bench.report import Record

N_DRAWS = 6
N_PEER_DRAWS = 2  # a peer's fit can take a minute
FIRST_SEED = 100  # lower seeds were used while the method was worked out
MOST_JUDGED = 100_000
TOLERANCE = 0.01

PARITY = "demographic_parity"
OPPORTUNITY = "equal_opportunity"
ODDS = "equalized_odds"
FALSE_POSITIVES = "false_positive_rate_parity"
ERRORS = "error_rate_parity"

LEARNERS = {
    "logistic": LogisticRegression(max_iter=1000),
    "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
    "XGBoost": XGBClassifier(n_jobs=1),
}


class Case(NamedTuple):
    population: str
    groups: str  # the columns that make them
    is_shown: bool  # X holds those columns
    criterion: str
    rows: int


TUNED_ON = [
    Case("workers", "race", True, ODDS, 4_000),
    Case("workers", "race", False, OPPORTUNITY, 12_000),
    Case("workers", "sex", True, OPPORTUNITY, 4_000),
    Case("workers", "sex", False, ODDS, 12_000),
    Case("workers", "sex race", True, OPPORTUNITY, 30_000),
    Case("workers", "sex", True, FALSE_POSITIVES, 2_000),
    Case("workers", "race", True, PARITY, 4_000),
    Case("workers", "sex", True, PARITY, 50_000),
    Case("adult", "sex", False, OPPORTUNITY, 2_000),
    Case("adult", "sex", True, ODDS, 6_000),
    Case("adult", "race", True, OPPORTUNITY, 12_000),
    Case("adult", "race", True, ERRORS, 6_000),
    Case("adult", "race", False, PARITY, 6_000),
    Case("misleading", "group", False, OPPORTUNITY, 20_000),
    Case("misleading", "branch", True, OPPORTUNITY, 2_000),
    Case("misleading", "branch", True, PARITY, 2_000),
]
KEPT_ASIDE = [
    Case("census", "sex", True, OPPORTUNITY, 8_000),
    Case("census", "sex", False, ODDS, 20_000),
    Case("census", "origin", True, OPPORTUNITY, 50_000),
    Case("census", "sex age", True, OPPORTUNITY, 20_000),
    Case("census", "sex", True, ERRORS, 4_000),
    Case("census", "origin", False, PARITY, 8_000),
    Case("bank", "age", True, OPPORTUNITY, 4_000),
    Case("bank", "age", True, ODDS, 12_000),
    Case("bank", "marital", False, OPPORTUNITY, 6_000),
    Case("bank", "age", True, FALSE_POSITIVES, 2_000),
    Case("bank", "age", True, PARITY, 12_000),
    Case("bank", "marital", True, PARITY, 2_000),
    Case("compas", "race", True, ODDS, 2_000),
    Case("compas", "race", False, OPPORTUNITY, 2_000),
    Case("compas", "sex", True, FALSE_POSITIVES, 2_000),
    Case("compas", "race", True, PARITY, 2_000),
]
GROWING = [Case("misleading", "group", False, OPPORTUNITY, rows) for rows in (2_000, 10_000, 50_000, 250_000)]

_WORKERS_COLUMNS = (
    "age class_of_worker education marital_stat major_industry_code major_occupation_code capital_gains capital_losses "
    "dividends_from_stocks tax_filer_stat num_persons_worked_for_employer weeks_worked_in_year citizenship "
    "detailed_household_summary_in_household sex race"
)


@cache
def _table(name: str, folder: Path | None) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """X, y, and the columns that groups can be made of."""
    if name == "misleading":
        return _misleading()
    frame = read(folder, "census_kdd" if name in ("workers", "census") else name)
    if name == "bank":
        groups = frame.assign(age=frame.age.between(25, 60))
        return frame.drop(columns=["y", "duration"]), frame.y == "yes", groups
    if name == "compas":
        groups = frame.assign(race=frame.race == "African-American")
        return frame.drop(columns=["two_year_recid", "decile_score"]), frame.two_year_recid == 1, groups
    if name == "census":  # everyone over 24, working or not
        frame = frame[frame.age > 24].assign(origin=frame.hispanic_origin != "All other")
        groups = frame.assign(age=pd.cut(frame.age, [24, 34, 42, 50, 60, 100]))
        return frame[[*_WORKERS_COLUMNS.split(), "origin"]], frame.income_gt_50k == "50000+.", groups
    frame = frame[frame.race.isin(frame.race.value_counts().index[:3])]
    if name == "adult":
        return frame.drop(columns=["income", "split", "fnlwgt"]), frame.income == ">50K", frame
    frame = frame[(frame.weeks_worked_in_year > 0) & (frame.age > 17)]
    return frame[_WORKERS_COLUMNS.split()], frame.income_gt_50k == "50000+.", frame


def _misleading() -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """A risk that is wrong within a group: the column that hints at the group also tells its members' labels."""
    rng = np.random.default_rng(0)
    n_rows = 250_000 + MOST_JUDGED
    group = rng.random(n_rows) < 0.3
    X = rng.normal(size=(n_rows, 5)) + np.outer(group, [1.5, -0.7, 0, 0, 0])
    log_odds = -1 + X[:, 1] + np.where(group, 1.5 * (1.2 - X[:, 0]) - X[:, 2], 0.5 * X[:, 0] + X[:, 2])
    branch = rng.choice(["north", "south", "west"], n_rows, p=[0.8, 0.15, 0.05])  # to which the plain model is fair
    frame = pd.DataFrame(X).assign(group=group, branch=branch)
    return frame, pd.Series(log_odds + rng.logistic(size=n_rows) > 0), frame


@cache
def population(name: str, groups: str, is_shown: bool, folder: Path | None) -> Rows:
    X, y, columns = _table(name, folder)
    names = groups.split()
    X = encode(X if is_shown else X.drop(columns=names)).astype(np.float32)
    return Rows(X, y.to_numpy(int), codes(*(columns[name] for name in names)))


def drawn(case: Case, seed: int, folder: Path | None) -> tuple[Rows, Rows]:
    everyone = population(*case[:3], folder)
    order = np.random.default_rng(seed).permutation(len(everyone.y))
    parts = order[: case.rows], order[case.rows :][:MOST_JUDGED]
    train, test = (Rows(everyone.X[rows], everyone.y[rows], everyone.groups[rows]) for rows in parts)
    return train, test


Decide = Callable[[Rows], np.ndarray]  # each row's chance of a positive decision


def plain(learner: Any, criterion: str, train: Rows) -> tuple[Decide, Record]:
    model = clone(learner).fit(train.X, train.y)
    return lambda rows: model.predict(rows.X), {}


def ours(
    learner: Any, criterion: str, train: Rows, kind: Any = fk.FairClassifier, **settings: Any
) -> tuple[Decide, Record]:
    model = kind(learner, criterion, TOLERANCE, **settings).fit(train.X, train.y, sensitive_features=train.groups)

    def decide(rows: Rows) -> np.ndarray:
        if kind is fk.FairClassifier:
            return model.predict(rows.X)
        return model.decision_proba(
            rows.X, **({"sensitive_features": rows.groups} if issubclass(kind, fk.FairPostprocessor) else {})
        )

    figures = {"reported": model.violation_, "interval": model.violation_interval_}
    return decide, figures | {"converged": model.status_ == "converged"}


def fairlearn(learner: Any, criterion: str, train: Rows) -> tuple[Decide, Record]:
    from fairlearn import reductions

    moment = {
        PARITY: reductions.DemographicParity,
        OPPORTUNITY: reductions.TruePositiveRateParity,
        ODDS: reductions.EqualizedOdds,
        FALSE_POSITIVES: reductions.FalsePositiveRateParity,
        ERRORS: reductions.ErrorRateParity,
    }[criterion]
    # It compares each group with everyone, so half the tolerance keeps every pair within the whole.
    model = reductions.ExponentiatedGradient(learner, moment(difference_bound=TOLERANCE / 2))
    model.fit(train.X, train.y, sensitive_features=train.groups)
    members = [(weight, model.predictors_[at]) for at, weight in model.weights_.items() if weight]
    return lambda rows: sum(weight * member.predict(rows.X) for weight, member in members), {}


def oxonfair(learner: Any, criterion: str, train: Rows) -> tuple[Decide, Record]:
    """Cut-offs for each group, chosen on a held-out third. Unlike the others, it needs the groups to predict."""
    from oxonfair import DataDict, FairPredictor
    from oxonfair import group_metrics as metrics

    largest_gap = {
        PARITY: metrics.pos_pred_rate.max_diff,
        OPPORTUNITY: metrics.recall.max_diff,
        ODDS: metrics.equalized_odds_max,
        FALSE_POSITIVES: metrics.false_pos_rate.max_diff,
        ERRORS: metrics.accuracy.max_diff,
    }[criterion]
    n_held = len(train.y) // 3
    scorer = clone(learner).fit(train.X[n_held:], train.y[n_held:])
    model = FairPredictor(scorer, DataDict(train.y[:n_held], train.X[:n_held], train.groups[:n_held]))
    model.fit(metrics.accuracy, largest_gap, TOLERANCE)
    return lambda rows: model.predict(DataDict(rows.y, rows.X, rows.groups)), {}


METHODS: dict[str, Callable[[Any, str, Rows], tuple[Decide, Record]]] = {
    "plain": plain,
    "default": ours,
    "validation=None": partial(ours, validation=None),
    "Fairlearn": fairlearn,
    "OxonFair": oxonfair,
}


def run_one(case: Case, learner: str, seed: int, method: str, folder: Path | None) -> Record:
    warnings.simplefilter("ignore")
    train, test = drawn(case, seed, folder)
    with fk.thread_limit(1), threadpool_limits(1):
        started = time.perf_counter()
        decide, figures = METHODS[method](LEARNERS[learner], case.criterion, train)
        figures["seconds"] = time.perf_counter() - started
        chances = np.asarray(decide(test), float)
        figures["own gap"] = gap(case.criterion, train, np.asarray(decide(train), float))
    figures |= {"gap": gap(case.criterion, test, chances), "error": float(np.abs(chances - test.y).mean())}
    if "interval" in figures:
        low, high = figures.pop("interval")
        figures["covered"] = bool(low <= figures["gap"] <= high)
    return case._asdict() | {"learner": learner, "seed": seed, "method": method} | figures


def run_all(tasks: list[tuple[Case, str, int, str]], folder: Path | None) -> list[Record]:
    return Parallel(n_jobs=-1)(delayed(run_one)(*task, folder) for task in tasks)


def of_release(tasks: list[tuple[Case, str, int, str]], options: Options) -> list[Record]:
    asked = json.dumps([tasks, options.data and str(options.data)])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(options.release), str(Path(__file__).parent)])}
    command = [sys.executable, "-P", "-c", "import new_people; new_people.answer()"]
    output = subprocess.check_output(command, input=asked, text=True, env=environment)
    return [record | {"method": "release"} for record in json.loads(output)]


def answer() -> None:
    listed, data = json.load(sys.stdin)
    json.dump(run_all([(Case(*case), *rest) for case, *rest in listed], data and Path(data)), sys.stdout)


def summaries(runs: pd.DataFrame, baseline: str = "default") -> Iterator[Record]:
    """Draws are averaged first. Gaps are then geometric means over the cases, and times medians.

    "Our" figures are the baseline's on the same draws.
    """
    draw = [*Case._fields, "learner", "seed"]
    ours_beside = runs[runs.method == baseline].set_index(draw)[["gap", "error"]].add_prefix("our ")
    runs = runs.join(ours_beside, draw).assign(boosted=runs.learner != "logistic", labels=runs.criterion != PARITY)
    figures = ["gap", "error", "our gap", "our error", "own gap", "seconds", "converged", "covered"]
    case = [*Case._fields, "learner", "boosted", "labels"]
    means = runs.astype(dict.fromkeys(figures, float)).groupby([*case, "method"], sort=False)[figures].mean()
    of_plain = means.xs("plain", level="method")
    means = means.assign(fits=means.seconds / of_plain.seconds, added=means.gap - of_plain.gap).reset_index()
    for (labels, boosted, method), own in means.groupby(["labels", "boosted", "method"]):
        yield {
            "criteria": "with labels" if labels else PARITY,
            "learners": "boosters" if boosted else "logistic",
            "method": method,
            "cases": len(own),
            "gap": float(np.exp(np.log(own.gap).mean())),
            "our gap": float(np.exp(np.log(own["our gap"]).mean())),
            "worst gap less plain": own.added.max(),
            "plain fits": own.fits.median(),
        } | own[["error", "our error", "own gap", "converged", "covered"]].mean().dropna().to_dict()


def run(options: Options) -> Iterator[Record]:
    seeds = range(FIRST_SEED, FIRST_SEED + (1 if options.quick else N_DRAWS))
    learners = list(filter(options.wants_learner, LEARNERS))
    for title, all_cases in {"kept aside": KEPT_ASIDE, "tuned on": TUNED_ON, "growing": GROWING}.items():
        cases = [case for case in all_cases if options.wants_problem(case.population)][: 1 if options.quick else None]
        if options.data is None and title != "growing":
            options.skipped[title] = "needs --data"
            continue
        if not cases:
            continue
        tasks = list(product(cases, learners, seeds, ["plain", "default", "validation=None"]))
        if title == "kept aside":
            tasks += product(cases, learners, seeds[:N_PEER_DRAWS], ["Fairlearn"])
            of_one_column = [case for case in cases if " " not in case.groups]  # ten groups exhaust OxonFair's memory
            tasks += product(of_one_column, learners, seeds[:N_PEER_DRAWS], ["OxonFair"])
        runs = run_all(tasks, options.data)
        if options.release is not None:
            runs += of_release(list(product(cases, learners, seeds, ["default"])), options)
        table = pd.DataFrame(runs)
        for rows, own in table.groupby("rows") if title == "growing" else [("all", table)]:
            yield from ({"set": title, "rows": rows} | record for record in summaries(own))
