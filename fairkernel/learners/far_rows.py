"""Logistic fits that a few far rows cannot spoil.

The log-loss has no ceiling, so one row with a code like -999,999 can hold a coefficient at 0. Such rows are left out
of a fit unless the fit with them is as good by the Brier score, to which no row adds more than its weight.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.features import stacked_rows
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.shards import Shards
from fairkernel.linear.design import strided_sample
from fairkernel.linear.sketch import RANGE_ROWS, UsualRange, drawn_rows, row_draws
from fairkernel.linear.summed_loss import DesignShard

Fit = Callable[[], Array]  # gives the weights and intercept for X itself: one row, or a row for each class

_CANDIDATE_ROWS = 8 * RANGE_ROWS  # so that the sample is full even if rows repeat
_NEGLIGIBLE = 0.005  # of the Brier score. That is about the search's default precision


class FarRows(NamedTuple):
    positions: Shards[Array]
    whole: Shards[DesignShard]
    usual: Shards[DesignShard]  # the same rows, with no weight on the far ones

    @classmethod
    def among(cls, matrices: Rows, designs: Shards[DesignShard]) -> "FarRows | None":
        """None if there are none. Neither the rows' order nor their repeats change the answer."""
        # A sample by position is much quicker to draw, and with half the reach it rules most data out.
        roughly = UsualRange.of(stacked_rows(matrices.shards.map(_strided).collect()))
        if not designs.map(_far_positions, roughly._replace(reaches=roughly.reaches / 2)).total(len):
            return None
        draws, samples = zip(*matrices.shards.map(_lowest_draws, designs).collect(), strict=True)
        _, firsts = np.unique(np.concatenate(draws), return_index=True)
        usual_range = UsualRange.of(stacked_rows(list(samples))[firsts[:RANGE_ROWS]])
        positions = designs.map(_far_positions, usual_range).keep()
        return cls(positions, designs, designs.map(_without, positions)) if positions.total(len) else None

    def better_fit(self, fit_whole: Fit, fit_usual: Fit, targets: Array, *, is_own: bool) -> Array:
        """The coefficients of one of the two fits. `targets` are as in `SoftmaxLoss`.

        If the far rows have little to gain, the fit with them is spared, unless it is the learner's own.
        """
        without = fit_usual()
        score, far_score = self.whole.total(_brier_scores, self.positions, targets, without)
        if not is_own and far_score <= _NEGLIGIBLE * score:
            return without
        with_them = fit_whole()
        their_score, _ = self.whole.total(_brier_scores, self.positions, targets, with_them)
        return with_them if their_score <= (1 + _NEGLIGIBLE) * score else without


def _strided(shard: Shard) -> Any:
    return strided_sample(shard.X)


def _lowest_draws(shard: Shard, rows: DesignShard) -> tuple[Array, Any]:
    """A shard's part of the sample: its draws, and the rows of X."""
    draws = row_draws(rows.design)
    if rows.cells.weights is not None:
        draws += rows.cells.weights == 0  # these come last
    candidates = drawn_rows(draws, _CANDIDATE_ROWS) if len(draws) > _CANDIDATE_ROWS else np.arange(len(draws))
    lowest, firsts = np.unique(draws[candidates], return_index=True)
    return lowest[:RANGE_ROWS], shard.X[candidates[firsts[:RANGE_ROWS]]]


def _far_positions(shard: DesignShard, usual_range: UsualRange) -> Array:
    far = usual_range.far_rows(shard.design)
    return far if shard.cells.weights is None else far[shard.cells.weights[far] > 0]


def _without(shard: DesignShard, positions: Array) -> DesignShard:
    cells = shard.cells
    weights = np.ones(len(cells)) if cells.weights is None else cells.weights.copy()
    weights[positions] = 0.0
    return DesignShard(shard.design, replace(cells, weights=frozen(weights)))


def _brier_scores(shard: DesignShard, far: Array, targets: Array, coef: Array) -> Array:
    """Of all rows, and of the far ones. Two classes may have one row of coefficients, for the second."""
    design, cells = shard
    margins = list(map(design.unshifted_margins, np.atleast_2d(coef)))
    if len(margins) == 1:
        margins.insert(0, np.zeros(len(cells)))
    chances = softmax(np.array(margins), axis=0)
    scores = (targets.T.take(cells.codes, axis=1) * (1 - 2 * chances + (chances**2).sum(axis=0))).sum(axis=0)
    if cells.weights is not None:
        scores *= cells.weights
    return np.array([scores.sum(), scores[far].sum()])
