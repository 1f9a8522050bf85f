"""Fair decisions from a score."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.frozen import FrozenEstimator

from fairkernel.arrays import Array
from fairkernel.core.arguments import flag, seed
from fairkernel.core.cells import read_cells
from fairkernel.core.columns import check_rows, frozen, numbers
from fairkernel.core.errors import checked, listing, warn
from fairkernel.core.fitted_columns import describe_columns
from fairkernel.core.groups import NO_STRATA, Layout, encode_slots
from fairkernel.core.threads import fill_blocks
from fairkernel.estimators.base import ROUTED, Classifier, accuracy, describe_labels, or_logistic, parity_of
from fairkernel.estimators.cell_model import cell_rule_chances, fit_cell_rule
from fairkernel.estimators.scoring import given_scorer, learn_scores
from fairkernel.kernels.voting import add_votes
from fairkernel.learners.binary import BinaryLearner, readable, score_method
from fairkernel.learners.copies import is_fitted
from fairkernel.learners.learner import Learner
from fairkernel.reduction.constant import beats_a_constant, warn_if_constant
from fairkernel.reduction.decisions import CutoffClassifier, decide, snapped
from fairkernel.reduction.parity import constant_error
from fairkernel.reduction.slot_curves import least_unconstrained_error, refuse_backwards, slot_curves
from fairkernel.reduction.solver import ROUNDING
from fairkernel.reduction.thresholds import best_thresholds

_BLIND_PRECISION = 3e-4  # an iteration of that search fits nothing, so it can afford to go further


class FairPostprocessor(Classifier):
    """The least-error decisions from one score that meet a fairness constraint.

    Parameters:
        estimator: a classifier, None for L2 logistic regression, or "precomputed" if X is the score itself.
        prefit: the estimator is fitted already, as a `FrozenEstimator` is. Give `fit` rows that it has not seen.
        cv: the folds (a number or a splitter) for the out-of-fold scores that the cut-offs are chosen on, after
            which the estimator is fitted on all rows. None uses its scores on its own training rows.
        use_groups: True sets cut-offs per group, so prediction needs the groups. False needs none: a copy of the
            estimator is then fitted to tell the cells (group and label) apart, and must handle several classes.

    The other parameters, and `status_`, `error_`, `violation_`, `violation_interval_` and `measured_on_`, are
    as in `ExponentiatedGradient`. `cutoffs_` and `weights_` have the axes (`strata_`, `groups_`, cut-off), or
    without groups one entry per row of `cell_gains_`.
    """

    __module__ = "fairkernel"
    __metadata_request__predict: ClassVar = {"sensitive_features": True, "control_features": True, "row_ids": True}
    __metadata_request__score: ClassVar = ROUTED

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] = "demographic_parity",
        tolerance: float = 0.01,
        prefit: bool = False,
        *,
        ratio: float | None = None,
        compare: str = "pairwise",
        cv: Any = 5,
        use_groups: bool = True,
        confidence: float | None = None,
        intersectional: bool = True,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator, self.constraint, self.tolerance, self.prefit = (estimator, constraint, tolerance, prefit)
        self.ratio, self.compare, self.cv, self.use_groups = ratio, compare, cv, use_groups
        self.confidence, self.intersectional = confidence, intersectional
        self.false_positive_cost, self.false_negative_cost = false_positive_cost, false_negative_cost
        self.pos_label, self.random_state = pos_label, random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        **fit_params: Any,
    ) -> "FairPostprocessor":
        """`sensitive_features` is required. Other keywords go to the estimator's `fit`."""
        parity, model_seed = parity_of(self), seed(self.random_state)
        if parity.of_scores:
            raise ValueError(
                "Cut-offs do not change the score, so they cannot meet mean_score_parity. Use ExponentiatedGradient."
            )
        learner = self._learner(model_seed, fit_params)
        if learner is not None:
            sample_weight = learner.row_weights(sample_weight)
        cells = read_cells(y, sensitive_features, control_features, sample_weight, self.pos_label, X=X)
        known = describe_labels(y, cells.labels_seen, self.pos_label)
        use_groups = flag("use_groups", self.use_groups)
        binary = None
        if learner is not None:
            method = score_method(learner, probabilities=not use_groups)
            binary = BinaryLearner(learner, known["outcomes_"], cells.totals, method)
        parity = parity.priced(np.ones(2) if binary is None else binary.class_weights, cells.totals)
        constraints = parity.constraints(cells.layout, cells.totals, cells.squares)
        parity.screen(cells.layout, cells.totals, cells.squares)
        layout = cells.layout
        known |= {"groups_": layout.groups, "strata_": layout.strata, "seed_": model_seed}
        known |= {"group_columns_": layout.group_columns, "stratum_columns_": layout.stratum_columns}
        known["error_costs_"] = tuple(parity.error_costs.tolist())
        is_given = learner is None or learner.is_frozen or self.prefit
        known["measured_on_"] = "given" if is_given else "training" if self.cv is None else "cross-validation"
        if use_groups:
            if binary is None:
                scores, scorer, sign = numbers(X, "X (the scores)"), None, 1.0
            elif is_given:
                model = self.estimator
                if not (self.prefit or is_fitted(model)):  # a calibration around a frozen model, say
                    model = binary.fit_own(binary.part(X, cells)).learner
                scorer, sign = given_scorer(model, known["outcomes_"])
                scores = frozen(sign * scorer.scores(X))
            else:
                rows = readable(binary.learner, X)
                scorer, sign = binary.fit_own(binary.part(rows, cells)), 1.0
                scores = (
                    scorer.scores(rows) if self.cv is None else learn_scores(binary, self.cv, rows, cells, model_seed)
                )
            curves = slot_curves(cells, scores)
            if is_given:
                refuse_backwards(curves, cells, known["outcomes_"])
            cutoffs, weights, means = best_thresholds(cells, curves, constraints)
            known |= {"estimator_": scorer and scorer.learner, "scorer_": scorer, "score_sign_": sign}
            known["cutoffs_"] = cutoffs.reshape(*layout.shape, -1)
            known["weights_"] = weights.reshape(*layout.shape, -1)
            known["status_"] = "converged" if constraints.worst_excess(means) <= ROUNDING else "infeasible"
            least_error = least_unconstrained_error(curves, constraints)
        elif binary is None or is_given:
            raise ValueError(
                "use_groups=False fits a model of the cells, so it takes neither a fitted nor a frozen estimator, "
                "nor precomputed scores."
            )
        else:
            precision = parity.solver_precision(_BLIND_PRECISION, constraints)
            means, least_error, rule = fit_cell_rule(binary, self.cv, X, cells, constraints, precision, model_seed)
            known |= rule
        known["error_"] = float(constraints.errors(means)) * parity.cost_scale
        known["violation_"] = constraints.violation(means)
        known["violation_interval_"] = constraints.violation_interval(means)
        self._set_fitted(known | ({} if known["estimator_"] is None else describe_columns(X)))
        if self.status_ != "converged":
            warn(f"The search ended as {self.status_}, with a violation of {self.violation_:.4g}.")
        warn_if_constant(means, cells.totals, beats_a_constant(least_error, constant_error(constraints)))
        return self

    def _learner(self, model_seed: int, fit_params: dict[str, Any]) -> Learner | None:
        """None if X is the score itself."""
        is_prefit = flag("prefit", self.prefit)
        if isinstance(self.estimator, str) and self.estimator != "precomputed":
            raise ValueError(f'estimator must be a classifier, None or "precomputed"; got {self.estimator!r}.')
        if isinstance(self.estimator, str) or (is_prefit and self.estimator is None):
            return None
        if is_prefit:
            return Learner(FrozenEstimator(self.estimator), None, fit_params)
        return Learner(or_logistic(self.estimator), model_seed, fit_params)

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if "status_" not in state:
            return state
        added: dict[str, Any] = {"scorer_": None, "group_columns_": None, "stratum_columns_": None}
        if "cell_gains_" in state:
            added["known_cells_"] = None
        elif state["estimator_"] is not None:
            added["scorer_"] = CutoffClassifier(state["estimator_"], state.pop("score_method_"), 0.0)
        return state | added

    def _slots(self, X: Any, sensitive_features: Any, control_features: Any) -> Array:
        check_rows(X=X, sensitive_features=sensitive_features, control_features=control_features)
        if (control_features is None) != (self.strata_ == NO_STRATA):
            raise ValueError("control_features must be given to predict if, and only if, it was given to fit.")
        own, layout = encode_slots(sensitive_features, control_features, None)
        lookup = layout.slots_in(Layout(self.strata_, self.groups_, self.stratum_columns_, self.group_columns_))
        is_known = (lookup >= 0) & self.weights_.any(axis=2).ravel()[lookup]
        if not is_known.all() and (unknown := np.intersect1d(np.flatnonzero(~is_known), own).tolist()):
            names = [layout.describe(*divmod(slot, len(layout.groups))) for slot in unknown]
            raise ValueError(f"There is no cut-off for {listing(names)}, which fit did not see.")
        return frozen(lookup.astype(np.int32).take(own))

    def _chances(self, X: Any, sensitive_features: Any, control_features: Any) -> tuple[Array, Array | None]:
        self._check_input(X)
        if hasattr(self, "cell_gains_"):
            return cell_rule_chances(self, X), None
        slots = self._slots(X, sensitive_features, control_features)
        scores = (
            numbers(X, "X (the scores)") if self.scorer_ is None else frozen(self.score_sign_ * self.scorer_.scores(X))
        )
        cutoffs, weights = (table.reshape(-1, table.shape[-1]) for table in (self.cutoffs_, self.weights_))
        out = np.zeros(len(slots))
        checked(
            -fill_blocks(lambda *block: add_votes(block[0], block[1], cutoffs, weights, block[2]), scores, slots, out)
        )
        return snapped(out), slots

    def decision_proba(self, X: Any, *, sensitive_features: Any = None, control_features: Any = None) -> Array:
        """Each row's chance of a positive decision."""
        return self._chances(X, sensitive_features, control_features)[0]

    def predict(
        self, X: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> Array:
        """Decisions that depend on the seed and on each row's values and group, or on its entry in `row_ids`."""
        chances, slots = self._chances(X, sensitive_features, control_features)
        return np.asarray(self.outcomes_.take(decide(chances, X, row_ids, self.seed_, slots)))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None, control_features: Any = None
    ) -> float:
        """The accuracy of `predict`."""
        decisions = self.predict(X, sensitive_features=sensitive_features, control_features=control_features)
        return accuracy(self, y, decisions, sample_weight)
