"""Post-processing without groups at prediction time.

Given each row's chances of being in each cell, the best rule for any costs selects where the expected gain is
positive. So the reduction's search runs with no further fit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.scored import ScoredRows
from fairkernel.learners.problem import Problem
from fairkernel.postprocessing.cell_model import cell_chances
from fairkernel.postprocessing.form import Form
from fairkernel.postprocessing.result import PostResult
from fairkernel.reduction.decision_task import DecisionTask
from fairkernel.reduction.oracles import CutoffOracle
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.search import Settings

# An iteration fits nothing here, so the search can afford to go further than the reduction's.
_SETTINGS = Settings(max_iter=500, precision=3e-4)


class _PlugInTrainer:
    """Its model for any costs is just the gain of selecting in each cell."""

    log_odds = True

    def __init__(self, chances: ScoredRows, untilt: Array) -> None:
        self._untilt = untilt
        self._chances = chances
        self.fit_seconds: list[float] = []

    def fit(self, costs: Array) -> list[Any]:
        gains = -costs.ravel() * self._untilt
        self._scores = self._chances.rescored(_expected_gains, gains)
        return [gains]

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return np.asarray(self._scores.total(function, *arguments))


def _expected_gains(chances: Array, gains: Array) -> Array:
    return np.asarray(np.einsum("ij,j->i", chances, gains))


def fit_plug_in(problem: Problem) -> PostResult:
    plan = problem.plan
    models, chances = cell_chances(problem)
    n_cells = chances.table.totals.size
    # Class weights tilt the learner's chances, and the costs would count them a second time.
    class_weights = problem.learner.class_weights
    untilt = np.resize(1 / np.where(class_weights > 0, class_weights, 1.0), n_cells)

    oracle = CutoffOracle(_PlugInTrainer(chances, untilt), plan.measured, shares=np.ones(1))
    with Progress() as progress:
        result = DecisionTask(oracle, problem.parity, plan).driver(_SETTINGS).fit(progress)
    gains = [np.zeros(n_cells) if member.model is None else member.model for member in result.members]
    form = Form(
        estimators=[model.of_cells for model in models],
        scorers=[model.of_labels for model in models],
        fold_shares=plan.shares,
        cutoffs=np.array([member.cutoff for member in result.members]),
        weights=np.array([member.weight for member in result.members]),
        cell_gains=np.array(gains),
        known_cells=[model.known_cells for model in models],
    )
    return PostResult(
        form,
        result.status,
        result.means,
        result.plain_means,
        result.constraints,
        problem.parity,
        plan.rows,
        plan.measured_on,
    )
