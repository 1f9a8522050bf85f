from collections.abc import Callable

from error_parity import RelaxedThresholdOptimizer

from bench.methods import Fitted
from bench.problems import Rows


def postprocessing(criterion: str, train: Rows) -> Callable[[], Fitted]:
    def call() -> Fitted:
        model = RelaxedThresholdOptimizer(predictor=lambda scores: scores, constraint=criterion, tolerance=0.0)
        model.fit(train.X, train.y, group=train.groups, y_scores=train.X)
        return Fitted(lambda rows: model.predict(rows.X, group=rows.groups))  # it offers draws only, not chances

    return call
