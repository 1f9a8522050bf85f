"""Fair decisions from a score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from fairkernel.arrays import Array
from fairkernel.data.cells import Target
from fairkernel.data.columns import frozen
from fairkernel.data.group_columns import Names
from fairkernel.data.groups import Layout
from fairkernel.data.per_row import map_rows, row_numbers
from fairkernel.data.rows import Reading, RowArguments, read_rows
from fairkernel.fairness.capacity import INTERVAL_LEVEL, LEVEL_ON_FITTED_ROWS, Fitting
from fairkernel.fairness.criteria import SELECTION
from fairkernel.fairness.feasibility import missed_bounds
from fairkernel.fairness.notes import remark_on
from fairkernel.learners.base import ROUTED, ConstrainedClassifier, or_logistic
from fairkernel.learners.binary import score_method
from fairkernel.learners.copies import is_fitted
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, read_for
from fairkernel.learners.validation import Validation
from fairkernel.postprocessing.classes.fitting import fit_one_table, fit_slot_tables
from fairkernel.postprocessing.classes.form import ClassForm
from fairkernel.postprocessing.form import Form
from fairkernel.postprocessing.known_slots import KnownSlots
from fairkernel.postprocessing.plug_in import fit_plug_in
from fairkernel.postprocessing.result import PostResult
from fairkernel.postprocessing.score_tables import TableFormat
from fairkernel.postprocessing.slot_cutoffs import fit_slot_cutoffs
from fairkernel.postprocessing.sources import Scored, from_fitted_model, from_folds, from_given_scores
from fairkernel.rules.batches import BatchNeeds, TooFewToSplitError
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.rules.draws import Chances, Judged, decide
from fairkernel.rules.given_cutoffs import GivenCutoffs
from fairkernel.rules.lottery import study_lottery
from fairkernel.rules.native_boosters import is_native_booster
from fairkernel.rules.row_sample import sample_rows
from fairkernel.support.arguments import flag, seed
from fairkernel.support.errors import warn
from fairkernel.support.stored import State


class FairPostprocessor(ConstrainedClassifier):
    """The least-error decisions from one score that meet a fairness constraint.

    The parameters and attributes not listed here are those of `ExponentiatedGradient`.

    Parameters
    ----------
    estimator : classifier, None or "precomputed"
        None is L2 logistic regression. With "precomputed", X is the score itself. For several classes it has a
        column of probabilities or log-odds for each, in sorted order or named by the labels.
    prefit : bool
        The estimator is fitted already, as a `FrozenEstimator` is. Give `fit` rows that it has not seen. It may also
        be LightGBM's or XGBoost's own `Booster`.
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
        per row of `cell_gains_`. They are None for several classes.
    cost_tables_ : array of shape (n_tables, n_classes, n_cells) or None
        For several classes, the cost of choosing each in each cell, with the constraint's prices. There is a table
        for each stratum and group, whose cells are the classes, or without groups one for all cells.
    scalings_ : array of shape (n_tables, n_cells + 1) or None
        The offsets and the factor that calibrate the logits. A row gets the class of least expected cost.
    band_edges_, band_shares_ : array of shape (n_bands, 2), array of shape (n_bands, n_classes), or None
        The exceptions, which make the constraint exact: each band's rows get these chances.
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
    score_sign_: float | None
    fold_shares_: Array
    cutoffs_: Array | None
    weights_: Array | None
    cell_gains_: Array | None
    known_cells_: list[Array] | None
    pooled_cutoffs_: Array | None
    table_format_: TableFormat | None
    score_column_: int | None
    scalings_: Array | None
    cost_tables_: Array | None
    band_edges_: Array | None
    band_shares_: Array | None
    slots_seen_: Array | None
    group_columns_: Names
    stratum_columns_: Names
    lottery_share_: float
    batch_needs_: BatchNeeds | None
    seed_: int

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] | None = "demographic_parity",
        tolerance: float | None = None,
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
        error_costs: Any = None,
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
        self.error_costs = error_costs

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
        """As `ExponentiatedGradient.fit`. With "precomputed", X has shape (n_rows,) or (n_rows, n_classes).

        Dask collections need precomputed scores, a fitted model or the built-in logistic learner.
        """
        row_ids, fit_params = ids_among(self.cv, row_ids, fit_params, self.estimator)
        arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
        model_seed = seed(self.random_state)
        result = self._solve(arguments, self._learner(model_seed, fit_params), model_seed)
        form = result.form
        rows = result.rows
        sample = sample_rows(rows, model_seed)
        lottery = study_lottery(form, sample, result.constraints, model_seed, by_slot=form.uses_groups)

        assert rows.outcomes is not None
        self._record_columns(rows.columns)
        self._record_labels(rows.outcomes)
        self.groups_ = rows.layout.groups
        self.strata_ = rows.layout.strata
        self.group_columns_ = rows.layout.group_columns
        self.stratum_columns_ = rows.layout.stratum_columns
        self.estimator_ = form.estimators[0] if form.estimators else None
        self._store_form(form)
        self.status_ = result.status
        self.error_ = float(result.constraints.errors(result.means)) * result.parity.cost_scale
        costs = result.parity.error_costs
        self.error_costs_ = costs if costs.ndim == 2 else tuple(costs.tolist())
        self.violation_ = result.constraints.violation(result.means)
        self.rates_ = result.constraints.overall_rates(result.means)
        level = LEVEL_ON_FITTED_ROWS if result.measured_on == "training" and not form.uses_groups else INTERVAL_LEVEL
        self.violation_interval_ = result.constraints.violation_interval(result.means, level)
        self.measured_on_ = result.measured_on
        self.lottery_share_ = lottery.share
        self.batch_needs_ = lottery.needs
        self.seed_ = model_seed
        if self.status_ != "converged":
            missed = missed_bounds(result.constraints, result.means)
            warn(f"The search ended as {self.status_}, with a violation of {self.violation_:.4g}.{missed}")
        remark_on(result.means, result.plain_means, result.constraints)
        return self

    def _store_form(self, form: Form | ClassForm) -> None:
        """Each field becomes an attribute, and those of the other form are None."""
        fields = dict.fromkeys(Form._fields + ClassForm._fields) | form._asdict()
        self.__dict__.update({f"{name}_": value for name, value in fields.items()})

    def _form(self) -> Form | ClassForm:
        kind = Form if self.cost_tables_ is None else ClassForm
        return kind(*(getattr(self, f"{name}_") for name in kind._fields))

    def _learner(self, model_seed: int, fit_params: dict[str, Any]) -> Learner | None:
        """None if X is the score itself."""
        is_prefit = flag("prefit", self.prefit)
        if isinstance(self.estimator, str) and self.estimator != "precomputed":
            raise ValueError(f'estimator must be a classifier, None or "precomputed"; got {self.estimator!r}.')
        if isinstance(self.estimator, str) or (is_prefit and self.estimator is None):
            return None
        if is_prefit:
            # A model from outside scikit-learn, such as a Booster, has no settings that could be read.
            described = self.estimator if hasattr(self.estimator, "__sklearn_tags__") else DummyClassifier()
            return Learner(FrozenEstimator(described), None, fit_params)
        if is_native_booster(self.estimator):
            raise TypeError("A Booster is fitted already, so it needs prefit=True.")
        return Learner(or_logistic(self.estimator), model_seed, fit_params)

    def _solve(self, arguments: RowArguments, learner: Learner | None, model_seed: int) -> PostResult:
        parity = self._parity()
        use_groups = flag("use_groups", self.use_groups)
        if use_groups:  # a group's own cut-off gives it any selection rate, at no cost to the others
            parity = replace(parity, skippable=parity.skippable - {SELECTION})
        if parity.of_scores:
            raise ValueError(
                "Cut-offs do not change the score, so they cannot meet mean_score_parity. Use ExponentiatedGradient."
            )
        if not use_groups and (learner is None or learner.is_frozen or self.prefit):
            raise ValueError(
                "use_groups=False fits a model of the cells, so it takes neither a fitted nor a frozen estimator, "
                "nor precomputed scores."
            )
        if learner is None:
            reading = Reading(
                self.pos_label, self.weights_are, Target.CLASSES, takes_dask=True, missing_groups=self.missing_groups
            )
            return self._by_slot(from_given_scores(read_rows(arguments, reading), arguments.y, parity))
        is_ready = self.prefit or (learner.is_frozen and is_fitted(self.estimator))
        rows = read_for(
            learner,
            arguments,
            self.pos_label,
            self.weights_are,
            target=Target.CLASSES,
            takes_dask=True,
            is_sharded=is_ready,
            missing_groups=self.missing_groups,
        )
        if learner.is_frozen or self.prefit:
            return self._by_slot(from_fitted_model(self.estimator, is_ready, learner, rows, arguments.y, parity))
        has_ids = arguments.row_ids is not None
        fitting = Fitting.PLAIN if use_groups else Fitting.MIXTURE  # a model of the cells learns the groups' gaps too
        validation = Validation(self.cv, "cv", model_seed, has_ids, fitting, guaranteed=parity.confidence is not None)
        problem = Problem.of(learner, score_method(learner, probabilities=not use_groups), rows, parity, validation)
        if use_groups:
            return self._by_slot(from_folds(problem, may_use_risks=validation.is_auto and not validation.guaranteed))
        return fit_one_table(problem) if rows.layout.has_several_classes else fit_plug_in(problem)

    def _by_slot(self, scored: Scored) -> PostResult:
        fit = fit_slot_tables if scored.rows.layout.has_several_classes else fit_slot_cutoffs
        return fit(scored, takes_unknown=self.missing_groups == "unknown")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = True
        return tags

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

    def _slots(self, form: Form | ClassForm, X: Any, sensitive_features: Any, control_features: Any) -> Array:
        layout = Layout(self.strata_, self.groups_, self.stratum_columns_, self.group_columns_)
        known = KnownSlots(layout, form.has_rows, form.has_pooled, self.missing_groups)
        return known.of_rows(X, sensitive_features, control_features)

    def _chances(self, X: Any, sensitive_features: Any = None, control_features: Any = None) -> Chances:
        form = self._form()
        slots = None
        if form.uses_groups:
            slots = frozen(self._slots(form, X, sensitive_features, control_features).astype(np.int32, copy=False))
        rows = form.read(X)
        return Chances(form.chances(rows, slots), rows, slots)

    def _judged(self, X: Any, sensitive_features: Any = None, control_features: Any = None) -> Judged:
        form = self._form()
        if isinstance(form, ClassForm) or form.scorers:
            return self._chances(X, sensitive_features, control_features)
        slots = self._slots(form, X, sensitive_features, control_features)
        return GivenCutoffs(form.rule(), form.read(X), slots)

    def _decision_proba(self, **columns: Any) -> Array:
        return self._chances(**columns).values

    def _row_columns(self, X: Any, sensitive_features: Any, control_features: Any) -> dict[str, Any]:
        if not self._form().uses_groups:
            return {"X": X}
        return {"X": X, "sensitive_features": sensitive_features, "control_features": control_features}

    def decision_proba(self, X: Any, *, sensitive_features: Any = None, control_features: Any = None) -> Any:
        """Each row's chance of a positive decision (n_rows,), or of each of several classes (n_rows, n_classes)."""
        model = self._ready_for(X)
        columns = self._row_columns(X, sensitive_features, control_features)
        return map_rows(model._decision_proba, columns, self._like_chances())

    def predict(
        self, X: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> Any:
        """Decisions that depend on the seed and on each row's values and group, or on its entry in `row_ids`.

        Dask collections give a lazy result, here and in `decision_proba`.
        """
        model = self._ready_for(X)
        columns = self._row_columns(X, sensitive_features, control_features)
        return decide(model._judged, columns, row_ids, self.outcomes_, self.seed_, self.batch_needs_)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None, control_features: Any = None
    ) -> float:
        """The accuracy of `predict`. Where that needs `row_ids`, the rows' positions serve."""
        groups = {"sensitive_features": sensitive_features, "control_features": control_features}
        try:
            return self._accuracy(y, self.predict(X, **groups), sample_weight)
        except TooFewToSplitError:
            return self._accuracy(y, self.predict(X, **groups, row_ids=row_numbers(X)), sample_weight)
