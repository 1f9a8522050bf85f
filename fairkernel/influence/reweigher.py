"""Influence reweighing."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells, read_cells
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.labels import check_vocabulary
from fairkernel.data.people import with_copies
from fairkernel.data.rows import RowArguments, Rows
from fairkernel.data.splits import fold_numbers
from fairkernel.fairness.capacity import cannot_overfit, thinnest_cell
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import ERROR, MEAN_SCORE, Rate, rates_of
from fairkernel.fairness.notes import remark_on
from fairkernel.fairness.screening import name_thin_groups, name_unmeasured_groups
from fairkernel.influence.last_layer import LastLayer, features_learn_labels, last_layer
from fairkernel.influence.leverage import MOST_EXACT_COLUMNS
from fairkernel.influence.one_step import OneStep
from fairkernel.influence.outcome import Outcome
from fairkernel.influence.reweighing import Problem, reweigh
from fairkernel.influence.scores import validation_design
from fairkernel.influence.trust_region import TrustRegion
from fairkernel.influence.validation import Validation
from fairkernel.learners.base import Classifier, or_logistic
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.folds import split_rows
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import read_for
from fairkernel.learners.validation import with_people
from fairkernel.linear.design import Design, numeric_matrix
from fairkernel.support.arguments import number, seed, whole_number
from fairkernel.support.errors import warn
from fairkernel.support.threads import thread_limit

_USUAL_FRACTION = 0.25  # held out where "auto" cannot measure on all the rows
_PLAIN_FOLDS = 4  # of the held-out rows: each refit of the plain model then has 94% of all the rows

_ENDINGS = {
    "utility_limit": "More would raise the validation loss or error; raise max_utility_loss or set it to None.",
    "stalled": "No further removal of weight narrowed it on the validation rows.",
    "max_iter": "It reached max_iter.",
    "infeasible": "No weights meet beta and gamma, so none were changed. Relax them, or set alpha.",
}


class _Setup(NamedTuple):
    problem: Problem
    layer: LastLayer
    constraints: Constraints
    is_held: Array


class InfluenceReweigher(Classifier):
    """Lowers the weights of the training rows that make a logistic model unfair (Li and Liu, 2022).

    Parameters:
        estimator: None or an L2 `LogisticRegression`; an `MLPClassifier`, whose last layer is refitted; or a
            Pipeline that ends in one of them.
        constraint: "equal_opportunity", "demographic_parity", "equalized_odds", "false_positive_rate_parity",
            or a list of them. Groups are compared pairwise.
        tolerance: the gap in validation decisions at which to stop.
        max_utility_loss: how far the mean log-loss and the error rate may rise above those of the plain model
            trained on all the rows, beyond a negligible 0.002 and 0.001. None sets no limit.
        beta, gamma, alpha: the paper's one step, in place of the two above. The fairness loss must fall to `beta`
            of its value, and the log-loss by `gamma` of the most it could; either is 0 if left out. Where no
            weights could remove the fairness loss, at most `alpha` of the weight is removed to lower it.
        validation_fraction: the share of rows held out when `fit` gets no `validation_data`. "auto" trains and
            measures on all rows where that can be done without bias, and otherwise holds out a quarter.
        weights_are: "frequencies" if `sample_weight` counts observed rows, which narrows the interval.

    Attributes:
        estimator_: an ordinary fitted model, with calibrated probabilities.
        sample_weight_: one weight per row of X. Fitting the estimator with them gives the decisions of `estimator_`.
        log_odds_scale_: the factor by which that fit's log-odds were calibrated; 1 for the one step.
        validation_mask_: the rows held out. They have weight 0, unless the plain model was delivered.
        fairness_influence_, utility_influence_: the predicted change, on removing each row from the plain model,
            in its widest gap and its summed validation log-loss.
        status_: "converged", "utility_limit", "stalled" or "max_iter"; for the one step, "infeasible".
        error_, violation_, violation_interval_: the error rate, the largest gap in decisions, and its 95% interval.
        measured_on_: the source of those: "training", "leave-one-out", "holdout" or "cross-validation".
        history_: the `gap`, `log_loss` and total `weight` of the plain model and after each step kept.
    """

    __module__ = "fairkernel"
    __metadata_request__fit: ClassVar = {"validation_data": True}

    estimator_: Any
    sample_weight_: Array
    log_odds_scale_: float
    validation_mask_: Array
    fairness_influence_: Array
    utility_influence_: Array
    status_: str
    error_: float
    violation_: float
    violation_interval_: tuple[float, float]
    measured_on_: str
    history_: list[Any]
    n_iter_: int

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] = "equal_opportunity",
        tolerance: float = 0.01,
        max_utility_loss: float | None = 0.0,
        beta: float | None = None,
        gamma: float | None = None,
        alpha: float | None = None,
        random_state: int | None = 0,
        *,
        validation_fraction: float | str = "auto",
        max_iter: int = 60,
        pos_label: Any = None,
        n_jobs: int | None = None,
        weights_are: str = "auto",
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.tolerance = tolerance
        self.max_utility_loss = max_utility_loss
        self.beta = beta
        self.gamma = gamma
        self.alpha = alpha
        self.random_state = random_state
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.weights_are = weights_are

    def _method(self) -> OneStep | TrustRegion:
        if self.beta is None and self.gamma is None:
            if self.alpha is not None:
                raise ValueError("alpha belongs to the paper's one step, so it needs beta or gamma.")
            limit = None if self.max_utility_loss is None else number("max_utility_loss", self.max_utility_loss, 0)
            tolerance = number("tolerance", self.tolerance, 0)
            return TrustRegion(tolerance, limit, whole_number("max_iter", self.max_iter, 1))
        alpha = None if self.alpha is None else number("alpha", self.alpha, 0, 1)
        return OneStep(number("beta", self.beta or 0.0, 0, 1), number("gamma", self.gamma or 0.0, 0, 1), alpha)

    def _rates(self) -> list[Rate]:
        rates = rates_of(self.constraint)
        if ERROR in rates or MEAN_SCORE in rates:
            raise ValueError(
                "constraint cannot be error_rate_parity or mean_score_parity here; use ExponentiatedGradient."
            )
        return rates

    def _validation_cells(self, validation_data: Any, cells: Cells, columns: FeatureColumns, has_strata: bool) -> Cells:
        if not isinstance(validation_data, tuple | list) or not 3 <= len(validation_data) <= 5:
            raise ValueError("validation_data must be (X, y, sensitive_features[, sample_weight[, control_features]]).")
        X, y, groups, weights, strata = (*validation_data, None, None)[:5]
        if has_strata and strata is None:
            raise ValueError("With control_features, validation_data needs its own as a fifth entry.")
        try:
            held = read_cells(y, groups, strata, weights, self.pos_label, weights_are=self.weights_are, X=X)
            if FeatureColumns.of(X).count == columns.count:  # another number is refused where X is read
                columns.check(X, type(self).__name__)
            check_vocabulary(
                held.layout.labels_seen | cells.layout.labels_seen, self.pos_label, "y and validation_data"
            )
        except ValueError as error:
            raise ValueError(f"In validation_data: {error}") from error
        return with_copies(held, X)

    def _constraints(self, cells: Cells, costs: Array) -> Constraints:
        error_costs = (float(costs[0]), float(costs[1]))
        return Constraints.parity(
            cells.totals, self.constraint, self.tolerance, error_costs=error_costs, squares=cells.squares
        )

    def _can_overfit(self, design: Design, cells: Cells, costs: Array) -> bool:
        thinnest = thinnest_cell(cells.table, self._constraints(cells, costs).sizes)
        return not cannot_overfit(design.n_columns + 1, thinnest)

    def _hold_out(self, rows: Rows) -> Array:
        fraction: Any = _USUAL_FRACTION if self.validation_fraction == "auto" else self.validation_fraction
        share = number("validation_fraction", fraction, 0, 1, "()")
        (fold,) = split_rows(share, rows, seed(self.random_state), "validation_fraction")
        is_held = np.zeros(rows.table.n_rows, bool)
        is_held[fold.test.only()] = True
        return is_held

    def _set_up(self, binary: BinaryLearner, rows: Rows, validation_data: Any, given: Cells | None) -> _Setup:
        """Choose the rows that measure the model. `given` are the cells of `validation_data`."""
        X = rows.whole().X
        cells = rows.whole().cells
        costs = binary.class_weights
        wants_holdout = self.validation_fraction != "auto" or isinstance(self._method(), OneStep)
        is_held = np.zeros(len(cells), bool)
        if given is None and (wants_holdout or features_learn_labels(binary.learner)):
            is_held = self._hold_out(rows)
        layer = last_layer(binary, rows, is_held)
        design = Design(numeric_matrix(layer.features(X)))
        lacks_leverages = design.n_columns > MOST_EXACT_COLUMNS and self._can_overfit(design, cells, costs)
        if given is None and lacks_leverages and not is_held.any():
            is_held = self._hold_out(rows)

        folds = None
        if given is not None:
            own_design = validation_design(layer.features(validation_data[0]), design.shift, "X of validation_data")
            validation = Validation(own_design, slice(None), given, self._rates(), costs)
        elif is_held.any():
            validation = Validation(design, np.flatnonzero(is_held), cells.take(is_held), self._rates(), costs)
            # Another seed than the holdout's, whose rows would otherwise be the first of every cell.
            folds = fold_numbers(X, cells, _PLAIN_FOLDS, seed(self.random_state) ^ 1)[is_held]
        else:
            validation = Validation(design, slice(None), cells, self._rates(), costs)
        measured = validation.cells
        name_unmeasured_groups(cells.table, measured.table)
        name_thin_groups(measured.layout, measured.totals, measured.squares, validation.rates, self.tolerance)
        signed_weights = cells.expand(-binary.own_costs(cells.shape))
        can_overfit = self._can_overfit(design, measured, costs)
        problem = Problem(design, layer.settings, signed_weights, validation, can_overfit, folds)
        return _Setup(problem, layer, self._constraints(measured, costs), is_held)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        validation_data: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        row_ids: Any = None,
    ) -> "InfluenceReweigher":
        """`validation_data` is (X, y, sensitive_features), then optionally sample_weight and control_features.

        Rows with one of the `row_ids` are one person: they are left out together and count once in the interval.
        """
        method = self._method()
        self._rates()  # refuse a wrong constraint before any work
        learner = Learner(or_logistic(self.estimator), seed(self.random_state))
        learner.require_refits()
        with thread_limit(self.n_jobs):
            arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
            rows = with_people(read_for(learner, arguments, self.pos_label, self.weights_are))
            cells = rows.whole().cells
            given = None
            if validation_data is not None:
                has_strata = control_features is not None
                given = self._validation_cells(validation_data, cells, rows.columns, has_strata)
            binary = BinaryLearner(learner, rows, "predict_proba")
            setup = self._set_up(binary, rows, validation_data, given)
            result = reweigh(setup.problem, method)

        outcome = result.outcome
        measured = outcome.measured
        self._record_columns(rows.columns)
        self._record_labels(binary.outcomes)
        sign = 1.0 if self.classes_[1] == self.outcomes_[1] else -1.0
        coef = sign * measured.scale * outcome.fit.newton.original(outcome.fit.parameters)
        weights = np.abs(outcome.fit.signed_weights)
        if binary.has_class_weights:  # the estimator applies those itself
            weights /= np.where(binary.class_weights > 0, binary.class_weights, 1.0).take(cells.labels)
        self.estimator_ = setup.layer.rebuild(coef, self.classes_)
        self.sample_weight_ = weights
        self.log_odds_scale_ = measured.scale
        self.validation_mask_ = setup.is_held
        self.fairness_influence_ = outcome.fairness_influence
        self.utility_influence_ = outcome.utility_influence
        self.status_ = outcome.status
        self.error_ = measured.error
        self.violation_ = measured.gap
        self.violation_interval_ = setup.constraints.violation_interval(measured.means.ravel())
        self.measured_on_ = result.measured_on
        self.history_ = outcome.history
        self.n_iter_ = len(outcome.history)
        _warn_if_stopped(outcome)
        remark_on(measured.means.ravel(), outcome.plain.means.ravel(), setup.constraints, setup.constraints.totals)
        return self

    def predict(self, X: Any) -> Array:
        """The decisions of `estimator_`."""
        self._check_input(X)
        return np.asarray(self.estimator_.predict(X))

    def predict_proba(self, X: Any) -> Array:
        """The probabilities of `estimator_`, in the order of `classes_`."""
        self._check_input(X)
        return np.asarray(self.estimator_.predict_proba(X))


def _warn_if_stopped(outcome: Outcome) -> None:
    if outcome.status == "converged":
        return
    progress = f"from {outcome.plain.gap:.4f} to {outcome.measured.gap:.4f}"
    message = f"The validation gap went {progress} and stopped ({outcome.status}). {_ENDINGS[outcome.status]}"
    if outcome.status == "utility_limit" and len(outcome.history) == 1:
        message += " No reweighing was within the limit, so this is the plain model trained on all the rows."
    warn(message)
