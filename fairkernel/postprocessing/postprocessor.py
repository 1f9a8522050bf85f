"""Fair decisions from a score."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.frozen import FrozenEstimator

from fairkernel.arrays import Array
from fairkernel.data.columns import check_rows, frozen, row_count
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.group_columns import Names
from fairkernel.data.groups import NO_STRATA, UNKNOWN, Layout, encode_slots
from fairkernel.data.rows import Reading, RowArguments, read_rows
from fairkernel.fairness.feasibility import missed_bounds
from fairkernel.fairness.notes import remark_on
from fairkernel.learners.base import ROUTED, ConstrainedClassifier, or_logistic
from fairkernel.learners.binary import score_method
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, read_for
from fairkernel.learners.validation import Validation
from fairkernel.postprocessing.form import Form, PostResult
from fairkernel.postprocessing.plug_in import fit_plug_in
from fairkernel.postprocessing.slot_cutoffs import fit_slot_cutoffs
from fairkernel.postprocessing.sources import from_fitted_model, from_folds, from_given_scores
from fairkernel.rules.batches import BatchNeeds, TooFewToSplitError
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.rules.draws import decide
from fairkernel.rules.lottery import study_lottery
from fairkernel.rules.row_sample import sample_rows
from fairkernel.support.arguments import flag, seed
from fairkernel.support.errors import listing, warn
from fairkernel.support.stored import State


class FairPostprocessor(ConstrainedClassifier):
    """The least-error decisions from one score that meet a fairness constraint.

    The parameters and attributes not listed here are those of `ExponentiatedGradient`.

    Parameters
    ----------
    estimator : classifier, None or "precomputed"
        None is L2 logistic regression. With "precomputed", X is the score itself.
    prefit : bool
        The estimator is fitted already, as a `FrozenEstimator` is. Give `fit` rows that it has not seen.
    cv : "auto", float, int, splitter or None
        The rows that the cut-offs are chosen and measured on, as `validation` in `ExponentiatedGradient`. With
        several folds, each fold's model is kept and they vote, so the model delivered is the one measured.
    use_groups : bool
        True sets cut-offs per group, so prediction needs the groups. False needs none: a copy of the estimator is
        then fitted to tell the cells (group and label) apart, and must handle several classes.

    Attributes
    ----------
    cutoffs_, weights_ : array of shape (n_strata, n_groups, n_cutoffs)
        A row's chance is the weight of the cut-offs that its score is above. Without groups they have one entry
        per row of `cell_gains_`.
    pooled_cutoffs_ : array of shape (n_strata,) or None
        With `missing_groups="unknown"`, the least-error cut-off for all of a stratum's rows. It decides on rows
        without a group where `fit` saw none.
    estimators_ : list
        The fitted estimator of each fold.
    estimator_ : estimator or None
        The first of them, which is the only one unless `measured_on_` is "cross-validation".
    measured_on_ : str
        Also "given", for a fitted estimator or precomputed scores.
    """

    __module__ = "fairkernel"
    __metadata_request__predict: ClassVar = {"sensitive_features": True, "control_features": True, "row_ids": True}
    __metadata_request__score: ClassVar = ROUTED

    estimator_: Any
    estimators_: list[Any]
    scorers_: list[Any]
    score_sign_: float
    fold_shares_: Array
    cutoffs_: Array
    weights_: Array
    cell_gains_: Array | None
    known_cells_: list[Array] | None
    pooled_cutoffs_: Array | None
    group_columns_: Names
    stratum_columns_: Names
    lottery_share_: float
    batch_needs_: BatchNeeds | None
    seed_: int

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] | None = "demographic_parity",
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
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        group_limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        reference: Any = None,
        missing_groups: str = "error",
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.tolerance = tolerance
        self.prefit = prefit
        self.ratio = ratio
        self.compare = compare
        self.cv = cv
        self.use_groups = use_groups
        self.confidence = confidence
        self.intersectional = intersectional
        self.false_positive_cost = false_positive_cost
        self.false_negative_cost = false_negative_cost
        self.pos_label = pos_label
        self.random_state = random_state
        self.weights_are = weights_are
        self.limits = limits
        self.group_limits = group_limits
        self.reference = reference
        self.missing_groups = missing_groups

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
        """As `ExponentiatedGradient.fit`. With "precomputed", X is an array of shape (n_rows,)."""
        row_ids, fit_params = ids_among(self.cv, row_ids, fit_params, self.estimator)
        arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
        model_seed = seed(self.random_state)
        result = self._solve(arguments, self._learner(model_seed, fit_params), model_seed)
        form = result.form
        rows = result.rows
        sample = sample_rows(rows, model_seed)
        lottery = study_lottery(form.rule(), sample, result.constraints, model_seed, by_slot=form.uses_groups)

        assert rows.outcomes is not None
        self._record_columns(rows.columns if form.estimators else FeatureColumns(None, None))
        self._record_labels(rows.outcomes)
        self.groups_ = rows.layout.groups
        self.strata_ = rows.layout.strata
        self.group_columns_ = rows.layout.group_columns
        self.stratum_columns_ = rows.layout.stratum_columns
        self.estimator_ = form.estimators[0] if form.estimators else None
        self.estimators_ = form.estimators
        self.scorers_ = form.scorers
        self.score_sign_ = form.score_sign
        self.fold_shares_ = form.fold_shares
        self.cutoffs_ = form.cutoffs
        self.weights_ = form.weights
        self.cell_gains_ = form.cell_gains
        self.known_cells_ = form.known_cells
        self.pooled_cutoffs_ = form.pooled_cutoffs
        self.status_ = result.status
        self.error_ = float(result.constraints.errors(result.means)) * result.parity.cost_scale
        self.error_costs_ = tuple(result.parity.error_costs.tolist())
        self.violation_ = result.constraints.violation(result.means)
        self.rates_ = result.constraints.overall_rates(result.means)
        self.violation_interval_ = result.constraints.violation_interval(result.means)
        self.measured_on_ = result.measured_on
        self.lottery_share_ = lottery.share
        self.batch_needs_ = lottery.needs
        self.seed_ = model_seed
        if self.status_ != "converged":
            missed = missed_bounds(result.constraints, result.means)
            warn(f"The search ended as {self.status_}, with a violation of {self.violation_:.4g}.{missed}")
        remark_on(result.means, result.plain_means, result.constraints, result.constraints.totals)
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

    def _solve(self, arguments: RowArguments, learner: Learner | None, model_seed: int) -> PostResult:
        parity = self._parity()
        use_groups = flag("use_groups", self.use_groups)
        if parity.of_scores:
            raise ValueError(
                "Cut-offs do not change the score, so they cannot meet mean_score_parity. Use ExponentiatedGradient."
            )
        if not use_groups and (learner is None or learner.is_frozen or self.prefit):
            raise ValueError(
                "use_groups=False fits a model of the cells, so it takes neither a fitted nor a frozen estimator, "
                "nor precomputed scores."
            )
        takes_unknown = self.missing_groups == "unknown"
        if learner is None:
            rows = read_rows(arguments, Reading(self.pos_label, self.weights_are, missing_groups=self.missing_groups))
            return fit_slot_cutoffs(from_given_scores(rows, parity), takes_unknown)
        rows = read_for(learner, arguments, self.pos_label, self.weights_are, missing_groups=self.missing_groups)
        if learner.is_frozen or self.prefit:
            return fit_slot_cutoffs(
                from_fitted_model(self.estimator, self.prefit, learner, rows, parity), takes_unknown
            )
        has_ids = arguments.row_ids is not None
        validation = Validation(self.cv, "cv", model_seed, has_ids, guaranteed=parity.confidence is not None)
        problem = Problem.of(learner, score_method(learner, probabilities=not use_groups), rows, parity, validation)
        return fit_slot_cutoffs(from_folds(problem), takes_unknown) if use_groups else fit_plug_in(problem)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if "status_" in state:
            self.__dict__.setdefault("pooled_cutoffs_", None)

    def _migrate(self, state: State, version: int) -> State:
        if version == 1 and "status_" in state:
            estimators = [] if state["estimator_"] is None else [state["estimator_"]]
            state = {"score_sign_": 1.0} | state | {"estimators_": estimators, "fold_shares_": np.ones(1)}
            if "cell_gains_" in state:  # one model gave the chances of both label and group
                state["scorers_"] = [None]
                state["known_cells_"] = [np.arange(state["cell_gains_"].shape[1])]
            else:
                method = state.pop("score_method_", None)
                state["scorers_"] = [CutoffClassifier(estimator, method, 0.0) for estimator in estimators]
        return super()._migrate(state, version)

    def _slots(self, X: Any, sensitive_features: Any, control_features: Any) -> Array:
        check_rows(X=X, sensitive_features=sensitive_features, control_features=control_features)
        if (control_features is None) != (self.strata_ == NO_STRATA):
            raise ValueError("control_features must be given to predict if, and only if, it was given to fit.")
        own, layout = encode_slots(sensitive_features, control_features, None, self.missing_groups)
        lookup = layout.slots_in(Layout(self.strata_, self.groups_, self.stratum_columns_, self.group_columns_))
        is_known = (lookup >= 0) & self.weights_.any(axis=2).ravel()[lookup]
        if self.pooled_cutoffs_ is not None and layout.groups[-1] is UNKNOWN:
            pooled = self._pooled_slots(layout)
            lookup = np.where(is_known, lookup, pooled)
            is_known |= pooled >= 0
        if not is_known.all() and (unknown := np.intersect1d(np.flatnonzero(~is_known), own).tolist()):
            names = [layout.describe(*divmod(slot, len(layout.groups))) for slot in unknown]
            raise ValueError(f"There is no cut-off for {listing(names)}, which fit did not see.")
        return frozen(lookup.astype(np.int32).take(own))

    def _pooled_slots(self, layout: Layout) -> Array:
        """For each slot of `layout`, the slot of the pooled cut-off that may stand in for it, or -1."""
        strata = layout.slots_in(Layout(self.strata_, [UNKNOWN], self.stratum_columns_))
        has_rows = self.weights_.sum(axis=(1, 2))[strata] > 0
        return np.where((strata >= 0) & has_rows, len(self.strata_) * len(self.groups_) + strata, -1)

    def _chances(self, X: Any, sensitive_features: Any, control_features: Any) -> tuple[Array, Array | None]:
        self._check_input(X)
        form = Form(
            self.estimators_,
            self.scorers_,
            self.fold_shares_,
            self.cutoffs_,
            self.weights_,
            self.score_sign_,
            self.cell_gains_,
            self.known_cells_,
            self.pooled_cutoffs_,
        )
        slots = self._slots(X, sensitive_features, control_features) if form.uses_groups else None
        return form.rule().chances(X, slots), slots

    def decision_proba(self, X: Any, *, sensitive_features: Any = None, control_features: Any = None) -> Array:
        """Each row's chance of a positive decision, of shape (n_rows,)."""
        chances, _ = self._chances(X, sensitive_features, control_features)
        return chances

    def predict(
        self, X: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> Array:
        """Decisions that depend on the seed and on each row's values and group, or on its entry in `row_ids`."""
        chances, slots = self._chances(X, sensitive_features, control_features)
        return np.asarray(self.outcomes_.take(decide(chances, X, row_ids, self.seed_, slots, self.batch_needs_)))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None, control_features: Any = None
    ) -> float:
        """The accuracy of `predict`. Where that needs `row_ids`, the rows' positions serve."""
        groups = {"sensitive_features": sensitive_features, "control_features": control_features}
        try:
            decisions = self.predict(X, **groups)
        except TooFewToSplitError:
            decisions = self.predict(X, **groups, row_ids=np.arange(row_count(X, "X")))
        return self._accuracy(y, decisions, sample_weight)
