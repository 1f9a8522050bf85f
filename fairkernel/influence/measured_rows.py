"""The choice of the rows that measure a reweighed model: the user's, a holdout, or the training rows themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.against_rest import against_rest, merged_classes
from fairkernel.data.cells import Cells, read_cells
from fairkernel.data.columns import check_rows
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.people import with_copies
from fairkernel.data.rows import Rows
from fairkernel.data.splits import fold_numbers
from fairkernel.data.vocabulary import check_pair
from fairkernel.fairness.capacity import cannot_overfit, thinnest_cell
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import rates_of
from fairkernel.fairness.screening import name_thin_groups, name_unmeasured_groups
from fairkernel.influence.last_layer import LastLayer, features_learn_labels, last_layer
from fairkernel.influence.leverage import MOST_EXACT_COLUMNS
from fairkernel.influence.reweighing import Problem
from fairkernel.influence.scores import validation_design
from fairkernel.influence.validation import Validation
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.folds import split_rows
from fairkernel.linear.design import Design, numeric_matrix
from fairkernel.linear.objective import Objective
from fairkernel.support.arguments import number

_USUAL_FRACTION = 0.25  # held out where "auto" cannot measure on all the rows
_PLAIN_FOLDS = 4  # of the held-out rows: each refit of the plain model then has 94% of all the rows
_FEWEST_ENTRIES = 3  # of validation_data: X, y and sensitive_features
_MOST_ENTRIES = 5  # and then sample_weight and control_features


class GivenRows(NamedTuple):
    """The user's `validation_data`."""

    X: Any
    cells: Cells


def read_validation_data(
    validation_data: Any,
    training: Rows,
    pos_label: Any,
    weights_are: str,
    *,
    training_y: Any,
    has_strata: bool,
    title: str,
) -> GivenRows | None:
    """`title` is what a message calls the estimator."""
    if validation_data is None:
        return None
    if not isinstance(validation_data, tuple | list) or not _FEWEST_ENTRIES <= len(validation_data) <= _MOST_ENTRIES:
        raise ValueError("validation_data must be (X, y, sensitive_features[, sample_weight[, control_features]]).")
    X, y, groups, weights, strata = (*validation_data, None, None)[:_MOST_ENTRIES]
    if has_strata and strata is None:
        raise ValueError("With control_features, validation_data needs its own as a fifth entry.")
    try:
        if classes := merged_classes(training_y, training.layout, pos_label):
            assert training.outcomes is not None
            check_rows(X=X, y=y, sensitive_features=groups, sample_weight=weights, control_features=strata)
            y = training.outcomes.take(against_rest(y, "y", classes, pos_label))
        cells = read_cells(y, groups, strata, weights, pos_label, weights_are=weights_are, X=X)
        if FeatureColumns.of(X).count == training.columns.count:  # another number is refused where X is read
            training.columns.check(X, title)
        labels_seen = cells.layout.labels_seen | training.whole().cells.layout.labels_seen
        check_pair(labels_seen, pos_label, "y and validation_data")
    except ValueError as error:
        raise ValueError(f"In validation_data: {error}") from error
    return GivenRows(X, with_copies(cells, X))


class Setup(NamedTuple):
    problem: Problem
    layer: LastLayer
    is_held: Array  # (n,): the rows of X that are held out


@dataclass(frozen=True)
class Measuring:
    """What is to be measured, and how rows are held out for it."""

    constraint: str | Sequence[str]
    tolerance: float
    fraction: float | str
    needs_holdout: bool  # whether the method cannot measure on the rows that it trains on
    seed: int

    def set_up(self, binary: BinaryLearner, rows: Rows, given: GivenRows | None) -> Setup:
        X = rows.whole().X
        cells = rows.whole().cells
        costs = binary.class_weights
        wants_holdout = self.fraction != "auto" or self.needs_holdout or features_learn_labels(binary.learner)
        is_held = np.zeros(len(cells), bool)
        if given is None and wants_holdout:
            is_held = self._hold_out(rows)
        layer = last_layer(binary, rows, is_held)
        design = Design(numeric_matrix(layer.features(X)))
        if given is None and not is_held.any() and self._lacks_leverages(design, cells, costs):
            is_held = self._hold_out(rows)

        folds = None
        if given is not None:
            own_design = validation_design(layer.features(given.X), design.shift, "X of validation_data")
            validation = self._validation(own_design, slice(None), given.cells, costs)
        elif is_held.any():
            validation = self._validation(design, np.flatnonzero(is_held), cells.take(is_held), costs)
            # Another seed than the holdout's, whose rows would otherwise be the first of every cell.
            folds = fold_numbers(X, cells, _PLAIN_FOLDS, self.seed ^ 1)[is_held]
        else:
            validation = self._validation(design, slice(None), cells, costs)
        self._warn_of_weak_groups(cells, validation.cells)

        objective = Objective.of_true_labels(costs, cells.shape)
        labels = objective.row_labels(cells)
        weights = objective.row_weights(cells)
        can_overfit = _can_overfit(design, validation.cells, validation.constraints)
        return Setup(Problem(design, layer.settings, labels, weights, validation, can_overfit, folds), layer, is_held)

    def _hold_out(self, rows: Rows) -> Array:
        fraction: Any = _USUAL_FRACTION if self.fraction == "auto" else self.fraction
        share = number("validation_fraction", fraction, 0, 1, "()")
        (fold,) = split_rows(share, rows, self.seed, "validation_fraction")
        is_held = np.zeros(rows.table.n_rows, bool)
        is_held[fold.test.only()] = True
        return is_held

    def _lacks_leverages(self, design: Design, cells: Cells, costs: Array) -> bool:
        """Whether measuring on the training rows needs exact leverages, and the design is too wide for them."""
        return design.n_columns > MOST_EXACT_COLUMNS and _can_overfit(design, cells, self._constraints(cells, costs))

    def _validation(self, design: Design, rows: Array | slice, cells: Cells, costs: Array) -> Validation:
        return Validation(design, rows, cells, self._constraints(cells, costs), costs)

    def _constraints(self, cells: Cells, costs: Array) -> Constraints:
        error_costs = (float(costs[0]), float(costs[1]))
        return Constraints.parity(
            cells.totals, self.constraint, self.tolerance, error_costs=error_costs, squares=cells.squares
        )

    def _warn_of_weak_groups(self, training: Cells, measured: Cells) -> None:
        name_unmeasured_groups(training.table, measured.table)
        name_thin_groups(measured.layout, measured.totals, measured.squares, rates_of(self.constraint), self.tolerance)


def _can_overfit(design: Design, cells: Cells, constraints: Constraints) -> bool:
    return not cannot_overfit(design.n_columns + 1, thinnest_cell(cells.table, constraints.sizes))
