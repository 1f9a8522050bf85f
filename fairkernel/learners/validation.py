"""Which rows a model is trained on and which it is measured on. What is delivered is what was measured."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.people import may_hold_copies, people_per_label
from fairkernel.fairness.capacity import cannot_overfit, effective_rows, thinnest_cell
from fairkernel.learners.folds import Fold, split_rows, with_people
from fairkernel.learners.learner import Learner, Part
from fairkernel.support.errors import warn

AUTO_FOLDS = 4  # each model then learns from three quarters of the rows
MIN_ROWS_TO_SPLIT = 50  # fewer leave a fold too little to learn from or to measure
_ENOUGH_MEASURED = 2500  # rows behind a rate bring its standard error to .01, the default tolerance


@dataclass(frozen=True)
class Plan:
    cells: Cells  # all the rows, with their people known
    parts: list[Part]
    folds: list[Fold]  # one for each part, or none if it is measured on its training rows

    @property
    def measured(self) -> Cells:
        return self.cells.take(np.concatenate([fold.test for fold in self.folds])) if self.folds else self.cells

    @property
    def measured_on(self) -> str:
        return {0: "training", 1: "holdout"}.get(len(self.folds), "cross-validation")

    @property
    def shares(self) -> Array:
        """Each part's share of the measured weight, which is also its share of the delivered model."""
        weights = np.array([part.measured_cells.totals.sum() for part in self.parts])
        return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class Validation:
    """`setting` is the user's, whose parameter is called `name`."""

    setting: Any
    name: str
    seed: int
    row_ids: Any = None
    single_model: bool = False
    guaranteed: bool = False  # margins rest on the measured rows, so there should be as many as possible

    @property
    def is_auto(self) -> bool:
        return isinstance(self.setting, str) and self.setting == "auto"

    def count_people(self, cells: Cells, X: Any, target: Array | None = None) -> Cells:
        """Where no rows are split, copies only widen the intervals, and a few more or less do not matter."""
        if self.row_ids is None and not may_hold_copies(X, len(cells)):
            return cells
        return with_people(cells, X, self.row_ids, target)

    def plan(
        self,
        learner: Learner,
        X: Any,
        cells: Cells,
        target: Array,
        rate_sizes: Callable[[Cells], Array],
        *,
        is_regression: bool = False,
    ) -> Plan:
        """`rate_sizes` gives the effective rows behind each constrained rate."""
        compared = target if is_regression else None
        if self.setting is None:
            if self.guaranteed or self.row_ids is not None:
                cells = self.count_people(cells, X, compared)
            return Plan(cells, [learner.part(X, cells, target)], [])
        if self.is_auto and learner.n_parameters(0) < math.inf:
            cells = self.count_people(cells, X, compared)
            thinnest = thinnest_cell(cells, rate_sizes(cells))
            if (part := _whole_if_safe(learner, X, cells, target, thinnest)) is not None:
                return Plan(cells, [part], [])
        if cells.people is None:
            cells = with_people(cells, X, self.row_ids, compared)
        folds = self._auto_folds(X, cells, rate_sizes) if self.is_auto else self._split(self.setting, X, cells)
        if len(folds) > 1 and self.single_model:
            raise ValueError(
                f"randomized=False needs one model, so {self.name} must be a single split and not several folds."
            )
        parts = [learner.part(X, cells, target, *fold) for fold in folds] or [learner.part(X, cells, target)]
        return Plan(cells, parts, folds)

    def _split(self, setting: Any, X: Any, cells: Cells) -> list[Fold]:
        return split_rows(setting, X, cells, self.row_ids, self.seed, self.name)

    def _auto_folds(self, X: Any, cells: Cells, rate_sizes: Callable[[Cells], Array]) -> list[Fold]:
        """As many of the folds as it takes to measure the thinnest rate well. Each costs a fit per iteration."""
        if not _can_be_split(cells):
            warn(
                f"With under {MIN_ROWS_TO_SPLIT} distinct rows, or a label that only one has, none are held out. "
                "A learner that memorises them would look fair."
            )
            return []
        folds = self._split(AUTO_FOLDS, X, cells)
        if self.single_model:
            return folds[:1]
        if self.guaranteed:
            return folds
        everyone = effective_rows(cells.totals.sum(keepdims=True), cells.squares.sum(keepdims=True))
        thinnest = np.concatenate([rate_sizes(cells), everyone.ravel()]).min()
        return folds[: math.ceil(_ENOUGH_MEASURED * AUTO_FOLDS / thinnest)]


def _whole_if_safe(learner: Learner, X: Any, cells: Cells, target: Array, thinnest: float) -> Part | None:
    """All the rows as one part, if the learner is too small to overfit the thinnest cell."""
    if not cannot_overfit(learner.n_parameters(0), thinnest):
        return None
    part = learner.part(X, cells, target)  # only a Pipeline's fitted steps tell how many columns they make
    n_columns = FeatureColumns.of(part.X).count or np.asarray(part.X).size // len(cells)
    return part if cannot_overfit(learner.n_parameters(n_columns), thinnest) else None


def _can_be_split(cells: Cells) -> bool:
    """Every fold's training rows must hold each label that there is."""
    per_label = people_per_label(cells)
    return bool(per_label.sum() >= MIN_ROWS_TO_SPLIT and 1 not in per_label)
