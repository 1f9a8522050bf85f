"""A learner of two classes."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import one_column
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.learners.labelled import ONE_CLASS_ONLY, LabelledLearner, compiled_settings
from fairkernel.learners.labelled import sorted_classes as sorted_classes
from fairkernel.learners.learner import Learner, Part, Steps
from fairkernel.learners.logistic import fitted_logistic
from fairkernel.learners.logistic_trainer import Designs, LogisticTrainer
from fairkernel.learners.trainer import Trainer
from fairkernel.linear.objective import SELECTING_COSTS, Objective
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.support.threads import serial_blas

_SAME_WEIGHTS = 1e-12  # relative; the user's class weights come back from the search with this much rounding


def is_bare_logistic(learner: Learner) -> bool:
    return learner.is_bare and compiled_settings(learner) is not None


def blas_for(learner: Learner) -> AbstractContextManager[None]:
    """Our own solver holds BLAS to one thread for a whole search, and not for each step. Other learners may want it."""
    return serial_blas() if is_bare_logistic(learner) else nullcontext()


def score_method(learner: Learner, *, probabilities: bool = False) -> str:
    last = learner.last
    if probabilities and not hasattr(last, "predict_proba"):
        raise TypeError(f"These settings need a learner with predict_proba; {type(last).__name__} has none.")
    if compiled_settings(learner):
        return "linear"
    preferred = ["predict_proba"] if probabilities else ["decision_function", "predict_proba"]
    return next((method for method in preferred if hasattr(last, method)), "predict")


class BinaryLearner(LabelledLearner):
    """Labels are 1 for positive, and `class_weights` are of the negative and the positive label."""

    @property
    def is_backwards(self) -> bool:
        """Whether the positive label is the first in sorted order. A learner's own scores rise toward the last."""
        return not self._places[1]

    def _places_of(self, y: Any) -> Array:
        labels = np.asarray(one_column(y, "the evaluation labels"))
        seen = set(labels.tolist())
        is_coded = seen <= {0, 1} and not seen <= set(self._classes.tolist())
        if is_coded and not self.is_backwards:  # 1 is then both the last class and the positive
            return labels
        return super()._places_of(y)

    def classifier(self, front: Steps, last: Any) -> CutoffClassifier:
        """The fitted learner at its own cut-off."""
        cutoff = 0.0 if self.method in ("linear", "decision_function") else 0.5
        return CutoffClassifier(self.learner.whole(front, last), self.method, cutoff, tuple(self._taught.tolist()))

    def exporter(self, columns: FeatureColumns, front: Steps) -> Callable[[Array], CutoffClassifier]:
        """From the compiled solver's coefficients, which are for the positive label, to an ordinary model."""
        sign = -1.0 if self.is_backwards else 1.0
        classes = np.sort(self._taught)

        def export(coef: Array) -> CutoffClassifier:
            return self.classifier(front, fitted_logistic(self.learner.last, sign * coef, columns, classes))

        return export

    def trainer(self, part: Part) -> Trainer:
        if self.logistic is None:
            return _RefittingTrainer(self, part)
        return LogisticTrainer(self.logistic, part, self.exporter(part.train.columns, part.front), self.mean_weight)

    def own_costs(self, shape: tuple[int, ...]) -> Array:
        """The cell costs that the learner's own plain fit answers."""
        return np.broadcast_to(SELECTING_COSTS * self.class_weights, shape)

    def fit_own(self, part: Part) -> CutoffClassifier:
        """The fit that the user would have made on these rows."""
        objective = Objective.priced(
            self.own_costs(part.train.layout.cell_shape), part.train.table.totals, self.mean_weight
        )
        if objective is None:
            raise ValueError(ONE_CLASS_ONLY)
        if self.logistic is not None:
            coef = Designs.of(part.train).fit_alone(self.logistic, objective)
            return self.exporter(part.train.columns, part.front)(coef)
        cells = part.cells
        last = self.fit_labels(part, cells.labels, None if cells.weights is None else cells.weights.copy())
        return self.classifier(part.front, last)


class _RefittingTrainer:
    """Fits the user's own learner for each set of costs."""

    def __init__(self, learner: BinaryLearner, part: Part) -> None:
        self._learner = learner
        self._part = part
        self.log_odds = learner.method == "decision_function"
        self.fit_seconds: list[float] = []
        self._latest: Objective | None = None
        self._scores: Array | None = None

    def fit(self, costs: Array) -> list[CutoffClassifier]:
        objective = self._objective(costs)
        if objective is None:
            return []
        if not self._is_latest(objective):
            started = time.perf_counter()
            self._last = self._refit(objective)
            self.fit_seconds.append(time.perf_counter() - started)
            self._latest = objective
            self._scores = None
        return [self._learner.classifier(self._part.front, self._last)]

    def _objective(self, costs: Array) -> Objective | None:
        return Objective.priced(costs, self._part.cells.totals, self._learner.mean_weight)

    def _is_latest(self, objective: Objective) -> bool:
        if self._latest is None:
            return False
        has_changed = objective.signed_weights != self._latest.signed_weights
        return not self._part.cells.totals[has_changed].any()

    def _is_own(self, objective: Objective) -> bool:
        """Whether it is what the learner minimises when it is left alone."""
        own = self._objective(self._learner.own_costs(objective.weights.shape))
        if own is None or not np.array_equal(objective.labels, own.labels):
            return False
        return np.allclose(objective.weights, own.weights, rtol=_SAME_WEIGHTS, atol=0)

    def _refit(self, objective: Objective) -> Any:
        learner = self._learner
        cells = self._part.cells
        if self._is_own(objective):
            weights = np.ones(len(cells)) if cells.weights is None else cells.weights.copy()
            return learner.fit_labels(self._part, cells.labels, weights)
        # The costs hold the class weights already. The learner would apply them again, and to flipped labels.
        labels = objective.row_labels(cells)
        return learner.fit_labels(self._part, labels, objective.row_weights(cells), learner.switch_off)

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        measured = self._part.measured.whole()
        if self._scores is None:
            self._scores = self._learner.classifier([], self._last).scores(measured.X)
        return function(measured.cells, self._scores, *arguments)
