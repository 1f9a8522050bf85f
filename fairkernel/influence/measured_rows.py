"""The choice of the rows that measure a reweighed model: the user's, a holdout, or the training rows themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.shards import Shards
from fairkernel.fairness.capacity import Evidence, Fitting
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import rates_of
from fairkernel.fairness.screening import name_thin_groups, name_unmeasured_groups
from fairkernel.influence.fit import Weighting, cells_by_label
from fairkernel.influence.last_layer import LastLayer, features_learn_labels, last_layer
from fairkernel.influence.leverage import MOST_EXACT_COLUMNS
from fairkernel.influence.people import cells_of, people_span_shards
from fairkernel.influence.reweighing import Holdout, Problem
from fairkernel.influence.scores import validation_design
from fairkernel.influence.utility import PLAIN_FOLDS
from fairkernel.influence.validation import MeasuredShard, Validation
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.folds import Fold, dealt_into_folds, split_rows
from fairkernel.learners.logistic_trainer import common_shift
from fairkernel.linear.design import Design
from fairkernel.linear.matrix import design_matrix
from fairkernel.linear.objective import Objective
from fairkernel.support.arguments import number

_USUAL_FRACTION = 0.25  # held out where "auto" cannot measure on all the rows


class Setup(NamedTuple):
    problem: Problem
    layer: LastLayer
    binary: BinaryLearner
    columns: FeatureColumns


@dataclass(frozen=True)
class Measuring:
    """What is to be measured, and how rows are held out for it."""

    constraint: str | Sequence[str]
    tolerance: float
    fraction: float | str
    needs_holdout: bool  # whether the method cannot measure on the rows that it trains on
    seed: int

    def set_up(self, binary: BinaryLearner, rows: Rows, given: Rows | None) -> Setup:
        costs = binary.class_weights
        wants_holdout = self.fraction != "auto" or self.needs_holdout or features_learn_labels(binary.learner)
        fold = self._split(rows) if given is None and wants_holdout else None
        layer = last_layer(binary, rows, fold)
        matrices = replace(rows, shards=rows.shards.map(_with_matrix, layer.features))
        shift = common_shift(matrices)
        designs = matrices.shards.map(_design, shift).keep_unless_streamed()
        cells = rows.shards.map(cells_of).keep()
        if given is None and fold is None and self._lacks_leverages(rows, len(shift), costs):
            fold = self._split(rows)

        holdout = None if fold is None else self._holdout(rows, cells, fold)
        if given is None:
            is_measured = None if holdout is None else holdout.is_held
            validation = self._validation(designs, cells.map(MeasuredShard.of, costs, is_measured), costs)
        else:
            own_designs = given.shards.map(_given_design, layer.features, shift).keep_unless_streamed()
            validation = self._validation(own_designs, given.shards.map(cells_of).map(MeasuredShard.of, costs), costs)
        self._warn_of_weak_groups(rows.table, validation.table)

        weighting = Weighting.of(cells.map(_weighted_by_label, costs))
        # Rows that are trained on each get a weight of their own, which fits the gap far more closely.
        fitting = Fitting.ROW_WEIGHTS if given is None and holdout is None else Fitting.PLAIN
        can_overfit = _can_overfit(len(shift), validation.table, validation.constraints, fitting)
        problem = Problem(designs, layer.settings, weighting, validation, can_overfit, holdout)
        return Setup(problem, layer, binary, rows.columns)

    def _split(self, rows: Rows) -> Fold:
        fraction: Any = _USUAL_FRACTION if self.fraction == "auto" else self.fraction
        share = number("validation_fraction", fraction, 0, 1, "()")
        (fold,) = split_rows(share, rows, self.seed, "validation_fraction")
        return fold

    def _holdout(self, rows: Rows, cells: Shards[Cells], fold: Fold) -> Holdout:
        # Another seed than the holdout's, whose rows would otherwise be the first of every cell.
        folds = dealt_into_folds(rows, PLAIN_FOLDS, self.seed ^ 1)
        return Holdout(cells.map(_mask, fold.test).keep(), folds.map(_only_at, fold.test).keep())

    def _lacks_leverages(self, rows: Rows, n_columns: int, costs: Array) -> bool:
        """Whether measuring on the training rows needs exact leverages, which cannot be had."""
        if not _can_overfit(n_columns, rows.table, self._constraints(rows.table, costs), Fitting.ROW_WEIGHTS):
            return False
        return n_columns > MOST_EXACT_COLUMNS or people_span_shards(rows)

    def _validation(self, designs: Shards[Design], measured: Shards[MeasuredShard], costs: Array) -> Validation:
        kept = measured.keep()
        table = kept.total(_table)
        return Validation(designs, kept, table, self._constraints(table, costs), costs)

    def _constraints(self, table: CellTable, costs: Array) -> Constraints:
        error_costs = (float(costs[0]), float(costs[1]))
        return Constraints.parity(
            table.totals, self.constraint, self.tolerance, error_costs=error_costs, squares=table.squares
        )

    def _warn_of_weak_groups(self, training: CellTable, measured: CellTable) -> None:
        name_unmeasured_groups(training, measured)
        name_thin_groups(measured.layout, measured.totals, measured.squares, rates_of(self.constraint), self.tolerance)


def _can_overfit(n_columns: int, table: CellTable, constraints: Constraints, fitting: Fitting) -> bool:
    return not Evidence.of(table, constraints.sizes).cannot_overfit(n_columns + 1, fitting)


def _with_matrix(shard: Shard, features: Callable[[Any], Any]) -> Shard:
    return Shard(design_matrix(features(shard.X)), shard.cells)


def _design(shard: Shard, shift: Array) -> Design:
    return Design(shard.X, shift)


def _given_design(shard: Shard, features: Callable[[Any], Any], shift: Array) -> Design:
    return validation_design(features(shard.X), shift, "X of validation_data")


def _table(shard: MeasuredShard) -> CellTable:
    return shard.cells.table


def _weighted_by_label(cells: Cells, costs: Array) -> Cells:
    return cells_by_label(cells.labels, Objective.of_true_labels(costs, cells.shape).row_weights(cells))


def _mask(cells: Cells, positions: Array) -> Array:
    mask = np.zeros(len(cells), bool)
    mask[positions] = True
    return mask


def _only_at(folds: Array, positions: Array) -> Array:
    held_folds = np.full(len(folds), -1, np.int8)
    held_folds[positions] = folds[positions]
    return held_folds
