"""A learner that gives scores, as an oracle: each cut-off on them is one more classifier for free."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.learners.trainer import Trainer
from fairkernel.reduction.cutoffs import Grid, measure_grid


class PluginTrainer:
    """The best rule for any costs follows from each row's chances of being in each cell, with no fit."""

    log_odds = True

    def __init__(self, cells: Cells, chances: Array) -> None:
        self._cells = cells
        self._chances = chances
        self.fit_seconds: list[float] = []

    def fit(self, costs: Array) -> list[Any]:
        gains = -costs.ravel()
        self._scores = np.einsum("ij,j->i", self._chances, gains)
        return [gains]

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return function(self._cells, self._scores, *arguments)


def _probability_sums(cells: Cells, scores: Array, log_odds: bool) -> Array:
    return cells.sums(expit(scores) if log_odds else scores)


@dataclass
class Answer:
    models: list[Any]  # none for a constant
    cutoffs: Array


class CutoffOracle:
    """`cutoff` is the one probability at which to cut, or None to offer many."""

    def __init__(self, trainer: Trainer, totals: Array, cutoff: float | None) -> None:
        self.trainer, self._totals, self._cutoff = trainer, totals, cutoff
        self.answers: list[Answer] = []

    def __call__(self, costs: Array) -> Array:
        with_scores = costs.ndim == 4
        row_costs = costs.sum(axis=0) if with_scores else costs
        fitted = self.trainer.fit(row_costs)
        if not fitted:  # the costs agree in sign, so a constant is best
            everybody = bool((row_costs * self._totals).sum() < 0)
            self.answers.append(Answer([], np.array([-np.inf if everybody else np.inf])))
            return np.broadcast_to(self._totals * everybody, costs.shape)
        cutoffs, sums = self._grid(row_costs.size)
        # Of the cut-offs that select the same rows, keep the one nearest the learner's own.
        order = np.argsort(np.abs(cutoffs - self._natural()), kind="stable")
        kept = order[np.unique(sums.sum(axis=(1, 2, 3))[order], return_index=True)[1]]
        self.answers.append(Answer(fitted, cutoffs[kept]))
        if not with_scores:
            return sums[kept]
        scores = self.trainer.measure(_probability_sums, self.trainer.log_odds)
        return np.stack(np.broadcast_arrays(sums[kept], scores), axis=1)

    def plain_means(self, costs: Array) -> Array:
        """The cell means of the best classifier for these costs. It is no answer, but its fit serves the next."""
        sums = CutoffOracle(self.trainer, self._totals, self._cutoff)(costs).reshape(-1, *costs.shape)
        best = sums[np.tensordot(sums, costs, costs.ndim).argmin()]
        return np.asarray(best / np.where(self._totals > 0, self._totals, 1.0)).ravel()

    def _natural(self) -> float:
        cutoff = self._cutoff or 0.5
        return float(logit(cutoff)) if self.trainer.log_odds else cutoff

    def _grid(self, n_cells: int) -> Grid:
        if self._cutoff is None:
            return measure_grid(self.trainer.measure, self._natural(), not self.trainer.log_odds, n_cells)
        cutoffs = np.array([self._natural()])
        return Grid(cutoffs, self.trainer.measure(Cells.sums_above, cutoffs))


def members_of(
    answers: list[Answer], members: list[tuple[int, int]], weights: Array, shares: Array
) -> list[tuple[Any, float, float]]:
    """A mixture as (model or None for a constant, cut-off, weight). A fit's folds take these `shares` of its weight."""
    result = []
    for (call, row), weight in zip(members, weights.tolist(), strict=True):
        answer = answers[call] if call >= 0 else Answer([], np.array([np.inf, -np.inf]))
        cutoff = float(answer.cutoffs[row])
        if len(answer.models) > 1:
            result += [(model, cutoff, weight * share) for model, share in zip(answer.models, shares, strict=True)]
        else:
            result.append((answer.models[0] if answer.models else None, cutoff, weight))
    return result
