from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from bench.methods import Fitted
from bench.methods.repair import Scored
from bench.problems import Rows


def reduction(learner: Any, criterion: str, train: Rows, validation: str | None = None) -> Callable[[], Fitted]:
    def call() -> Fitted:
        model = fk.ExponentiatedGradient(learner, criterion, 0.01, compare="overall", validation=validation)
        model.fit(train.X, train.y, sensitive_features=train.groups)
        return Fitted(lambda rows: model.decision_proba(rows.X), model.n_fits_)

    return call


def postprocessing(criterion: str, train: Rows) -> Callable[[], Fitted]:
    def call() -> Fitted:
        model = fk.FairPostprocessor("precomputed", criterion, 0.0).fit(
            train.X, train.y, sensitive_features=train.groups
        )
        return Fitted(lambda rows: model.decision_proba(rows.X, sensitive_features=rows.groups))

    return call


def influence(train: Rows, held: Rows, C: float, beta: float, gamma: float) -> Callable[[], Fitted]:
    def call() -> Fitted:
        model = fk.InfluenceReweigher(LogisticRegression(C=C, fit_intercept=False), beta=beta, gamma=gamma)
        model.fit(train.X, train.y, sensitive_features=train.groups, validation_data=(held.X, held.y, held.groups))
        return Fitted(lambda rows: model.predict(rows.X))

    return call


def weights(influence: np.ndarray, limits: np.ndarray) -> Callable[[], np.ndarray]:
    return lambda: fk.solve_weights(influence, limits)


def assessment(y: np.ndarray, decisions: np.ndarray, groups: np.ndarray) -> Callable[[], float]:
    return lambda: fk.assess(y, decisions, sensitive_features=groups).gap("equalized_odds")


def interval(y: np.ndarray, decisions: np.ndarray, groups: np.ndarray, n_resamples: int) -> Callable[[], Any]:
    return lambda: fk.assess(y, decisions, sensitive_features=groups).interval(
        "demographic_parity", n_resamples=n_resamples
    )


def sampling(rows: Rows) -> Callable[[], np.ndarray]:
    return lambda: fk.preferential_sample(rows.y, rows.X, sensitive_features=rows.groups)


def reweighing(rows: Rows) -> Callable[[], np.ndarray]:
    return lambda: fk.reweigh(rows.y, sensitive_features=rows.groups)


def repair(fitted: Scored, new: Scored) -> Callable[[], np.ndarray]:
    def call() -> np.ndarray:
        model = fk.ScoreRepair().fit(fitted.scores, sensitive_features=fitted.groups, sample_weight=fitted.weights)
        return model.transform(new.scores, sensitive_features=new.groups)

    return call
