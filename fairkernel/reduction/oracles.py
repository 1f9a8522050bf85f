"""A learner that gives scores, as an oracle: each cut-off on them is one more classifier for free."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.limits import Bound
from fairkernel.learners.trainer import Trainer
from fairkernel.reduction.aiming import aimed
from fairkernel.reduction.cutoffs import Grid, measure_grid
from fairkernel.reduction.pool import CONSTANT
from fairkernel.reduction.result import Member
from fairkernel.reduction.search import Solution

EVEN_ODDS = 0.5


class _Fit(NamedTuple):
    """What one call of the oracle made."""

    models: list[Any]  # one per fold, or none for a constant
    cutoffs: Array  # one for each row of the answer


def _probability_sums(cells: Cells, scores: Array, log_odds: bool) -> Array:
    return cells.sums(expit(scores) if log_odds else scores)


class CutoffOracle:
    """Fits for the search's costs, and answers with the weight that each cut-off selects in each cell.

    `measured` is the table of the measured rows, and `shares` are the folds' shares of them. `cutoff` is the one
    probability at which to cut, or None to offer many. `with_scores` adds the sums of the probabilities.
    """

    def __init__(
        self,
        trainer: Trainer,
        measured: CellTable,
        shares: Array,
        cutoff: float | None = None,
        with_scores: bool = False,
    ) -> None:
        self._trainer = trainer
        self._measured = measured
        self._shares = shares
        self._cutoff = cutoff
        self._with_scores = with_scores
        self._fits = {CONSTANT: _Fit([], np.array([np.inf, -np.inf]))}
        self._n_calls = 0
        self.fit_seconds: list[float] = []
        self._aims: list[Bound] = []  # on overall rates, which one cut-off alone must meet

    def __call__(self, costs: Array) -> Array:
        fit, sums = self._answer(costs)
        self._fits[self._n_calls] = fit
        self._n_calls += 1
        return sums

    def aim_at(self, constraints: Constraints) -> None:
        """From now on, also offer cut-offs that meet these limits alone."""
        self._aims = [bound for bound in constraints.bounds if bound.is_overall]

    def plain_means(self, costs: Array) -> Array:
        """The cell means of the best classifier for these costs. It is no answer, but its fit serves the next."""
        _, sums = self._answer(costs)
        best = sums[np.tensordot(sums, costs, costs.ndim).argmin()]
        return self._measured.means(best).ravel()

    @property
    def models(self) -> list[Any]:
        return [model for fit in self._fits.values() for model in fit.models]

    def members(self, solution: Solution) -> list[Member]:
        """The solution's classifiers. The folds of a fit share its weight."""
        members = []
        for (call, row), weight in zip(solution.members, solution.weights.tolist(), strict=True):
            fit = self._fits[call]
            cutoff = float(fit.cutoffs[row])
            shared = zip(fit.models, self._shares.tolist(), strict=True) if fit.models else [(None, 1.0)]
            members += [Member(model, weight * share, cutoff) for model, share in shared]
        return members

    def release_rows(self) -> None:
        """Keep the fitted models only. There can be no further call."""
        del self._trainer

    def _answer(self, costs: Array) -> tuple[_Fit, Array]:
        row_costs = costs.sum(axis=0) if self._with_scores else costs
        models = self._trainer.fit(row_costs)
        self.fit_seconds = self._trainer.fit_seconds
        if not models:  # the costs agree in sign, so a constant is best
            everybody = bool((row_costs * self._measured.totals).sum() < 0)
            sums = np.broadcast_to(self._measured.totals * everybody, (1, *costs.shape))
            return _Fit([], np.array([-np.inf if everybody else np.inf])), sums
        cutoffs, sums = self._distinct(self._grid())
        if self._with_scores:
            scores = self._trainer.measure(_probability_sums, self._trainer.log_odds)
            sums = np.stack(np.broadcast_arrays(sums, scores), axis=1)
        return _Fit(models, cutoffs), sums

    def _natural_cutoff(self) -> float:
        probability = self._cutoff or EVEN_ODDS
        return float(logit(probability)) if self._trainer.log_odds else probability

    def _grid(self) -> Grid:
        trainer = self._trainer
        if self._cutoff is None:
            grid = measure_grid(
                trainer.measure, self._natural_cutoff(), not trainer.log_odds, self._measured.totals.size
            )
            return aimed(grid, self._aims, self._measured, trainer.measure) if self._aims else grid
        cutoffs = np.array([self._natural_cutoff()])
        return Grid(cutoffs, trainer.measure(Cells.sums_above, cutoffs))

    def _distinct(self, grid: Grid) -> Grid:
        """Of the cut-offs that select the same rows, the one nearest the learner's own."""
        nearest_first = np.argsort(np.abs(grid.cutoffs - self._natural_cutoff()), kind="stable")
        selected = grid.sums.sum(axis=(1, 2, 3))
        _, firsts = np.unique(selected[nearest_first], return_index=True)
        kept = nearest_first[firsts]
        return Grid(grid.cutoffs[kept], grid.sums[kept])
