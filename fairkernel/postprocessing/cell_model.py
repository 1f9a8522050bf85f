"""Post-processing without groups at prediction time: the plug-in rule on each row's chances of being in each cell.

The chance of the label comes from the user's learner, as it was configured. The chance of the group, given the label,
comes from a copy without the settings that speak of labels.
"""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import row_count
from fairkernel.data.features import take_rows
from fairkernel.data.fitted_columns import describe_columns
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.parity import Parity
from fairkernel.learners.arguments import bare_name, is_about_evaluation
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.class_weights import NEUTRAL_SETTINGS
from fairkernel.learners.copies import settings_of
from fairkernel.learners.learner import Part
from fairkernel.learners.logistic import fitted_logistic
from fairkernel.learners.validation import Plan
from fairkernel.linear.design import Design, numeric_matrix
from fairkernel.linear.logloss import LogLoss
from fairkernel.linear.newton import LogisticSettings, Newton
from fairkernel.reduction.fitting import confident_solution, searcher
from fairkernel.reduction.oracles import CutoffOracle, PluginTrainer, members_of
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.search import Settings
from fairkernel.reduction.tidy import with_least_lottery
from fairkernel.rules.decisions import CutoffClassifier, snapped
from fairkernel.support.threads import serial_blas

_MOST_CHANCES = 1 << 28  # rows times cells in a model of the cells: 2 GB
_MOST_ITERATIONS = 500  # an iteration fits nothing here, so many are affordable
_PRECISION = 3e-4  # and so is a finer result than the reduction's
_LOSS_PRECISION = 1e-12  # as in the reduction, so that row order moves no row across a cut-off
_LEAST_CHANCE = 1e-30  # where a tree rules out a whole label, its groups share that label evenly
_LABEL_SETTINGS = (
    *NEUTRAL_SETTINGS,
    "priors",
    "class_prior",
    "monotonic_cst",
    "monotone_constraints",
    "objective",
    "loss_function",
    "eval_metric",
    "metric",
    "early_stopping_round",
    "early_stopping_rounds",
)


@dataclass(frozen=True)
class CellModel:
    """`of_cells` has a class per entry of `known_cells`. Without `of_labels` it gives the label's chance too."""

    of_cells: Any
    known_cells: Array
    of_labels: CutoffClassifier | None

    def chances(self, X: Any) -> Array:
        """(rows, known cells)."""
        table = np.array(self.of_cells.predict_proba(X), float)
        if self.of_labels is None:
            return table
        positive = self.of_labels.probabilities(X)
        for label, chance in enumerate((1 - positive, positive)):
            columns = self.known_cells % 2 == label
            block = table[:, columns] + _LEAST_CHANCE
            table[:, columns] = block * (chance / block.sum(axis=1))[:, None]
        return table

    def all_chances(self, X: Any, n_cells: int) -> Array:
        own = self.chances(X)
        table = np.zeros((len(own), n_cells))
        table[:, self.known_cells] = own
        return table


def _fit_cell_model(learner: BinaryLearner, part: Part) -> CellModel:
    of_labels = learner.fit_own(part)
    known_cells, classes = np.unique(part.cells.codes, return_inverse=True)
    if learner.logistic is not None:
        last = _logistic_cells(learner.learner.last, learner.logistic, part, known_cells)
    else:
        params = {key: value for key, value in part.fit_params.items() if not _steers_stopping(key)}
        changes = _without_labels(learner.learner.last) | _rounds_kept(of_labels.last_step)
        last = learner.learner.fit_last(replace(part, fit_params=params), classes, part.cells.weights, changes)
    return CellModel(learner.learner.whole(part.front, last), known_cells, of_labels)


def _steers_stopping(key: str) -> bool:
    return is_about_evaluation(key) or bare_name(key) in ("callbacks", "early_stopping_rounds")


def _without_labels(estimator: Any) -> dict[str, Any]:
    is_booster = type(estimator).__module__.startswith(("lightgbm", "xgboost", "catboost"))
    names = [name for name in _LABEL_SETTINGS if is_booster or name != "metric"]  # elsewhere it is a distance
    settings = settings_of(estimator)
    return {name: None for name, value in settings.items() if bare_name(name) in names and value is not None}


