"""A learner of two classes. It sees the user's own labels, so all that it was told about them holds."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from fairkernel.arrays import Array
from fairkernel.data.columns import one_column
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.rows import Rows, Shard
from fairkernel.learners.arguments import with_evaluation_labels
from fairkernel.learners.class_weights import class_weights_of
from fairkernel.learners.copies import settings_of
from fairkernel.learners.folds import Fold
from fairkernel.learners.learner import Learner, Part, Steps
from fairkernel.learners.logistic import fitted_logistic, logistic_settings
from fairkernel.learners.logistic_trainer import LogisticTrainer
from fairkernel.learners.trainer import Trainer
from fairkernel.linear.newton import LogisticSettings
from fairkernel.linear.objective import SELECTING_COSTS, Objective
from fairkernel.rules.cutoff_classifier import CutoffClassifier

_SAME_WEIGHTS = 1e-12  # relative; the user's class weights come back from the search with this much rounding


def sorted_classes(outcomes: Array) -> Array:
    """The two labels in scikit-learn's order. Those that have no order stay negative first."""
    return outcomes if outcomes.dtype == object else np.sort(outcomes)


def compiled_settings(learner: Learner) -> LogisticSettings | None:
    """The settings for our own solver, if it can stand in for the learner's last step."""
    return None if learner.params else logistic_settings(learner.last)


def is_bare_logistic(learner: Learner) -> bool:
    return learner.is_bare and compiled_settings(learner) is not None


def score_method(learner: Learner, *, probabilities: bool = False) -> str:
    last = learner.last
    if probabilities and not hasattr(last, "predict_proba"):
        raise TypeError(f"These settings need a learner with predict_proba; {type(last).__name__} has none.")
    if compiled_settings(learner):
        return "linear"
    preferred = ["predict_proba"] if probabilities else ["decision_function", "predict_proba"]
    return next((method for method in preferred if hasattr(last, method)), "predict")


def _are_class_labels(outcomes: Array) -> bool:
    """scikit-learn takes text and whole numbers for classes, and nothing else."""
    return outcomes.dtype.kind in "biuU" or (outcomes.dtype.kind == "f" and not (outcomes % 1).any())


def _needs_places(learner: Learner) -> bool:
    """Whether it would take other labels than 0 and 1 without complaint, and misread them."""
    is_lightgbm = type(learner.last).__module__.startswith("lightgbm")  # it encodes y and eval_set, but not eval_y
    return isinstance(learner.last, RegressorMixin) or (is_lightgbm and learner.params.get("eval_y") is not None)


class BinaryLearner:
    """`method` is the learner's method that gives the scores.

    A learner that cannot take those labels, as XGBoost cannot take text, gets their places in sorted order.
    """

    def __init__(self, learner: Learner, rows: Rows, method: str) -> None:
        outcomes = rows.outcomes
        assert outcomes is not None
        self.learner = learner
        self.method = method
        self.outcomes = outcomes
        self.logistic = compiled_settings(learner)
        self._classes = sorted_classes(outcomes)
        self._places = np.array([0, 1] if self._classes[1] == outcomes[1] else [1, 0])
        takes_labels = _are_class_labels(outcomes) and not _needs_places(learner)
        self._taught = outcomes if takes_labels else self._places
        self._gets_places = not takes_labels

        label_totals = rows.table.class_totals
        found = class_weights_of(learner.last, self._classes, label_totals[self._places])
        self.class_weights = found.weights[self._places]  # of the negative and the positive label
        self.switch_off = found.switch_off
        # Weights of this mean size meet the learner's penalties as they do in its own fit.
        self.mean_weight = float(self.class_weights @ label_totals / label_totals.sum()) or 1.0

    @property
    def has_class_weights(self) -> bool:
        return bool(self.switch_off)

    def target(self, shard: Shard) -> Array:
        """The true labels, as a Pipeline's first steps get them."""
        return np.asarray(self._taught.take(shard.cells.labels))

    def part(self, rows: Rows, fold: Fold | None = None) -> Part:
        return self.learner.part(rows, self.target, fold)

    def fit_labels(
        self, part: Part, labels: Array, weights: Array | None, changes: dict[str, Any] | None = None
    ) -> Any:
        """The last step, fitted to `labels`, which are 1 for positive."""
        if self._gets_places:
            return self._fit_places(part, labels, weights, changes)
        try:
            return self.learner.fit_last(part, self._taught.take(labels), weights, changes)
        except (TypeError, ValueError) as refusal:
            if np.array_equal(self._classes, [0, 1]):
                raise
            try:
                model = self._fit_places(part, labels, weights, changes)
            except (TypeError, ValueError):
                raise refusal from None
            self._taught = self._places
            self._gets_places = True
            return model

    def _fit_places(self, part: Part, labels: Array, weights: Array | None, changes: dict[str, Any] | None) -> Any:
        params = with_evaluation_labels(part.fit_params, self._places_of)
        by_place = dict(enumerate(self.class_weights[self._places].tolist()))
        settings = settings_of(self.learner.last)
        changes = {name: by_place for name in self.switch_off if isinstance(settings[name], Mapping)} | (changes or {})
        return self.learner.fit_last(replace(part, fit_params=params), self._places.take(labels), weights, changes)

    def _places_of(self, y: Any) -> Array:
        labels = np.asarray(one_column(y, "the evaluation labels"))
        is_last = labels == self._classes[1]
        if (is_last | (labels == self._classes[0])).all():
            return np.asarray(is_last, np.int64)
        if self._places[1] == 1 and set(labels.tolist()) <= {0, 1}:  # 1 is then both the last class and the positive
            return labels
        raise ValueError(f"The learner's evaluation set must hold the labels of y, {self._classes.tolist()}.")

    def classifier(self, front: Steps, last: Any) -> CutoffClassifier:
        """The fitted learner at its own cut-off."""
        cutoff = 0.0 if self.method in ("linear", "decision_function") else 0.5
        return CutoffClassifier(self.learner.whole(front, last), self.method, cutoff, tuple(self._taught.tolist()))

    def exporter(self, columns: FeatureColumns, front: Steps) -> Callable[[Array], CutoffClassifier]:
        """From the compiled solver's coefficients, which are for the positive label, to an ordinary model."""
        sign = 1.0 if self._places[1] else -1.0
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
        models = self.trainer(part).fit(self.own_costs(part.train.layout.cell_shape))
        if not models:
            raise ValueError(
                "y has one class only in the rows that the estimator is trained on. With few rows, use cv=None."
            )
        classifier: CutoffClassifier = models[0]
        return classifier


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
        if self._latest is None or objective.distance(self._latest, self._part.cells.totals) > 0:
            started = time.perf_counter()
            self._last = self._refit(objective)
            self.fit_seconds.append(time.perf_counter() - started)
            self._latest = objective
            self._scores = None
        return [self._learner.classifier(self._part.front, self._last)]

    def _objective(self, costs: Array) -> Objective | None:
        return Objective.priced(costs, self._part.cells.totals, self._learner.mean_weight)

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
