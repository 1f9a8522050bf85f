"""A learner of two classes. It sees the user's own labels, so all that it was told about them holds."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import one_column
from fairkernel.data.fitted_columns import describe_columns
from fairkernel.learners.arguments import with_evaluation_labels
from fairkernel.learners.class_weights import class_weights_of
from fairkernel.learners.copies import settings_of
from fairkernel.learners.learner import Learner, Part, Steps
from fairkernel.learners.logistic import fitted_logistic, logistic_settings
from fairkernel.learners.logistic_trainer import LogisticTrainer, Shard
from fairkernel.learners.trainer import Trainer, signed_weights
from fairkernel.linear.design import Design, numeric_matrix
from fairkernel.linear.newton import LogisticSettings, Newton
from fairkernel.rules.decisions import CutoffClassifier

GAINS_ON_POSITIVES = np.array([1.0, -1.0])  # times the error costs: what selecting a negative and a positive costs


def sorted_classes(outcomes: Array) -> Array:
    """The two labels in scikit-learn's order. Those that have no order stay negative first."""
    return outcomes if outcomes.dtype == object else np.sort(outcomes)


def compiled_settings(learner: Learner) -> LogisticSettings | None:
    """The settings for our own solver, if it can stand in for the learner's last step."""
    return None if learner.params else logistic_settings(learner.last)


def is_bare_logistic(learner: Learner) -> bool:
    return learner.is_bare and compiled_settings(learner) is not None


def readable(learner: Learner, X: Any) -> Any:
    """X for taking rows from many times: the compiled solver would convert a list anew for each fold."""
    return numeric_matrix(X) if isinstance(X, list | tuple) and is_bare_logistic(learner) else X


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
    """`outcomes` are the negative and the positive label, and `totals` the weight in each cell of all the rows.

    A learner that cannot take those labels, as XGBoost cannot take text, gets their places in sorted order.
    """

    def __init__(self, learner: Learner, outcomes: Array, totals: Array, method: str) -> None:
        self.learner = learner
        self.method = method
        self.outcomes = outcomes
        self.logistic = compiled_settings(learner)
        self._classes = sorted_classes(outcomes)
        self._places = np.array([0, 1] if self._classes[1] == outcomes[1] else [1, 0])
        takes_labels = _are_class_labels(outcomes) and not _needs_places(learner)
        self._taught = outcomes if takes_labels else self._places
        self._gets_places = not takes_labels

        label_totals = totals.reshape(-1, 2).sum(axis=0)
        found = class_weights_of(learner.last, self._classes, label_totals[self._places])
        self.class_weights = found.weights[self._places]  # of the negative and the positive label
        self.switch_off = found.switch_off
        # Weights of this mean size meet the learner's penalties as they do in its own fit.
        self.mean_weight = float(self.class_weights @ label_totals / label_totals.sum()) or 1.0

    @property
    def has_class_weights(self) -> bool:
        return bool(self.switch_off)

    def target(self, cells: Cells) -> Array:
        """The true labels, as a Pipeline's first steps get them."""
        return np.asarray(self._taught.take(cells.labels))

    def part(self, X: Any, cells: Cells, train: Array | None = None) -> Part:
        return self.learner.part(X, cells, self.target(cells), train)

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

    def exporter(self, columns: dict[str, Any], front: Steps) -> Callable[[Array], CutoffClassifier]:
        """From the compiled solver's coefficients, which are for the positive label, to an ordinary model."""
        sign = 1.0 if self._places[1] else -1.0
        classes = np.sort(self._taught)

        def export(coef: Array) -> CutoffClassifier:
            return self.classifier(front, fitted_logistic(self.learner.last, sign * coef, columns, classes))

        return export

    def trainer(self, part: Part) -> Trainer:
        if self.logistic is None:
            return _RefittingTrainer(self, part)
        train = measured = Shard(Design(numeric_matrix(part.X)), part.cells)
        if part.measured_X is not part.X:
            measured = Shard(Design(numeric_matrix(part.measured_X), train.design.shift), part.measured_cells)
        newton = Newton(self.logistic, train.design.shift, train.design.sparse)
        export = self.exporter(describe_columns(part.X), part.front)
        return LogisticTrainer(newton, part.cells.totals, train, measured, export, self.mean_weight)

    def own_costs(self, cells: Cells) -> Array:
        """The cell costs that the learner's own plain fit answers."""
        return np.broadcast_to(GAINS_ON_POSITIVES * self.class_weights, cells.shape)

    def fit_own(self, part: Part) -> CutoffClassifier:
        """The fit that the user would have made on these rows."""
        models = self.trainer(part).fit(self.own_costs(part.cells))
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
        self._latest = np.empty(0)
        self._scores: Array | None = None

    def fit(self, costs: Array) -> list[CutoffClassifier]:
        cell_weights = signed_weights(costs, self._part.cells.totals)
        if cell_weights is None:
            return []
        if not np.array_equal(cell_weights, self._latest):
            started = time.perf_counter()
            self._last = self._refit(cell_weights)
            self.fit_seconds.append(time.perf_counter() - started)
            self._latest = cell_weights
            self._scores = None
        return [self._learner.classifier(self._part.front, self._last)]

    def _refit(self, cell_weights: Array) -> Any:
        learner = self._learner
        cells = self._part.cells
        own_weights = signed_weights(learner.own_costs(cells), cells.totals)
        if own_weights is not None and np.allclose(cell_weights, own_weights, rtol=1e-12, atol=0):
            weights = np.ones(len(cells)) if cells.weights is None else cells.weights.copy()
            return learner.fit_labels(self._part, cells.labels, weights)
        # The costs hold the class weights already. The learner would apply them again, and to flipped labels.
        labels = (cell_weights > 0).ravel().astype(np.int8).take(cells.codes)
        weights = cells.expand(np.abs(cell_weights) * learner.mean_weight)
        return learner.fit_labels(self._part, labels, weights, learner.switch_off)

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        if self._scores is None:
            self._scores = self._learner.classifier([], self._last).scores(self._part.measured_X)
        return function(self._part.measured_cells, self._scores, *arguments)