def _rounds_kept(fitted: Any) -> dict[str, Any]:
    """An evaluation set has no groups, so the model of the cells gets as many rounds as that of the labels kept."""
    library = type(fitted).__module__.partition(".")[0]
    if library == "lightgbm":
        return {"n_estimators": fitted.best_iteration_ or fitted.n_estimators}
    if library == "xgboost" and hasattr(fitted, "best_iteration"):
        return {"n_estimators": fitted.best_iteration + 1, "callbacks": None}
    if library == "catboost":
        name = next((name for name in ("n_estimators", "num_trees") if name in fitted.get_params()), "iterations")
        return {name: fitted.tree_count_}
    return {}


def _logistic_cells(template: Any, settings: LogisticSettings, part: Part, known_cells: Array) -> Any:
    """Each cell's log-odds against the largest cell of its label. Newton's method does not mind unscaled columns."""
    design = Design(numeric_matrix(part.X))
    totals = part.cells.totals.reshape(-1, 2)
    coefs = np.zeros((len(known_cells), design.n_columns + 1))
    for row, cell in enumerate(known_cells.tolist()):
        label = cell % 2
        largest = 2 * int(totals[:, label].argmax()) + label
        if cell == largest:
            continue
        signs = np.zeros(part.cells.size)
        signs[[largest, cell]] = [-1.0, 1.0]
        newton = Newton(settings, design.shift, design.sparse)
        with serial_blas():
            parameters = newton.fit(LogLoss(design, part.cells.expand(signs)), None, _LOSS_PRECISION)
        coefs[row] = newton.original(parameters)
    if len(coefs) == 2:  # scikit-learn keeps one row for two classes
        coefs = coefs[1:] - coefs[:1]
    return fitted_logistic(template, coefs, describe_columns(part.X), np.arange(len(known_cells)))


def fit_cell_rule(
    learner: BinaryLearner, X: Any, plan: Plan, constraints: Constraints, parity: Parity
) -> tuple[Array, Array, dict[str, Any]]:
    """The rule's cell means, those without the constraint, and the rule's fitted attributes."""
    cells = plan.measured
    if len(cells) * cells.size > _MOST_CHANCES:
        raise ValueError(f"With use_groups=False, rows times cells is past the limit of {_MOST_CHANCES:,}.")
    models = [_fit_cell_model(learner, part) for part in plan.parts]
    measured_rows = [take_rows(X, fold.test) for fold in plan.folds] or [X]
    table = np.concatenate(
        [model.all_chances(rows, cells.size) for model, rows in zip(models, measured_rows, strict=True)]
    )
    # Class weights tilt the learner's chances, and the costs would count them a second time.
    untilt = np.tile(1 / np.where(learner.class_weights > 0, learner.class_weights, 1.0), cells.size // 2)
    table *= untilt
    oracle = CutoffOracle(PluginTrainer(cells, table), cells.totals, None)
    settings = Settings(max_iter=_MOST_ITERATIONS, precision=parity.solver_precision(_PRECISION, constraints))
    plain_means = oracle.plain_means(constraints.unit_costs)
    with closing(Progress(0, None, parity.cost_scale)) as progress:
        pool = Pool(constraints)
        solve = searcher(pool, oracle, settings, progress)
        solution, tightened = confident_solution(constraints, parity.confidence, lambda: plain_means, solve)
    solution = with_least_lottery(solution, pool, tightened, settings.precision)
    members = members_of(oracle.answers, solution.members, solution.weights, np.ones(1))
    gains, cutoffs, weights = zip(*members, strict=True)
    rule = {
        "estimators_": [model.of_cells for model in models],
        "known_cells_": [model.known_cells for model in models],
        "scorers_": [model.of_labels for model in models],
        "cell_gains_": np.array([np.zeros(cells.size) if row is None else row * untilt for row in gains]),
        "cutoffs_": np.array(cutoffs),
        "weights_": np.array(weights),
        "status_": solution.status,
    }
    return solution.means, plain_means, rule


def cell_rule_chances(fitted: Any, X: Any) -> Array:
    chances = np.zeros(row_count(X, "X"))
    models = map(CellModel, fitted.estimators_, fitted.known_cells_, fitted.scorers_)
    for model, share in zip(models, fitted.fold_shares_, strict=True):
        table = model.chances(X)
        for gains, cutoff, weight in zip(fitted.cell_gains_, fitted.cutoffs_, fitted.weights_, strict=True):
            chances += share * weight * (np.einsum("ij,j->i", table, gains[model.known_cells]) > cutoff)
    return snapped(chances)
