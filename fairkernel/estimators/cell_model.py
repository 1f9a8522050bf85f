"""Post-processing without groups at prediction time: the plug-in rule on a model of the cells."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from fairkernel.arrays import Array
from fairkernel.core.cells import Cells
from fairkernel.estimators.folds import out_of_fold
from fairkernel.estimators.learners import Learner
from fairkernel.reduction.constraints import Constraints
from fairkernel.reduction.decisions import snapped
from fairkernel.reduction.oracles import CutoffOracle, PluginTrainer, members_of
from fairkernel.reduction.solver import solve_reduction

_MOST_CHANCES = 1 << 28  # rows times cells in a model of the cells: 2 GB


def fit_cell_rule(
    estimator: Any, cv: Any, X: Any, cells: Cells, constraints: Constraints, model_seed: int, fit_params: dict[str, Any]
) -> tuple[Array, dict[str, Any]]:
    """The rule's cell means, and its fitted attributes."""
    if len(cells) * cells.size > _MOST_CHANCES:
        raise ValueError(f"With use_groups=False, rows times cells is past the limit of {_MOST_CHANCES:,}.")
    learner = Learner(LogisticRegression(max_iter=1000) if estimator is None else estimator, model_seed, fit_params)
    learner.score_method(probabilities=True)

    def fit_cells(train: Array | None) -> tuple[Any, Array]:
        part = learner.part(X, cells, cells.codes, train)
        known_cells, classes = np.unique(part.cells.codes, return_inverse=True)
        return learner.whole(part.front, learner.fit_last(part, classes, part.cells.weights)), known_cells

    def chances_by(model: Any, known_cells: Array) -> Callable[[Any], Array]:
        def chances(rows: Any) -> Array:
            own = np.asarray(model.predict_proba(rows))
            table = np.zeros((len(own), cells.size))
            table[:, known_cells] = own
            return table

        return chances

    model, known_cells = fit_cells(None)
    table = (
        chances_by(model, known_cells)(X)
        if cv is None
        else out_of_fold(cv, X, cells, model_seed, lambda train: chances_by(*fit_cells(train)))
    )
    oracle = CutoffOracle(PluginTrainer(cells, table), cells.totals, None)
    solution = solve_reduction(oracle, constraints, max_iter=500, precision=3e-4)
    gains, cutoffs, weights = zip(*members_of(oracle.answers, solution.members, solution.weights), strict=True)
    cell_gains = np.array([np.zeros(cells.size) if row is None else row for row in gains])[:, known_cells]
    rule = {
        "estimator_": model,
        "cell_gains_": cell_gains,
        "cutoffs_": np.array(cutoffs),
        "weights_": np.array(weights),
    }
    return solution.means, rule | {"status_": solution.status}


def cell_rule_chances(fitted: Any, X: Any) -> Array:
    table = np.asarray(fitted.estimator_.predict_proba(X), float)
    rules = zip(fitted.cell_gains_, fitted.cutoffs_, fitted.weights_, strict=True)
    votes = (weight * (np.einsum("ij,j->i", table, gains) > cutoff) for gains, cutoff, weight in rules)
    return snapped(np.asarray(sum(votes)))
