"""Influence reweighing."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.arguments import number, seed, whole_number
from fairkernel.core.cells import Cells, read_cells
from fairkernel.core.criteria import ERROR, MEAN_SCORE, Rate, rates_of
from fairkernel.core.design import Design, numeric_matrix
from fairkernel.core.errors import warn
from fairkernel.core.feature_names import FeatureColumns
from fairkernel.core.fitted_columns import describe_columns
from fairkernel.core.labels import check_vocabulary
from fairkernel.core.screening import name_thin_groups, name_unmeasured_groups
from fairkernel.core.threads import thread_limit
from fairkernel.estimators.base import Classifier, describe_labels, or_logistic
from fairkernel.estimators.folds import holdout
from fairkernel.estimators.last_layer import last_layer
from fairkernel.influence.reweighing import Outcome, measured_steps, one_step
from fairkernel.influence.scores import Fit, validation_design
from fairkernel.influence.validation import Validation
from fairkernel.learners.binary import BinaryLearner, is_bare_logistic, readable
from fairkernel.learners.learner import Learner
from fairkernel.reduction.constant import beats_a_constant, warn_if_constant

_ENDINGS = {
    "utility_limit": "More would raise the validation loss or error; raise max_utility_loss or set it to None.",
    "stalled": "No further removal of weight narrowed it on the validation rows.",
    "max_iter": "It reached max_iter.",
    "infeasible": "No weights meet beta and gamma, so none were changed. Relax them, or set alpha.",
}


class InfluenceReweigher(Classifier):
    """Lowers the weights of the training rows that make a logistic model unfair (Li and Liu, 2022).

    Parameters:
        estimator: None or an L2 `LogisticRegression`; an `MLPClassifier`, whose last layer is refitted; or a
            Pipeline that ends in one of them.
        constraint: "equal_opportunity", "demographic_parity", "equalized_odds", "false_positive_rate_parity",
            or a list of them. Groups are compared pairwise.
        tolerance: the gap in validation decisions at which to stop.
        max_utility_loss: how far the mean validation log-loss may rise, and the error rate beyond its noise.
            None sets no limit.
        beta, gamma, alpha: the paper's one step, in place of the two above. The fairness loss must fall to `beta`
            of its value, and the log-loss by `gamma` of the most it could; either is 0 if left out. Where no
            weights could remove the fairness loss, at most `alpha` of the weight is removed to lower it.
        validation_fraction: the share of rows held out when `fit` gets no `validation_data`.

    Attributes:
        sample_weight_: one weight per row of X; 0 for those in `validation_mask_`. Fitting the estimator
            with them gives `estimator_`.
        fairness_influence_, utility_influence_: the predicted change, on removing each row from the plain model,
            in its widest gap and its summed validation log-loss.
        status_: "converged", "utility_limit", "stalled" or "max_iter"; for the one step, "infeasible".
        violation_: the gap in decisions on the validation rows.
        history_: the `gap`, `log_loss` and total `weight` of the plain model and after each step kept.
    """

    __module__ = "fairkernel"
    __metadata_request__fit: ClassVar = {"validation_data": True}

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
        validation_fraction: float = 0.25,
        max_iter: int = 60,
        pos_label: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.constraint, self.tolerance = estimator, constraint, tolerance
        self.max_utility_loss, self.beta, self.gamma, self.alpha = max_utility_loss, beta, gamma, alpha
        self.random_state, self.validation_fraction = random_state, validation_fraction
        self.max_iter, self.pos_label, self.n_jobs = max_iter, pos_label, n_jobs

    def _method(self) -> Callable[[Fit, Validation], Outcome]:
        if self.beta is None and self.gamma is None:
            if self.alpha is not None:
                raise ValueError("alpha belongs to the paper's one step, so it needs beta or gamma.")
            limit = None if self.max_utility_loss is None else number("max_utility_loss", self.max_utility_loss, 0)
            stepping = (number("tolerance", self.tolerance, 0), limit, whole_number("max_iter", self.max_iter, 1))
            return lambda fit, validation: measured_steps(fit, validation, *stepping)
        beta, gamma = number("beta", self.beta or 0.0, 0, 1), number("gamma", self.gamma or 0.0, 0, 1)
        alpha = None if self.alpha is None else number("alpha", self.alpha, 0, 1)
        return lambda fit, validation: one_step(fit, validation, beta, gamma, alpha)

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
            held = read_cells(y, groups, strata, weights, self.pos_label, X=X)
            if FeatureColumns.of(X).count == columns.count:  # another number is refused where X is read
                columns.check(X, type(self).__name__)
            check_vocabulary(held.labels_seen | cells.labels_seen, self.pos_label, "y and validation_data")
        except ValueError as error:
            raise ValueError(f"In validation_data: {error}") from error
        return held

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        validation_data: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
    ) -> "InfluenceReweigher":
        """`validation_data` is (X, y, sensitive_features), then optionally sample_weight and control_features."""
        method, rates, own_seed = self._method(), self._rates(), seed(self.random_state)
        learner = Learner(or_logistic(self.estimator), own_seed)
        learner.require_refits()
        with thread_limit(self.n_jobs):
            cells = read_cells(y, sensitive_features, control_features, sample_weight, self.pos_label, X=X)
            X = readable(learner, X)
            known = describe_columns(X) | describe_labels(y, cells.labels_seen, self.pos_label)
            if validation_data is None:
                is_held = holdout(self.validation_fraction, X, cells, own_seed, "validation_fraction")
                held = cells.take(is_held)
            else:
                is_held, held = (
                    np.zeros(len(cells), bool),
                    self._validation_cells(validation_data, cells, FeatureColumns.of(X), control_features is not None),
                )
            name_unmeasured_groups(cells, held)
            name_thin_groups(held.layout, held.totals, held.squares, rates, self.tolerance)
            needs_rows = validation_data is None and not is_bare_logistic(learner)
            binary = BinaryLearner(learner, known["outcomes_"], cells.totals, "predict_proba")
            costs = binary.class_weights
            layer = last_layer(binary, X, cells, np.flatnonzero(~is_held) if needs_rows else None)
            design = Design(numeric_matrix(layer.features(X)))
            if validation_data is None:  # the held-out rows stay where they are, without weight, so X is not copied
                validation = Validation(design, held, rates, costs, np.flatnonzero(is_held))
            else:
                validation = Validation(
                    validation_design(layer.features(validation_data[0]), design.shift, "X of validation_data"),
                    held,
                    rates,
                    costs,
                )
            signed = cells.expand(-binary.own_costs(cells))
            signed[is_held] = 0.0
            outcome = method(Fit.first(design, layer.settings, signed), validation)
        coef = outcome.fit.newton.original(outcome.fit.parameters)
        weights = np.abs(outcome.fit.signed_weights)
        if binary.has_class_weights:  # the estimator applies those itself
            weights /= np.where(costs > 0, costs, 1.0).take(cells.labels)
        self._set_fitted(
            known
            | {
                "estimator_": layer.rebuild(
                    coef if known["classes_"][1] == known["outcomes_"][1] else -coef, known["classes_"]
                ),
                "sample_weight_": weights,
                "validation_mask_": is_held,
                "fairness_influence_": outcome.fairness_influence,
                "utility_influence_": outcome.utility_influence,
                "status_": outcome.status,
                "violation_": outcome.measured.gap,
                "history_": outcome.history,
                "n_iter_": len(outcome.history),
            }
        )
        if outcome.status != "converged":
            progress = f"from {outcome.history[0]['gap']:.4f} to {self.violation_:.4f}"
            warn(f"The validation gap went {progress} and stopped ({outcome.status}). {_ENDINGS[outcome.status]}")
        was_useful = beats_a_constant(outcome.plain_error, validation.constant_error)
        warn_if_constant(outcome.measured.means, held.totals, was_useful)
        return self

    def predict(self, X: Any) -> Array:
        """The decisions of `estimator_`."""
        self._check_input(X)
        return np.asarray(self.estimator_.predict(X))

    def predict_proba(self, X: Any) -> Array:
        """The probabilities of `estimator_`, in the order of `classes_`."""
        self._check_input(X)
        return np.asarray(self.estimator_.predict_proba(X))
