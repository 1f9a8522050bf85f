"""A classifying learner. It sees the user's own labels, so all that it was told about them holds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from fairkernel.arrays import Array
from fairkernel.data.columns import one_column
from fairkernel.data.rows import Rows, Shard
from fairkernel.learners.arguments import with_evaluation_labels
from fairkernel.learners.class_weights import class_weights_of
from fairkernel.learners.copies import settings_of
from fairkernel.learners.folds import Fold
from fairkernel.learners.learner import Learner, Part
from fairkernel.learners.logistic import logistic_settings
from fairkernel.learners.routing import demands_weights
from fairkernel.linear.newton import LogisticSettings

ONE_CLASS_ONLY = "y has one class only in the rows that the estimator is trained on. With few rows, use cv=None."


def sorted_classes(outcomes: Array) -> Array:
    """The labels in scikit-learn's order. Those that have no order stay as they are."""
    return outcomes if outcomes.dtype == object else np.sort(outcomes)


def compiled_settings(learner: Learner) -> LogisticSettings | None:
    """The settings for our own solver, if it can stand in for the learner's last step."""
    return None if learner.params else logistic_settings(learner.last)


def _are_class_labels(outcomes: Array) -> bool:
    """scikit-learn takes text and whole numbers for classes, and nothing else."""
    return outcomes.dtype.kind in "biuU" or (outcomes.dtype.kind == "f" and not (outcomes % 1).any())


def _needs_places(learner: Learner) -> bool:
    """Whether it would take other labels than places without complaint, and misread them."""
    is_lightgbm = type(learner.last).__module__.startswith("lightgbm")  # it encodes y and eval_set, but not eval_y
    return isinstance(learner.last, RegressorMixin) or (is_lightgbm and learner.params.get("eval_y") is not None)


class LabelledLearner:
    """`method` is the learner's method that gives the scores.

    A learner that cannot take the user's labels, as XGBoost cannot take text, gets their places in sorted order.
    """

    def __init__(self, learner: Learner, rows: Rows, method: str) -> None:
        outcomes = rows.outcomes
        assert outcomes is not None
        self.learner = learner
        self.method = method
        self.outcomes = outcomes
        self.logistic = compiled_settings(learner)
        self._classes = sorted_classes(outcomes)
        self._places = np.array(list(map(self._classes.tolist().index, outcomes.tolist())))
        takes_labels = _are_class_labels(outcomes) and not _needs_places(learner)
        self._taught = outcomes if takes_labels else self._places
        self._gets_places = not takes_labels

        label_totals = rows.table.class_totals
        found = class_weights_of(learner.last, self._classes, label_totals[self._places])
        self.class_weights = found.weights[self._places]  # in the order of `outcomes`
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
        """The last step, fitted to `labels`, which are positions in `outcomes`."""
        if weights is None and demands_weights(self.learner.last):
            weights = np.ones(len(labels))
        if self._gets_places:
            return self._fit_places(part, labels, weights, changes)
        try:
            return self.learner.fit_last(part, self._taught.take(labels), weights, changes)
        except (TypeError, ValueError) as refusal:
            if np.array_equal(self._classes, np.arange(len(self._classes))):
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
        matches = np.array([labels == label for label in self._classes])
        if not matches.any(axis=0).all():
            raise ValueError(f"The learner's evaluation set must hold the labels of y, {self._classes.tolist()}.")
        return np.asarray(matches.argmax(axis=0))
