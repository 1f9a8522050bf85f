"""The exponentiated-gradient reduction for classifiers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils.metaestimators import available_if

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Target
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.per_row import map_rows
from fairkernel.data.rows import RowArguments, Rows
from fairkernel.fairness.capacity import Fitting
from fairkernel.fairness.notes import remark_on
from fairkernel.fairness.parity import Parity
from fairkernel.learners.base import TWO_COLUMNS, ConstrainedClassifier, or_logistic
from fairkernel.learners.binary import blas_for, score_method
from fairkernel.learners.class_trainers import class_trainer
from fairkernel.learners.classes import ClassLearner
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, read_for
from fairkernel.learners.trainer import FoldTrainer
from fairkernel.learners.validation import Validation
from fairkernel.reduction.base import Reduction
from fairkernel.reduction.by_risks import search_by_risks
from fairkernel.reduction.class_oracle import ClassOracle, require_poolable
from fairkernel.reduction.decision_task import DecisionTask
from fairkernel.reduction.one_run import fit_in_one_run
from fairkernel.reduction.oracles import EVEN_ODDS, CutoffOracle
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.result import FitResult, Member
from fairkernel.reduction.search import Record, Settings
from fairkernel.rules.batches import BatchNeeds
from fairkernel.rules.class_rule import class_mixture_rule
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.rules.draws import Chances, decide
from fairkernel.rules.lottery import Lottery, study_lottery
from fairkernel.rules.offset_classifier import OffsetClassifier
from fairkernel.rules.row_sample import sample_rows
from fairkernel.rules.rule import Rule, mean_probability, mixture_rule
from fairkernel.support.arguments import flag, number, seed
from fairkernel.support.threads import thread_limit
from fairkernel.training.engines import Engine, engine_for


class Setup(NamedTuple):
    """What is known before the search. It holds none of the rows."""

    columns: FeatureColumns
    outcomes: Array
    parity: Parity
    measured: CellTable
    measured_on: str
    seed: int

    @classmethod
    def of(cls, problem: Problem, seed: int) -> "Setup":
        plan = problem.plan
        return cls(
            problem.rows.columns, problem.learner.outcomes, problem.parity, plan.measured, plan.measured_on, seed
        )


class ExponentiatedGradient(Reduction, ConstrainedClassifier):
    """The least-error mixture of a learner's classifiers that meets a fairness constraint (Agarwal et al., 2018).

    Parameters
    ----------
    estimator : classifier, optional
        Any whose `fit` takes `sample_weight`. None is L2 logistic regression.
    constraint : str, list of str or None
        A criterion's name, or several. None leaves only `limits` and `group_limits`.
    tolerance : float, optional
        The largest gap allowed. It is 0.01 unless this or `ratio` is given.
    ratio : float, optional
        The smallest ratio of two rates allowed, such as 0.8. It takes the place of `tolerance`, and `fit` warns
        if both are given.
    compare : {"pairwise", "overall"}
        Between any two groups, or each group against everyone.
    method : {"pooled", "classic"}
        "classic" is the paper's loop.
    bound, learning_rate : float or "auto"
        The largest sum of the multipliers, and their step size.
    validation : "auto", float, int, splitter or None
        The rows that error and constraints are measured on. "auto" holds rows out unless the learner is too small
        to overfit the thinnest cell. Otherwise a share of the rows, a number of folds, a splitter, or None for the
        training rows.
    randomized : bool
        False gives the best single classifier. The learners of `FairClassifier` are then trained as it trains
        them, in one run, which has no `optimality_gap_` or `bound_` (they are NaN).
    random_state : int or None
        Seeds the splits, the lottery and an unseeded learner.
    verbose : int
        1 logs notes, 2 each iteration, 3 the learner's own output too.
    max_iter : int
        The most iterations. Each is one fit per fold.
    precision : float
        Stop when the error is estimated to be within this of the best, in the units of `error_`.
    confidence : float, optional
        Tighten the constraint so that it holds on new data with this probability.
    intersectional : bool
        False constrains each column of `sensitive_features` by itself.
    false_positive_cost, false_negative_cost : float, optional
        What each mistake adds to the error. If neither is given they are the learner's class weights, or else 1.
    cutoff : float or "auto"
        The probability above which a learner selects. "auto" lets the pooled method choose. For two classes.
    pos_label : label, optional
        The label that counts as selected. Two labels need it unless they are 0/1, -1/1 or booleans. It makes several
        classes one against the rest.
    callback : callable, optional
        Gets each entry of `history_` as it is made, and stops the fit by returning true. Afterwards the last entry
        takes the figures of the delivered model, which may trade up to 0.3 `precision` of error for a smaller lottery.
    n_jobs : int, optional
        The most threads that the kernels use.
    weights_are : {"auto", "frequencies", "sampling"}
        "frequencies" if a weight counts observed rows. Otherwise intervals are wide enough under either meaning.
    limits : dict, optional
        A range (low, high) over all rows for each named rate, such as `{"selection_rate": (0.7, 0.7)}`. None leaves
        an end open. Limits that cannot hold together raise `InfeasibleError`. With several classes a rate names its
        class, as in `{"selection_rate": {"high": (0.2, 0.3)}}`.
    group_limits : dict, optional
        The same in every group of every stratum.
    reference : label, tuple or dict, optional
        Each group is compared with this one alone. With `ratio`, no rate may be under `ratio` times the reference's.
    missing_groups : {"error", "unknown"}
        With "unknown", rows without a group are trained on and counted, and compared with nobody.
    error_costs : array of shape (n_classes, n_classes), dict or pandas frame, optional
        What each mistake adds to the error, by the true and then the chosen class in the order of `classes_`. A dict
        has (true, chosen) pairs as keys, and other mistakes cost 1. By default, the learner's class weights or 1.

    Attributes
    ----------
    status_ : str
        "converged", "max_iter" (also when the callback stopped it) or "infeasible".
    error_, violation_ : float
        The expected error and the largest gap, on the rows named by `measured_on_`. Without a criterion, the
        violation is the largest distance outside a limit.
    rates_ : dict
        The expected value on those rows of each rate that `limits` names, by class where it names classes.
    violation_interval_ : (float, float)
        A 95% interval for the largest gap in the population.
    measured_on_ : str
        "training", "holdout" or "cross-validation". With `randomized=False` also "risks", as in `FairClassifier`.
    error_costs_ : (float, float) or array of shape (n_classes, n_classes)
        The costs that were used: of a false positive and a false negative, or by the true and the chosen class.
    lottery_share_ : float
        The share of the training rows, by weight, that is decided by lot. It comes from a sample.
    predictors_, weights_ : list of CutoffClassifier, array of shape (n_members,)
        The mixture. With several classes its members are of type `OffsetClassifier`.
    history_ : list of dict
        Per iteration the `error`, `violation`, `optimality_gap`, `bound`, `multipliers` and `cell_weights`, which
        have the axes (`strata_`, `groups_`, label) and are positive where the learner is taught to select. With
        several classes they have a first axis, the chosen class, and are highest for the class that is taught most.
    optimality_gap_ : float
        An estimate of the error that a longer search could save. It is no bound, since a learner is not an
        exact optimiser, and it is never finer than a step between the learner's classifiers. So with few rows, or a
        learner without scores, a converged fit's may be above `precision`. It is not a gap between groups.
    n_fits_, bound_ : int, float
        The learner's fits, and the bound that was used.
    """

    __module__ = "fairkernel"
    __metadata_request__predict: ClassVar = {"row_ids": True}

    predictors_: list[Any]  # of CutoffClassifier, or of OffsetClassifier for several classes
    lottery_share_: float
    batch_needs_: BatchNeeds | None
    seed_: int

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] | None = "demographic_parity",
        tolerance: float | None = None,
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
        limits: Mapping[str, Any] | None = None,
        group_limits: Mapping[str, Any] | None = None,
        reference: Any = None,
        missing_groups: str = "error",
        error_costs: Any = None,
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.tolerance = tolerance
        self.ratio = ratio
        self.compare = compare
        self.method = method
        self.bound = bound
        self.learning_rate = learning_rate
        self.validation = validation
        self.randomized = randomized
        self.random_state = random_state
        self.verbose = verbose
        self.max_iter = max_iter
        self.precision = precision
        self.confidence = confidence
        self.intersectional = intersectional
        self.false_positive_cost = false_positive_cost
        self.false_negative_cost = false_negative_cost
        self.cutoff = cutoff
        self.pos_label = pos_label
        self.callback = callback
        self.n_jobs = n_jobs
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
    ) -> "ExponentiatedGradient":
        """Find the mixture.

        Parameters
        ----------
        X : array, frame, sparse matrix or list, of n_rows
            It goes to the learner as it is.
        y : array of shape (n_rows,)
            Two labels, or up to 128 classes.
        sensitive_features : array or frame, of n_rows
            Required. Several columns give their intersections.
        sample_weight : array of shape (n_rows,), optional
            Not negative.
        control_features : array or frame, of n_rows, optional
            The strata within which groups are compared.
        row_ids : array of shape (n_rows,), optional
            Rows with one id are one person, and stay in one fold.
        **fit_params
            For the learner's `fit`.
        """
        row_ids, fit_params = ids_among(self.validation, row_ids, fit_params, self.estimator)
        arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
        model_seed = seed(self.random_state)
        learner = Learner(or_logistic(self.estimator), model_seed, fit_params, verbose=self.verbose)
        self._fit(arguments, learner, self._parity(), model_seed)
        return self

    def _fit(
        self, arguments: RowArguments, learner: Learner, parity: Parity, model_seed: int
    ) -> tuple[Setup, FitResult]:
        settings = self._search_settings()
        with thread_limit(self.n_jobs), blas_for(learner), Progress(self.verbose, self.callback) as progress:
            problem = self._problem(arguments, learner, parity, model_seed)
            setup = Setup.of(problem, model_seed)
            engine = self._engine(learner, problem.rows, parity)
            if engine is None:
                result = search_by_risks(problem, partial(self._search, settings=settings, progress=progress))
                lottery = study_lottery(
                    rule_of(result), sample_rows(problem.rows, model_seed), result.constraints, model_seed
                )
            else:
                result, plan = fit_in_one_run(problem, engine, progress)
                setup = Setup.of(replace(problem, plan=plan), model_seed)
                lottery = Lottery(0.0, None)
        self._store(setup, result, lottery)
        if self.randomized:
            advice = "Raise bound or the tolerance."
        else:
            advice = "No useful single classifier meets it; allow randomized decisions or raise the tolerance."
        result.warn_unless_converged(self.max_iter, advice)
        remark_on(result.means, result.plain_means, result.constraints)
        return setup, result

    def _search(self, problem: Problem, settings: Settings, progress: Progress) -> FitResult:
        task = self._task(problem)
        progress.note(f"Constraining {len(task.constraints)} rates, measured on {problem.plan.measured_on} rows.")
        return task.driver(settings).fit(progress)

    def _problem(self, arguments: RowArguments, learner: Learner, parity: Parity, model_seed: int) -> Problem:
        randomized = flag("randomized", self.randomized)
        cutoff = self._fixed_cutoff(parity)
        learner.require_refits()
        learner.require_weights()
        method = score_method(learner, probabilities=parity.of_scores or cutoff not in (None, EVEN_ODDS))
        rows = read_for(
            learner,
            arguments,
            self.pos_label,
            self.weights_are,
            target=Target.CLASSES,
            takes_dask=True,
            missing_groups=self.missing_groups,
        )
        if rows.layout.has_several_classes:
            self._require_fit_for_classes(rows)
        fitting = Fitting.ONE_MODEL if self._engine(learner, rows, parity) is None else Fitting.ONE_RUN
        validation = Validation(
            self.validation,
            "validation",
            model_seed,
            has_ids=arguments.row_ids is not None,
            fitting=Fitting.MIXTURE if randomized else fitting,
            guaranteed=parity.confidence is not None,
        )
        return Problem.of(learner, method, rows, parity, validation)

    def _require_fit_for_classes(self, rows: Rows) -> None:
        instead = f"y has {rows.layout.n_classes} classes. Pass pos_label for one class against the rest"
        if self.cutoff != "auto":
            raise ValueError(f"cutoff needs two classes, and {instead}, or error_costs.")
        if not rows.shards.is_local:
            raise TypeError(f"Dask input needs two classes, and {instead}, or compute the rows first.")
        require_poolable(rows.layout.cell_shape)

    def _task(self, problem: Problem) -> DecisionTask:
        return DecisionTask(self._oracle(problem), problem.parity, problem.plan, randomized=self.randomized)

    def _oracle(self, problem: Problem) -> CutoffOracle | ClassOracle:
        learner = problem.learner
        plan = problem.plan
        cutoff = self._fixed_cutoff(problem.parity)
        if isinstance(learner, ClassLearner):
            trainers = [class_trainer(learner, part) for part in plan.parts()]
            return ClassOracle(trainers, plan.measured_cells(), plan.shares, tries_offsets=cutoff is None)
        trainer = FoldTrainer([learner.trainer(part) for part in plan.parts()])
        return CutoffOracle(trainer, plan.measured, plan.shares, cutoff, problem.parity.of_scores)

    def _engine(self, learner: Learner, rows: Rows, parity: Parity) -> Engine | None:
        """FairClassifier's training, if one model is wanted and nothing asks for the search in particular."""
        if self.randomized or self._fixed_cutoff(parity) is not None:
            return None
        has_both_labels = not rows.layout.has_several_classes and rows.table.class_totals.all()
        return engine_for(learner) if has_both_labels else None

    def _fixed_cutoff(self, parity: Parity) -> float | None:
        """None leaves the choice to the search."""
        if not (isinstance(self.cutoff, str) and self.cutoff == "auto"):
            return number("cutoff", self.cutoff, 0, 1, "()")
        # A fair score must also be the one that decides.
        return EVEN_ODDS if self.method == "classic" or parity.of_scores else None

    def _store(self, setup: Setup, result: FitResult, lottery: Lottery) -> None:
        self._record_columns(setup.columns)
        self._record_labels(setup.outcomes)
        self.groups_ = setup.measured.layout.groups
        self.strata_ = setup.measured.layout.strata
        self.error_costs_ = setup.parity.stated_costs
        self.measured_on_ = setup.measured_on
        self.seed_ = setup.seed
        self.predictors_ = list(map(_predictor, result.members))
        self.weights_ = np.array([member.weight for member in result.members])
        self.status_ = result.status
        self.error_ = result.error
        self.violation_ = result.violation
        self.rates_ = result.constraints.overall_rates(result.means)
        self.violation_interval_ = result.violation_interval
        self.optimality_gap_ = result.optimality_gap
        self.bound_ = result.bound
        self.history_ = result.history
        self.n_iter_ = len(result.history)
        self.n_fits_ = len(result.fit_seconds)
        self.lottery_share_ = lottery.share
        self.batch_needs_ = lottery.needs

    def decision_proba(self, X: Any) -> Any:
        """Each row's chance of a positive decision, of shape (n_rows,). This is not a risk score.

        With several classes it is the chance of each, of shape (n_rows, n_classes) in the order of `classes_`.
        """
        return map_rows(self._ready_for(X)._decision_proba, {"X": X}, self._like_chances())

    def predict(self, X: Any, row_ids: Any = None) -> Any:
        """Decisions that depend on the seed and on each row's values, or on its entry in `row_ids`.

        Identical rows in one call are split in proportion. Pass `row_ids` where such rows must each keep their
        decision from call to call. Dask collections give a lazy result, here and in the other predictions.
        """
        model = self._ready_for(X)
        with thread_limit(self.n_jobs):
            return decide(model._chances, {"X": X}, row_ids, self.outcomes_, self.seed_, self.batch_needs_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, for a batch of any size."""
        decisions = decide(self._ready_for(X)._chances, {"X": X}, None, self.outcomes_, self.seed_)
        return self._accuracy(y, decisions, sample_weight)

    @available_if(lambda self: "mean_score_parity" in np.atleast_1d(self.constraint).tolist())
    def predict_proba(self, X: Any) -> Any:
        """With `mean_score_parity` only: the score that meets it, of shape (n_rows, 2) in the order of `classes_`."""
        return map_rows(self._ready_for(X)._predict_proba, {"X": X}, TWO_COLUMNS)

    def _decision_proba(self, X: Any) -> Array:
        with thread_limit(self.n_jobs):
            return _rule(self.predictors_, self.weights_).chances(X)

    def _chances(self, X: Any) -> Chances:
        return Chances(self._decision_proba(X), X)

    def _predict_proba(self, X: Any) -> Array:
        with thread_limit(self.n_jobs):
            return self._in_class_order(mean_probability(self.predictors_, self.weights_, X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = True
        return tags


def _predictor(member: Member) -> CutoffClassifier | OffsetClassifier:
    if isinstance(member.model, OffsetClassifier):
        return member.model
    if member.model is None:
        return CutoffClassifier(None, "constant", member.cutoff)
    return CutoffClassifier(member.model.learner, member.model.method, member.cutoff, member.model.labels)


def _rule(predictors: list[Any], weights: Array) -> Rule:
    return (class_mixture_rule if isinstance(predictors[0], OffsetClassifier) else mixture_rule)(predictors, weights)


def rule_of(result: FitResult) -> Rule:
    return _rule(list(map(_predictor, result.members)), np.array([member.weight for member in result.members]))
