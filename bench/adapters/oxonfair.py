from collections.abc import Callable
from typing import Any

import numpy as np
from oxonfair import DataDict, FairPredictor, group_metrics

from bench.methods import Fitted
from bench.problems import Rows

# Its cut-offs are not randomised, so they cannot reach a gap of 0.
LIMITS = {
    "demographic_parity": (group_metrics.demographic_parity, 0.002),
    "equalized_odds": (group_metrics.equalized_odds_max, 0.01),
}


def _data(rows: Rows) -> Any:
    return DataDict(rows.y, np.column_stack([1 - rows.X, rows.X]), rows.groups)


def postprocessing(criterion: str, train: Rows) -> Callable[[], Fitted]:
    data = _data(train)

    def call() -> Fitted:
        model = FairPredictor(None, data)
        model.fit(group_metrics.accuracy, *LIMITS[criterion])
        return Fitted(lambda rows: model.predict(_data(rows)))

    return call
