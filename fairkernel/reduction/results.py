"""A solver's result as fitted attributes and warnings."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.parity import Parity
from fairkernel.reduction.oracles import Answer, members_of
from fairkernel.reduction.progress import rescaled
from fairkernel.reduction.search import Solution
from fairkernel.rules.decisions import CutoffClassifier
from fairkernel.support.errors import warn


def predictors_of(
    answers: list[Answer], members: list[tuple[int, int]], weights: Array, shares: Array
) -> tuple[list[CutoffClassifier], Array]:
    parts = members_of(answers, members, weights, shares)
    predictors = [
        CutoffClassifier(model.learner, model.method, cutoff, model.labels)
        if model
        else CutoffClassifier(None, "constant", cutoff)
        for model, cutoff, _ in parts
    ]
    return predictors, np.array([weight for _, _, weight in parts])


def solution_attributes(solution: Solution, error_scale: float, violation_scale: float = 1.0) -> dict[str, Any]:
    """The solver's figures in the user's units."""
    return {
        "status_": solution.status,
        "error_": solution.error * error_scale,
        "gap_": solution.gap * error_scale,
        "violation_": solution.violation * violation_scale,
        "bound_": solution.bound,
        "n_iter_": len(solution.history),
        "history_": [rescaled(record, error_scale, violation_scale) for record in solution.history],
    }


def classifier_attributes(
    solution: Solution, answers: list[Answer], shares: Array, constraints: Constraints, parity: Parity
) -> dict[str, Any]:
    predictors, weights = predictors_of(answers, solution.members, solution.weights, shares)
    interval = constraints.violation_interval(solution.means)
    return solution_attributes(solution, parity.cost_scale) | {
        "predictors_": predictors,
        "weights_": weights,
        "violation_interval_": interval,
    }


def warn_of_ending(model: Any, stopped: bool, advice: str) -> None:
    figures = f"The violation is {model.violation_:.4g} and the error {model.error_:.4g}"
    if model.status_ == "infeasible":
        warn(f"The constraint was not met (infeasible). {figures}. {advice}")
    elif model.status_ == "max_iter":
        cause = "The callback stopped the fit" if stopped else f"The fit reached max_iter={model.max_iter}"
        warn(f"{cause} before it converged. {figures}, which may be {model.gap_:.3g} above the best.")
