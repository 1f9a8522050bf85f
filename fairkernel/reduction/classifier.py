"""The exponentiated-gradient reduction for classifiers."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metaestimators import available_if

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.notes import remark_on
from fairkernel.fairness.parity import Parity
from fairkernel.learners.base import Classifier, accuracy, in_class_order, parity_of, row_arguments
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner
from fairkernel.reduction.fitting import confident_solution, plain_means, searcher
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.results import classifier_attributes, warn_of_ending
from fairkernel.reduction.search import Record
from fairkernel.reduction.single import seek_single
from fairkernel.reduction.tidy import with_least_lottery
from fairkernel.reduction.training import Setup, learner_of, set_up, settings_of
from fairkernel.rules.decisions import decide, mixture_mean
from fairkernel.rules.lottery import lottery_attributes
from fairkernel.support.arguments import seed
from fairkernel.support.threads import thread_limit


class ExponentiatedGradient(Classifier):
    """The least-error mixture of a learner's classifiers that meets a fairness constraint (Agarwal et al., 2018).

    Parameters:
        estimator: any classifier whose `fit` takes `sample_weight`. None is L2 logistic regression.
        constraint: a criterion's name, or a list of them.
        tolerance: the largest gap allowed.
        ratio: the smallest ratio of two rates allowed, such as 0.8. It takes the place of `tolerance`.
        compare: "pairwise" (between any two groups) or "overall" (each group against everyone).
        method: "pooled", or "classic" for the paper's loop.
        bound, learning_rate: the largest sum of the multipliers, and their step size.
        validation: the rows that error and constraints are measured on. "auto" holds rows out unless the
            learner is too small to overfit the thinnest cell;
            or a fraction, a number of folds, a splitter, or None for the training rows.
        randomized: False gives the best single classifier.
        verbose: 1 logs notes, 2 each iteration, 3 the learner's own output too.
        precision: stop when the error is estimated to be within this of the best, in the units of `error_`.
        confidence: tighten the constraint so that it holds on new data with this probability.
        intersectional: False constrains each column of `sensitive_features` by itself.
        false_positive_cost, false_negative_cost: what each mistake adds to the error. If neither is given they are
            the learner's class weights, or else 1. `error_costs_` holds the two that were used.
        cutoff: the probability above which a learner selects. "auto" lets the pooled method choose.
        callback: gets each entry of `history_` as it is made, and stops the fit by returning true.
        weights_are: "frequencies" if a weight counts observed rows. Otherwise weights are taken as "sampling" weights,
            whose intervals are wide enough under either meaning.
        n_jobs: the most threads that the kernels use.

    Attributes:
        status_: "converged", "max_iter" (also when the callback stopped it) or "infeasible".
        error_, violation_: the expected error and the largest gap, on the rows named by `measured_on_`
            ("training", "holdout" or "cross-validation"). `violation_interval_` is a 95% interval.
        predictors_, weights_: the mixture, as `CutoffClassifier`s.
        history_: per iteration the `error`, `violation`, `gap`, `bound`, `multipliers` and `cell_weights`,
            which have the axes (`strata_`, `groups_`, label) and are positive where the learner is taught 1.
        n_fits_, bound_, gap_: the learner fits made, the bound used, and the final gap estimate.
    """

    __module__ = "fairkernel"
    __metadata_request__predict: ClassVar = {"row_ids": True}

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] = "demographic_parity",
        tolerance: float = 0.01,
        ratio: float | None = None,
        compare: str = "pairwise",
        method: str = "pooled",
        bound: float | str = "auto",
        learning_rate: float | str = "auto",
        validation: Any = "auto",
        randomized: bool = True,
        random_state: int | None = 0,
        verbose: int = 0,
        *,
        max_iter: int = 150,
        precision: float = 1e-3,
        confidence: float | None = None,
        intersectional: bool = True,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
        cutoff: float | str = "auto",
        pos_label: Any = None,
        callback: Callable[[Record], Any] | None = None,
        n_jobs: int | None = None,
        weights_are: str = "auto",
    ) -> None:
        self.estimator, self.constraint, self.tolerance = estimator, constraint, tolerance
        self.ratio, self.compare, self.method = ratio, compare, method
        self.bound, self.learning_rate, self.validation = bound, learning_rate, validation
        self.randomized, self.random_state, self.verbose = randomized, random_state, verbose
        self.max_iter, self.precision, self.confidence = max_iter, precision, confidence
        self.intersectional, self.cutoff, self.pos_label = intersectional, cutoff, pos_label
        self.false_positive_cost, self.false_negative_cost = false_positive_cost, false_negative_cost
        self.callback, self.n_jobs = callback, n_jobs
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
    ) -> "ExponentiatedGradient":
        """`sensitive_features` is required, and rows with the same `row_ids` stay in one fold.

        Other keywords go to the learner's `fit`.
        """
        row_ids, fit_params = ids_among(self.validation, row_ids, fit_params, self.estimator)
        rows = row_arguments(X, y, sensitive_features, sample_weight, control_features) | {"row_ids": row_ids}
        model_seed = seed(self.random_state)
        fit_reduction(self, parity_of(self), rows, learner_of(self, fit_params, model_seed), model_seed)
        return self

    def decision_proba(self, X: Any) -> Array:
        """Each row's chance of a positive decision. This is not a risk score."""
        self._check_input(X)
        with thread_limit(self.n_jobs):
            return mixture_mean(self.predictors_, self.weights_, X)

    def predict(self, X: Any, row_ids: Any = None) -> Array:
        """Decisions that depend on the seed and on each row's values, or on its entry in `row_ids`.

        Identical rows in one call are split in proportion. Pass `row_ids` where such rows must each keep their
        decision from call to call.
        """
        chances = self.decision_proba(X)
        with thread_limit(self.n_jobs):
            return np.asarray(
                self.outcomes_.take(decide(chances, X, row_ids, self.seed_, needs=vars(self).get("batch_needs_")))
            )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, for a batch of any size."""
        decisions = decide(self.decision_proba(X), X, None, self.seed_)
        return accuracy(self, y, self.outcomes_.take(decisions), sample_weight)

    @available_if(lambda self: "mean_score_parity" in np.atleast_1d(self.constraint).tolist())
    def predict_proba(self, X: Any) -> Array:
        """With `mean_score_parity` only: the score that meets it, in the order of `classes_`."""
        self._check_input(X)
        with thread_limit(self.n_jobs):
            return in_class_order(mixture_mean(self.predictors_, self.weights_, X, of_scores=True), self)


def fit_reduction(
    model: ExponentiatedGradient,
    parity: Parity,
    rows: dict[str, Any],
    learner: Learner,
    model_seed: int,
) -> tuple[Constraints, Setup]:
    """Fit the model in place. Return the constraints that its multipliers belong to, and what it was fitted with."""
    settings = settings_of(model)
    with thread_limit(model.n_jobs), closing(Progress(model.verbose, model.callback)) as progress:
        setup = set_up(model, parity, rows, learner, model_seed)
        parity = setup.parity
        progress.error_scale = parity.cost_scale
        constraints = parity.constraints(setup.layout, setup.totals, setup.squares)
        settings = replace(settings, precision=parity.solver_precision(settings.precision, constraints))
        progress.note(f"Constraining {len(constraints)} rates, measured on {setup.attributes['measured_on_']} rows.")
        pool = Pool(constraints)
        pilot = partial(setup.oracle.plain_means, constraints.unit_costs)
        solve = searcher(pool, setup.oracle, settings, progress)
        solution, constraints = confident_solution(constraints, parity.confidence, pilot, solve)
        if not model.randomized:
            more_fits = model.max_iter if model.method == "pooled" and not progress.stopped else 0
            solution = seek_single(setup.oracle, pool, constraints, solution, more_fits, settings.precision)
        elif model.method == "pooled":
            solution = with_least_lottery(solution, pool, constraints, settings.precision)
        fitted = classifier_attributes(solution, setup.oracle.answers, setup.shares, constraints, parity)
        chances = mixture_mean(fitted["predictors_"], fitted["weights_"], setup.sample.X)
        fitted |= lottery_attributes(setup.sample, chances, constraints, model_seed)
        model._set_fitted(setup.attributes | fitted | {"n_fits_": setup.n_fits})
        progress.note(
            f"Ended as {model.status_} after {model.n_fits_} fits, with a violation of {model.violation_:.4f}."
        )
    advice = (
        "Raise bound or the tolerance."
        if model.randomized
        else "No useful single classifier meets it; allow randomized decisions or raise the tolerance."
    )
    warn_of_ending(model, progress.stopped, advice)
    remark_on(solution.means, plain_means(pool, constraints), constraints, setup.totals)
    return constraints, setup
