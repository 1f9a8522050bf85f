"""A learner of several classes, fitted for one set of costs after another."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.learners.classes import ClassLearner
from fairkernel.learners.learner import Part
from fairkernel.learners.repeats import repeated, require_repeatable, settings_for_repeats
from fairkernel.rules.offset_classifier import OffsetClassifier, last_step_scores

_ROUNDING = 1e-12  # relative; costs come back from the search with this much


class ClassFit(NamedTuple):
    model: OffsetClassifier
    scores: Array  # (n, k), of the measured rows


def class_targets(costs: Array, totals: Array, mean_weight: float) -> Array:
    """(n_cells, k): the weight with which a row teaches each class, which is what that saves over the dearest.

    `costs` is (k, *totals.shape). A row's largest weight averages `mean_weight`, as in the learner's own fit, so that
    its penalties keep their strength.
    """
    by_cell = costs.reshape(len(costs), -1).T
    savings = by_cell.max(axis=1, keepdims=True) - by_cell
    savings *= (savings > _ROUNDING * savings.max()) & (totals.reshape(-1, 1) > 0)
    mean_saving = savings.max(axis=1) @ totals.ravel() / totals.sum()
    return np.asarray(savings * (mean_weight / (mean_saving or 1.0)))


def sharpened(targets: Array) -> Array:
    """With each cell's lesser weights squared, as parts of its largest."""
    largest = targets.max(axis=1, keepdims=True)
    return np.asarray(targets * (targets / np.where(largest > 0, largest, 1.0)))


class ClassTrainer(ABC):
    """Fits on one part's training rows, and scores its measured rows."""

    def __init__(self, learner: ClassLearner, part: Part) -> None:
        self._learner = learner
        self._part = part
        self._targets = np.empty(0)
        self._fits: list[ClassFit] = []
        self.fit_seconds: list[float] = []

    def fit(self, costs: Array) -> list[ClassFit]:
        """For the cost of choosing each class in each cell. No fit if only one class is worth choosing."""
        targets = class_targets(costs, self._part.cells.totals, self._learner.mean_weight)
        if np.count_nonzero(targets.any(axis=0)) < 2:
            return []
        if not np.array_equal(targets, self._targets):
            self._fits = []
            for fit in self._ways_to_fit(targets):
                started = time.perf_counter()
                model = fit()
                self.fit_seconds.append(time.perf_counter() - started)
                self._fits.append(ClassFit(model, last_step_scores(model, self._part.measured.whole().X)))
            self._targets = targets
        return self._fits

    @abstractmethod
    def _ways_to_fit(self, targets: Array) -> list[Callable[[], OffsetClassifier]]: ...


class _CompiledTrainer(ClassTrainer):
    """A linear model cannot follow the many small weights and its boundaries at once, so it also fits without most.

    The true targets are right for any model that can follow them. The search takes whichever fit is better.
    """

    def __init__(self, learner: ClassLearner, part: Part) -> None:
        super().__init__(learner, part)
        self._true = learner.compiled_fits(part)
        self._sharp = self._true.sibling()

    def _ways_to_fit(self, targets: Array) -> list[Callable[[], OffsetClassifier]]:
        fit = partial(self._learner.fit_compiled, self._part)
        ways: list[Callable[[], OffsetClassifier]] = [partial(fit, self._true, targets)]
        if not np.array_equal(sharp := sharpened(targets), targets):
            ways.append(partial(fit, self._sharp, sharp))
        return ways


class _RefittingTrainer(ClassTrainer):
    def __init__(self, learner: ClassLearner, part: Part) -> None:
        require_repeatable(learner.learner, part)
        super().__init__(learner, part)

    def _ways_to_fit(self, targets: Array) -> list[Callable[[], OffsetClassifier]]:
        return [partial(self._model, targets)]

    def _model(self, targets: Array) -> OffsetClassifier:
        learner = self._learner
        cells = self._part.cells
        if np.allclose(targets, learner.own_targets(cells.table), rtol=_ROUNDING, atol=0):
            return learner.fit_own(self._part)
        weights = targets[cells.codes] if cells.weights is None else targets[cells.codes] * cells.weights[:, None]
        rows, labels = weights.nonzero()  # a row's repeats follow each other, so that inner splits seldom part them
        n_rows = int(weights.any(axis=1).sum())
        # The costs hold the class weights already. The learner would apply them again, and to other labels.
        changes = settings_for_repeats(learner.learner.last, n_rows, len(rows)) | learner.switch_off
        return learner.fit_classes(repeated(self._part, rows), labels, weights[rows, labels], changes)


def class_trainer(learner: ClassLearner, part: Part) -> ClassTrainer:
    return (_RefittingTrainer if learner.logistic is None else _CompiledTrainer)(learner, part)
