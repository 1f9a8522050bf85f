from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from aif360.sklearn import metrics
from aif360.sklearn.inprocessing import ExponentiatedGradientReduction
from aif360.sklearn.preprocessing import Reweighing

from bench.methods import Fitted
from bench.problems import Rows


def _frame(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(rows.X).add_prefix("x").assign(group=rows.groups)


def reduction(learner: Any, criterion: str, train: Rows) -> Callable[[], Fitted]:
    frame, name = _frame(train), criterion.title().replace("_", "")

    def call() -> Fitted:
        model = ExponentiatedGradientReduction("group", learner, name).fit(frame, train.y)
        return Fitted(lambda rows: model.predict_proba(_frame(rows))[:, 1], model.model_.n_oracle_calls_)

    return call


def assessment(y: np.ndarray, decisions: np.ndarray, groups: np.ndarray) -> Callable[[], float]:
    truth = pd.Series(y, pd.Index(groups, name="group"))
    rates = metrics.recall_score, metrics.specificity_score
    return lambda: max(abs(metrics.difference(rate, truth, decisions)) for rate in rates)


def reweighing(rows: Rows) -> Callable[[], np.ndarray]:
    frame = _frame(rows).set_index("group")
    return lambda: Reweighing("group").fit_transform(frame, rows.y)[1]
