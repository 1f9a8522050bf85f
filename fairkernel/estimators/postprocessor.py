"""Fair decisions from a score."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import accuracy_score

from fairkernel.arrays import Array
from fairkernel.core.arguments import flag, seed
from fairkernel.core.cells import Cells, read_cells
from fairkernel.core.columns import check_rows, frozen, numbers
from fairkernel.core.errors import checked, listing, warn
from fairkernel.core.groups import NO_STRATA, Layout, encode_slots
from fairkernel.core.threads import fill_blocks
from fairkernel.estimators.base import ROUTED, Classifier, describe_columns, describe_labels, parity_of
from fairkernel.estimators.cell_model import cell_rule_chances, fit_cell_rule
from fairkernel.estimators.folds import fit_scorer, out_of_fold
from fairkernel.estimators.learners import Learner
from fairkernel.kernels.voting import add_votes
from fairkernel.reduction.decisions import CutoffClassifier, decide, snapped
from fairkernel.reduction.solver import ROUNDING
from fairkernel.reduction.thresholds import best_thresholds


class FairPostprocessor(Classifier):
    """The least-error decisions from one score that meet a fairness constraint.

    Parameters:
        estimator: a classifier, None for L2 logistic regression, or "precomputed" if X is the score itself.
        prefit: the estimator is fitted already. Give `fit` rows that it has not seen.
        cv: the folds (a number or a splitter) for the out-of-fold scores that the cut-offs are chosen on, after
            which the estimator is fitted on all rows. None uses its scores on its own training rows.
        use_groups: True sets cut-offs per group, so prediction needs the groups. False needs none: the estimator
            is then fitted to tell the cells (group and label) apart, and must handle several classes.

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
        false_positive_cost: float = 1.0,
        false_negative_cost: float = 1.0,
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
        cells = read_cells(y, sensitive_features, control_features, sample_weight, self.pos_label, X=X)
        constraints = parity.constraints(cells.layout, cells.totals, cells.squares)
        parity.screen(cells.layout, cells.totals, cells.squares)
        known = describe_labels(y, cells.labels_seen, self.pos_label)
        known |= {"groups_": cells.layout.groups, "strata_": cells.layout.strata, "seed_": model_seed}
        has_scores = flag("prefit", self.prefit) or isinstance(self.estimator, str)
        known["measured_on_"] = "given" if has_scores else "training" if self.cv is None else "cross-validation"
        if flag("use_groups", self.use_groups):
            scores, scoring = (
                self._given_scores(X, known["outcomes_"])
                if has_scores
                else self._learned_scores(X, cells, model_seed, fit_params)
            )
            cutoffs, weights, means = best_thresholds(cells, scores, constraints)
            known |= scoring | {
                "cutoffs_": cutoffs.reshape(*cells.layout.shape, -1),
                "weights_": weights.reshape(*cells.layout.shape, -1),
            }
            known["status_"] = "converged" if constraints.worst_excess(means) <= ROUNDING else "infeasible"
        elif has_scores:
            raise ValueError(
                "use_groups=False fits a model of the cells, so it takes neither prefit nor precomputed scores."
            )
        else:
            means, rule = fit_cell_rule(self.estimator, self.cv, X, cells, constraints, model_seed, fit_params)
            known |= rule
        known["error_"] = float(constraints.errors(means)) * parity.cost_scale
        known["violation_"], known["violation_interval_"] = (
            constraints.violation(means),
            constraints.violation_interval(means),
        )
        self._set_fitted(known | ({} if known["estimator_"] is None else describe_columns(X)))
        if self.status_ != "converged":
            warn(f"The search ended as {self.status_}, with a violation of {self.violation_:.4g}.")
        return self

    def _given_scores(self, X: Any, outcomes: Array) -> tuple[Array, dict[str, Any]]:
        model = self.estimator
        if model is None or isinstance(model, str):
            if model not in (None, "precomputed"):
                raise ValueError(f'estimator must be a classifier, None or "precomputed"; got {model!r}.')
            return numbers(X, "X (the scores)"), {"estimator_": None}
        method = next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), "predict")
        classes = list(getattr(model, "classes_", outcomes))
        if set(classes) not in (set(outcomes.tolist()), {0, 1}):
            raise ValueError(
                f"The prefit estimator's classes, {listing(list(map(str, classes)))}, are not the labels of y."
            )
        if method == "predict" and not all(isinstance(label, np.number | np.bool_ | int | float) for label in classes):
            raise TypeError("A prefit estimator with text labels needs predict_proba or decision_function.")
        # Its scores rise toward its last class. If that is our negative label, they are read backwards.
        backwards = hasattr(model, "classes_") and classes[-1] == outcomes[0] and classes[0] == outcomes[1]
        scoring = {"estimator_": model, "score_method_": method, "score_sign_": -1.0 if backwards else 1.0}
        return _scores(scoring, X), scoring

    def _learned_scores(
        self, X: Any, cells: Cells, model_seed: int, fit_params: dict[str, Any]
    ) -> tuple[Array, dict[str, Any]]:
        learner = Learner(self.estimator, model_seed, fit_params)
        method, X = learner.score_method(), learner.readable(X)
        scorer = fit_scorer(learner, X, cells, method)
        if self.cv is None:
            scores = scorer.scores(X)
        else:
            scores = out_of_fold(
                self.cv, X, cells, model_seed, lambda train: fit_scorer(learner, X, cells, method, train).scores
            )
        return scores, {"estimator_": scorer.learner, "score_method_": method, "score_sign_": 1.0}

    def _slots(self, X: Any, sensitive_features: Any, control_features: Any) -> Array:
        check_rows(X=X, sensitive_features=sensitive_features, control_features=control_features)
        if (control_features is None) != (self.strata_ == NO_STRATA):
            raise ValueError("control_features must be given to predict if, and only if, it was given to fit.")
        own, layout = encode_slots(sensitive_features, control_features, None)
        lookup = layout.slots_in(Layout(self.strata_, self.groups_))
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
        scores = numbers(X, "X (the scores)") if self.estimator_ is None else _scores(self.__dict__, X)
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
        return float(accuracy_score(y, decisions, sample_weight=sample_weight))


def _scores(fitted: dict[str, Any], X: Any) -> Array:
    return frozen(
        fitted["score_sign_"] * CutoffClassifier(fitted["estimator_"], fitted["score_method_"], 0.0).scores(X)
    )
