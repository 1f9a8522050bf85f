"""Untuned influence reweighing on test rows, and how its weights carry over to other learners."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

import fairkernel as fk
from bench.methods import Options, gap
from bench.methods.influence import C, published_split
from bench.problems import Rows
from fairkernel.bench.report import Record

SETTINGS = list(product(("equal_opportunity", "demographic_parity"), (0.0, None)))


def figures(model: Any, criterion: str, test: Rows) -> list[float]:
    decisions = model.predict(test.X)
    loss = log_loss(test.y, model.predict_proba(test.X)) if hasattr(model, "predict_proba") else np.nan
    return [(decisions == test.y).mean(), gap(criterion, test, decisions), loss]


def record(problem: str, learner: str, criterion: str, limit: float | None, pairs: list[Any]) -> Record:
    before, after = np.mean(pairs, axis=0)
    changes = {name: f"{before[at]:.4f} to {after[at]:.4f}" for at, name in enumerate(("accuracy", "gap", "log-loss"))}
    return {
        "problem": problem,
        "model": learner,
        "criterion": criterion,
        "max_utility_loss": str(limit),
        "splits": len(pairs),
    } | changes


def compared(
    learner: Any, weights_from: Any, criterion: str, limit: float | None, train: Rows, test: Rows, **rows: Any
) -> Any:
    """The plain learner on all the rows, and the learner with the weights."""
    model = fk.InfluenceReweigher(weights_from, criterion, max_utility_loss=limit)
    model.fit(train.X, train.y, sensitive_features=train.groups, **rows)
    plain = clone(learner).fit(train.X, train.y)
    after = (
        model if learner is weights_from else clone(learner).fit(train.X, train.y, sample_weight=model.sample_weight_)
    )
    return [figures(fitted, criterion, test) for fitted in (plain, after)]


def run(options: Options) -> Iterator[Record]:
    train, held, test = published_split()
    logistic = LogisticRegression(C=C, fit_intercept=False, solver="newton-cholesky")
    for setting in SETTINGS:
        pair = compared(logistic, logistic, *setting, train, test, validation_data=(held.X, held.y, held.groups))
        yield record("adult, published setup", "logistic", *setting, [pair])
    logistic = LogisticRegression(solver="newton-cholesky")
    for (name, problem), setting in product(options.problems("adult", "compas", "german", "bank"), SETTINGS):
        yield record(
            name,
            "logistic",
            *setting,
            [compared(logistic, logistic, *setting, *problem.reshuffled(seed).split(2)) for seed in range(10)],
        )
    network = MLPClassifier((32,), max_iter=20, random_state=0)
    others = {
        "MLP, last layer refitted": (network, network),
        "LightGBM on logistic weights": (LGBMClassifier(verbose=-1), logistic),
    }
    for (name, problem), (title, learners) in product(options.problems("adult"), others.items()):
        for setting in SETTINGS[1::2]:
            yield record(
                name,
                title,
                *setting,
                [compared(*learners, *setting, *problem.reshuffled(seed).split(2)) for seed in range(3)],
            )
