"""Fair decisions from a score."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.frozen import FrozenEstimator

from fairkernel.arrays import Array
from fairkernel.data.cells import read_cells
from fairkernel.data.columns import check_rows, frozen, numbers
from fairkernel.data.features import take_rows
from fairkernel.data.fitted_columns import describe_columns
from fairkernel.data.groups import NO_STRATA, Layout, encode_slots
from fairkernel.fairness.confidence import better_constant, solve_confidently
from fairkernel.fairness.notes import remark_on
from fairkernel.fairness.screening import name_unmeasured_groups
from fairkernel.kernels.voting import add_votes
from fairkernel.learners.base import ROUTED, Classifier, accuracy, describe_labels, or_logistic, parity_of
from fairkernel.learners.binary import BinaryLearner, readable, score_method
from fairkernel.learners.copies import is_fitted
from fairkernel.learners.folds import ids_among
from fairkernel.learners.given import given_scorer
from fairkernel.learners.learner import Learner
from fairkernel.learners.validation import Validation
from fairkernel.postprocessing.cell_model import cell_rule_chances, fit_cell_rule
from fairkernel.postprocessing.slot_curves import refuse_backwards, slot_curves, unconstrained_means
from fairkernel.postprocessing.thresholds import best_thresholds
from fairkernel.reduction.search import ROUNDING
from fairkernel.rules.decisions import CutoffClassifier, decide, snapped
from fairkernel.rules.lottery import lottery_attributes
from fairkernel.rules.row_sample import sample_rows
from fairkernel.support.arguments import flag, seed
from fairkernel.support.errors import checked, listing, warn
from fairkernel.support.threads import fill_blocks


class FairPostprocessor(Classifier):
    """The least-error decisions from one score that meet a fairness constraint.

    Parameters:
        estimator: a classifier, None for L2 logistic regression, or "precomputed" if X is the score itself.
        prefit: the estimator is fitted already, as a `FrozenEstimator` is. Give `fit` rows that it has not seen.
        cv: the rows that the cut-offs are chosen and measured on, as `validation` in `ExponentiatedGradient`. With
            several folds, each fold's model is kept and they vote, so the model delivered is the one measured.
        use_groups: True sets cut-offs per group, so prediction needs the groups. False needs none: a copy of the
            estimator is then fitted to tell the cells (group and label) apart, and must handle several classes.

    The other parameters, and `status_`, `error_`, `violation_`, `violation_interval_` and `measured_on_`, are
    as in `ExponentiatedGradient`. `cutoffs_` and `weights_` have the axes (`strata_`, `groups_`, cut-off), or
    without groups one entry per row of `cell_gains_`. `estimators_` holds the fitted estimator of each fold, and
    `estimator_` the first of them, which is the only one unless `measured_on_` is "cross-validation".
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
        cv: Any = "auto",
        use_groups: bool = True,
        confidence: float | None = None,
        intersectional: bool = True,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
        pos_label: Any = None,
        random_state: int | None = 0,
        weights_are: str = "auto",
    ) -> None:
        self.estimator, self.constraint, self.tolerance, self.prefit = (estimator, constraint, tolerance, prefit)
        self.ratio, self.compare, self.cv, self.use_groups = ratio, compare, cv, use_groups
        self.confidence, self.intersectional = confidence, intersectional
        self.false_positive_cost, self.false_negative_cost = false_positive_cost, false_negative_cost
        self.pos_label, self.random_state = pos_label, random_state
        self.weights_are = weights_are

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        row_ids: Any = None,
        **fit_params: Any,
    ) -> "FairPostprocessor":
        """`sensitive_features` is required, and rows with the same `row_ids` stay in one fold.

        Other keywords go to the estimator's `fit`.
        """
        parity, model_seed = parity_of(self), seed(self.random_state)
        if parity.of_scores:
            raise ValueError(
                "Cut-offs do not change the score, so they cannot meet mean_score_parity. Use ExponentiatedGradient."
            )
        row_ids, fit_params = ids_among(self.cv, row_ids, fit_params, self.estimator)
        learner = self._learner(model_seed, fit_params)
        if learner is not None:
            sample_weight = learner.row_weights(sample_weight)
        cells = read_cells(
            y, sensitive_features, control_features, sample_weight, self.pos_label, weights_are=self.weights_are, X=X
        )
        known = describe_labels(y, cells.layout.classes, self.pos_label)
        use_groups = flag("use_groups", self.use_groups)
        binary = None
        if learner is not None:
            method = score_method(learner, probabilities=not use_groups)
            binary = BinaryLearner(learner, known["outcomes_"], cells.totals, method)
        parity = parity.priced(np.ones(2) if binary is None else binary.class_weights, cells.totals)
        parity.constraints(cells.layout, cells.totals, cells.squares)  # refuse bad settings before any fit
        parity.screen(cells.layout, cells.totals, cells.squares)
        layout = cells.layout
        known |= {"groups_": layout.groups, "strata_": layout.strata, "seed_": model_seed}
        known |= {"group_columns_": layout.group_columns, "stratum_columns_": layout.stratum_columns}
        known["error_costs_"] = tuple(parity.error_costs.tolist())
        is_given = learner is None or learner.is_frozen or self.prefit
        validation = Validation(self.cv, "cv", model_seed, row_ids, guaranteed=parity.confidence is not None)
        if binary is None or is_given:
            if not use_groups:
                raise ValueError(
                    "use_groups=False fits a model of the cells, so it takes neither a fitted nor a frozen estimator, "
                    "nor precomputed scores."
                )
            measured = validation.count_people(cells, X)
            known |= {"measured_on_": "given", "fold_shares_": np.ones(1)}
        else:
            rows = readable(binary.learner, X)
            plan = validation.plan(binary.learner, rows, cells, binary.target(cells), parity.rate_sizes)
            measured = plan.measured
            name_unmeasured_groups(cells, measured)
            known |= {"measured_on_": plan.measured_on, "fold_shares_": plan.shares}
        constraints = parity.constraints(layout, measured.totals, measured.squares)
        if use_groups:
            sign = 1.0
            if binary is None:
                scorers, scores = [], numbers(X, "X (the scores)")
            elif is_given:
                model = self.estimator
                if not (self.prefit or is_fitted(model)):  # a calibration around a frozen model, say
                    model = binary.fit_own(binary.part(X, cells)).learner
                scorer, sign = given_scorer(model, known["outcomes_"])
                scorers, scores = [scorer], sign * scorer.scores(X)
            else:
                scorers = [binary.fit_own(part) for part in plan.parts]
                held = [take_rows(rows, fold.test) for fold in plan.folds] or [rows]
                scores = np.concatenate([scorer.scores(own) for scorer, own in zip(scorers, held, strict=True)])
            curves = slot_curves(measured, frozen(scores))
            if is_given:
                refuse_backwards(curves, measured, known["outcomes_"])
            plain_means = unconstrained_means(curves, measured, constraints)
            rule, tightened = solve_confidently(
                constraints, parity.confidence, lambda: plain_means, partial(best_thresholds, measured, curves)
            )
            if better_constant(tightened, rule.means) is not None:
                tightened = constraints
                rule = best_thresholds(measured, slot_curves(measured, frozen(np.zeros(len(scores)))), constraints)
            means = rule.means
            known |= {"estimators_": [scorer.learner for scorer in scorers], "scorers_": scorers, "score_sign_": sign}
            known["cutoffs_"] = rule.cutoffs.reshape(*layout.shape, -1)
            known["weights_"] = rule.weights.reshape(*layout.shape, -1)
            known["status_"] = "converged" if tightened.worst_excess(means) <= ROUNDING else "infeasible"
        else:
            assert binary is not None
            means, plain_means, attributes = fit_cell_rule(binary, rows, plan, constraints, parity)
            known |= attributes
        known["estimator_"] = next(iter(known["estimators_"]), None)
        known["error_"] = float(constraints.errors(means)) * parity.cost_scale
        known["violation_"] = constraints.violation(means)
        known["violation_interval_"] = constraints.violation_interval(means)
        self._set_fitted(known | ({} if known["estimator_"] is None else describe_columns(X)))
        sample = sample_rows(X, cells, model_seed)
        chances = (
            self._slot_chances(sample.X, frozen(sample.rows.codes // 2))
            if use_groups
            else cell_rule_chances(self, sample.X)
        )
        self.__dict__.update(lottery_attributes(sample, chances, constraints, model_seed, by_group=use_groups))
        if self.status_ != "converged":
            warn(f"The search ended as {self.status_}, with a violation of {self.violation_:.4g}.")
        remark_on(means, plain_means, constraints, measured.totals)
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
        state = super()._migrate(state, version)
        if "status_" not in state:
            return state
        estimators = [] if state["estimator_"] is None else [state["estimator_"]]
        state |= {
            "estimators_": estimators,
            "fold_shares_": np.ones(1),
            "group_columns_": None,
            "stratum_columns_": None,
        }
        if "cell_gains_" in state:  # one model gave the chances of both label and group
            return state | {"scorers_": [None], "known_cells_": [np.arange(state["cell_gains_"].shape[1])]}
        method = state.pop("score_method_", None)
        return state | {"scorers_": [CutoffClassifier(estimator, method, 0.0) for estimator in estimators]}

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

    def _scores(self, X: Any) -> Iterator[Array]:
        """By each fold's model."""
        if not self.scorers_:
            yield numbers(X, "X (the scores)")
        for scorer in self.scorers_:
            yield frozen(self.score_sign_ * scorer.scores(X))

    def _chances(self, X: Any, sensitive_features: Any, control_features: Any) -> tuple[Array, Array | None]:
        self._check_input(X)
        if hasattr(self, "cell_gains_"):
            return cell_rule_chances(self, X), None
        slots = self._slots(X, sensitive_features, control_features)
        return self._slot_chances(X, slots), slots

    def _slot_chances(self, X: Any, slots: Array) -> Array:
        cutoffs, weights = (table.reshape(-1, table.shape[-1]) for table in (self.cutoffs_, self.weights_))
        out = np.zeros(len(slots))
        for scores, share in zip(self._scores(X), self.fold_shares_, strict=True):
            checked(-fill_blocks(partial(_add_votes, cutoffs, share * weights), scores, slots, out))
        return snapped(out)

    def decision_proba(self, X: Any, *, sensitive_features: Any = None, control_features: Any = None) -> Array:
        """Each row's chance of a positive decision."""
        return self._chances(X, sensitive_features, control_features)[0]

    def predict(
        self, X: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> Array:
        """Decisions that depend on the seed and on each row's values and group, or on its entry in `row_ids`."""
        chances, slots = self._chances(X, sensitive_features, control_features)
        return np.asarray(
            self.outcomes_.take(decide(chances, X, row_ids, self.seed_, slots, vars(self).get("batch_needs_")))
        )

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None, control_features: Any = None
    ) -> float:
        """The accuracy of `predict`."""
        decisions = self.predict(X, sensitive_features=sensitive_features, control_features=control_features)
        return accuracy(self, y, decisions, sample_weight)


def _add_votes(cutoffs: Array, weights: Array, scores: Array, slots: Array, out: Array) -> int:
    return add_votes(scores, slots, cutoffs, weights, out)
