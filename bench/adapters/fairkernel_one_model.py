"""`FairClassifier` on the reduction's cases, measured on the training rows as the peers are."""

from collections.abc import Callable
from typing import Any

import fairkernel as fk
from bench.methods import Fitted
from bench.problems import Rows


def reduction(learner: Any, criterion: str, train: Rows) -> Callable[[], Fitted]:
    def call() -> Fitted:
        model = fk.FairClassifier(learner, criterion, 0.01, compare="overall", validation=None)
        model.fit(train.X, train.y, sensitive_features=train.groups)
        return Fitted(lambda rows: model.predict(rows.X))

    return call
