from collections.abc import Callable
from typing import Any

import numpy as np
from fairlearn import metrics, reductions
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

from bench.methods import Fitted
from bench.problems import Rows

MOMENTS = {"demographic_parity": reductions.DemographicParity, "equalized_odds": reductions.EqualizedOdds}


def reduction(learner: Any, criterion: str, train: Rows) -> Callable[[], Fitted]:
    X = train.X.toarray() if hasattr(train.X, "toarray") else train.X  # it refuses sparse input

    def call() -> Fitted:
        model = reductions.ExponentiatedGradient(learner, MOMENTS[criterion](difference_bound=0.01))
        model.fit(X, train.y, sensitive_features=train.groups)
        # Not _pmf_predict, which fails on sparse input.
        members = [(weight, model.predictors_[at]) for at, weight in model.weights_.items() if weight]
        return Fitted(
            lambda rows: sum(weight * member.predict(rows.X) for weight, member in members), model.n_oracle_calls_
        )

    return call


class GivenScores(BaseEstimator):
    def fit(self, X: np.ndarray, y: np.ndarray) -> "GivenScores":
        self.fitted_ = True
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]


def postprocessing(criterion: str, train: Rows) -> Callable[[], Fitted]:
    def call() -> Fitted:
        model = ThresholdOptimizer(estimator=GivenScores(), constraints=criterion, predict_method="predict")
        model.fit(train.X[:, None], train.y, sensitive_features=train.groups)
        return Fitted(lambda rows: model._pmf_predict(rows.X[:, None], sensitive_features=rows.groups)[:, 1])

    return call


def assessment(y: np.ndarray, decisions: np.ndarray, groups: np.ndarray) -> Callable[[], float]:
    return lambda: metrics.equalized_odds_difference(y, decisions, sensitive_features=groups)


def interval(y: np.ndarray, decisions: np.ndarray, groups: np.ndarray, n_resamples: int) -> Callable[[], Any]:
    options = {"n_boot": n_resamples, "ci_quantiles": [0.025, 0.975], "random_state": 0}
    return lambda: metrics.MetricFrame(
        metrics=metrics.selection_rate, y_true=y, y_pred=decisions, sensitive_features=groups, **options
    ).difference_ci()
