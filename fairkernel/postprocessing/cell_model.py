"""A model of each row's chances of being in each cell.

The chance of the label comes from the user's learner, as it was configured. The chance of the group, given the label,
comes from a copy without the settings that speak of labels.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.scored import ScoredRows
from fairkernel.learners.arguments import bare_name, is_about_evaluation
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.boosters import booster_library, lightgbm_given
from fairkernel.learners.class_weights import NEUTRAL_SETTINGS
from fairkernel.learners.classes import ClassLearner
from fairkernel.learners.copies import settings_of
from fairkernel.learners.learner import Part
from fairkernel.learners.logistic import fitted_logistic
from fairkernel.learners.logistic_trainer import Designs
from fairkernel.learners.problem import Problem
from fairkernel.linear.newton import LogisticSettings
from fairkernel.linear.objective import Objective
from fairkernel.rules.cutoff_classifier import CutoffClassifier, Visit, front_and_last
from fairkernel.rules.offset_classifier import OffsetClassifier

_MOST_CHANCES = 1 << 28  # rows times cells in a model of the cells, for each shard: 2 GB
_LEAST_CHANCE = 1e-30  # where a tree rules out a whole label, its groups share that label evenly
_LABEL_SETTINGS = (
    *NEUTRAL_SETTINGS,
    "priors",
    "class_prior",
    "monotonic_cst",
    "monotone_constraints",
    "objective",
    "num_class",
    "num_classes",
    "classes_count",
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
    of_labels: CutoffClassifier | OffsetClassifier | None

    def chances(self, X: Any) -> Array:
        """(rows, known cells)."""
        table = self._own_chances(X)
        if self.of_labels is None:
            return table
        by_label = _label_chances(self.of_labels, X)
        for label, chance in enumerate(by_label):
            columns = self.known_cells % len(by_label) == label
            if not columns.any():
                continue
            block = table[:, columns] + _LEAST_CHANCE
            table[:, columns] = block * (chance / block.sum(axis=1))[:, None]
        return table

    def _own_chances(self, X: Any) -> Array:
        if self.of_labels is None or self.of_labels.method != "linear":
            return np.array(self.of_cells.predict_proba(X), float)
        # The compiled learner's rows are a bare matrix, whose lack of names scikit-learn would warn of.
        n_cells = len(self.known_cells)
        return OffsetClassifier(self.of_cells, "linear", np.zeros(n_cells), tuple(range(n_cells))).probabilities(X)

    def all_chances(self, X: Any, n_cells: int) -> Array:
        own = self.chances(X)
        table = np.zeros((len(own), n_cells))
        table[:, self.known_cells] = own
        return table


def _label_chances(model: CutoffClassifier | OffsetClassifier, X: Any) -> Array:
    """(labels, rows)."""
    chances = model.probabilities(X)
    return chances.T if isinstance(model, OffsetClassifier) else np.array([1 - chances, chances])


@dataclass(frozen=True)
class ExpectedGains:
    """A score for each model and each row of `gains`, which say what selecting a row gains in each cell."""

    models: list[CellModel]
    gains: Array

    def visit(self, X: Any, visit: Visit) -> None:
        position = 0
        for model in self.models:
            chances = model.chances(X)
            for gains in self.gains:
                visit(position, slice(None), frozen(np.einsum("ij,j->i", chances, gains[model.known_cells])))
                position += 1


def cell_chances(problem: Problem) -> tuple[list[CellModel], ScoredRows]:
    """Each fold's model, and the measured rows with their chances (n, n_cells) by their own fold's."""
    n_cells = problem.rows.table.totals.size
    if problem.plan.measured.n_rows * n_cells > _MOST_CHANCES * problem.rows.shards.n_shards:
        raise ValueError(f"With use_groups=False, rows times cells is past the limit of {_MOST_CHANCES:,}.")
    fit = partial(_fit_cell_model, problem.learner)
    return problem.plan.scored(fit, partial(CellModel.all_chances, n_cells=n_cells))


def _fit_cell_model(learner: BinaryLearner | ClassLearner, part: Part) -> CellModel:
    of_labels = learner.fit_own(part)
    known_cells = np.flatnonzero(part.train.table.counts).astype(np.int32)
    if learner.logistic is not None:
        last = _logistic_cells(learner.learner.last, learner.logistic, part, known_cells)
    else:
        params = {key: value for key, value in part.fit_params.items() if not _steers_stopping(key)}
        changes = _without_labels(learner.learner.last) | _rounds_kept(front_and_last(of_labels.learner)[1])
        classes = known_cells.searchsorted(part.cells.codes)
        last = learner.learner.fit_last(replace(part, fit_params=params), classes, part.cells.weights, changes)
    return CellModel(learner.learner.whole(part.front, last), known_cells, of_labels)


def _steers_stopping(key: str) -> bool:
    return is_about_evaluation(key) or bare_name(key) in ("callbacks", "early_stopping_rounds")


def _without_labels(estimator: Any) -> dict[str, Any]:
    is_booster = type(estimator).__module__.startswith(("lightgbm", "xgboost", "catboost"))
    names = [name for name in _LABEL_SETTINGS if is_booster or name != "metric"]  # elsewhere it is a distance
    settings = settings_of(estimator)
    if booster_library(estimator) == "lightgbm":
        names += lightgbm_given(settings, *names)  # under their aliases too
    return {name: None for name, value in settings.items() if bare_name(name) in names and value is not None}


def _rounds_kept(fitted: Any) -> dict[str, Any]:
    """An evaluation set has no groups, so the model of the cells gets as many rounds as that of the labels kept."""
    library = type(fitted).__module__.partition(".")[0]
    if library == "lightgbm":
        names = lightgbm_given(fitted.get_params(), "num_iterations")
        return dict.fromkeys(names, fitted.best_iteration_) if fitted.best_iteration_ else {}
    if library == "xgboost" and hasattr(fitted, "best_iteration"):
        return {"n_estimators": fitted.best_iteration + 1, "callbacks": None}
    if library == "catboost":
        name = next((name for name in ("n_estimators", "num_trees") if name in fitted.get_params()), "iterations")
        return {name: fitted.tree_count_}
    return {}


def _logistic_cells(template: Any, settings: LogisticSettings, part: Part, known_cells: Array) -> Any:
    """Each cell's log-odds against the largest cell of its label. Newton's method does not mind unscaled columns."""
    designs = Designs.of(part.train)
    n_classes = part.train.layout.n_classes
    totals = part.train.table.totals.reshape(-1, n_classes)
    coefs = np.zeros((len(known_cells), len(designs.shift) + 1))
    for row, cell in enumerate(known_cells.tolist()):
        label = cell % n_classes
        largest = n_classes * int(totals[:, label].argmax()) + label
        if cell == largest:
            continue
        cell_numbers = np.arange(totals.size)
        objective = Objective(labels=cell_numbers == cell, weights=np.isin(cell_numbers, [largest, cell]) * 1.0)
        coefs[row] = designs.fit_alone(settings, objective)
    if len(coefs) == 2:  # scikit-learn keeps one row for two classes
        coefs = coefs[1:] - coefs[:1]
    return fitted_logistic(template, coefs, part.train.columns, np.arange(len(known_cells)))
