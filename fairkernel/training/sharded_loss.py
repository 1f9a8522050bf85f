"""The loss of a logistic run over all shards, and the samples of the training rows that steer it."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import Rows
from fairkernel.data.shards import Shards
from fairkernel.learners.far_rows import FarRows
from fairkernel.linear.boundary import BoundaryLoss, CellDesign
from fairkernel.linear.design import Design
from fairkernel.linear.objective import Objective
from fairkernel.linear.sketch import drawn_rows, row_draws
from fairkernel.linear.summed_loss import DesignShard, SummedLoss
from fairkernel.training.sharded import Margins, ShardedDesign

_WIDTH_SAMPLE = 1024  # rows that show the size of the margins


class _Drawn(NamedTuple):
    """One shard's rows with their draws. A sample is the rows of all shards whose draws are lowest."""

    rows: CellDesign
    draws: Array
    lowest: Array  # the positions of this shard's lowest draws, in their order

    def sample(self, highest_draw: float) -> Array:
        return np.asarray(self.lowest[self.draws[self.lowest] <= highest_draw])


class TrainingRows:
    """Makes the losses of a run."""

    def __init__(self, matrices: Rows, design: ShardedDesign) -> None:
        self._totals = design.table.totals
        self._drawn = design.shards.map(_drawn).keep()
        are_sparse, lowest = zip(*self._drawn.map(_summary).collect(), strict=True)
        self.sparse: bool = any(are_sparse)
        draws = np.sort(np.concatenate(lowest))[:_WIDTH_SAMPLE]
        self._highest_draw = draws[-1]
        self.far = FarRows.among(matrices, design.shards.map(_design_shard))

    def loss(self, objective: Objective, left_out: Shards[Array] | None = None) -> "ShardedLoss":
        """Of the rows' own labels, and without the rows at these positions."""
        totals = self._totals if left_out is None else self._totals - self._drawn.total(_totals_at, left_out)
        losses = self._drawn.map(_loss, objective, left_out, self._highest_draw)
        return ShardedLoss(losses, float((objective.weights * totals).sum()), self.sparse)


class ShardedLoss(SummedLoss):
    """`BoundaryLoss` for all shards together."""

    sampled_margins: Array  # at the latest gradient, with which they come back

    def __init__(self, losses: Shards[Any], total_weight: float, sparse: bool) -> None:
        self._losses = losses
        self.in_memory = losses.is_local
        self.total_weight = total_weight
        self.sparse = sparse

    def gradient_and_value(self, coef: Array) -> Array:
        sums, margins = zip(*self._losses.map(_gradient_and_sample, coef).collect(), strict=True)
        self.sampled_margins = np.concatenate(margins)
        return np.asarray(sum(sums[1:], sums[0]))

    def margins(self, coef: Array) -> Margins:
        return self._losses.map(BoundaryLoss.margins_at, coef)

    def with_band(self, coef: Array, width: float, gain: float) -> "ShardedLoss":
        """For Hessians at these coefficients, with `gain` more curvature within `width` of the boundary."""
        return ShardedLoss(self._losses.map(BoundaryLoss.with_band, coef, width, gain), self.total_weight, self.sparse)

    def total_curvature(self) -> float:
        """Of a loss from `with_band`."""
        return float(self._losses.total(_total_curvature))

    def curvature_among(self) -> "CurvatureAmong":
        """Of a loss from `with_band`."""
        return CurvatureAmong(self._losses.map(_with_roots))


class CurvatureAmong:
    def __init__(self, shards: Shards[tuple[Design, Array]]) -> None:
        self._shards = shards

    def __call__(self, directions: list[Array]) -> Array:
        """(k, k): the Hessian among k directions of the coefficients."""
        return np.asarray(self._shards.total(_curvature_among, directions))


def _drawn(rows: CellDesign) -> _Drawn:
    draws = row_draws(rows.design)
    lowest = drawn_rows(draws, _WIDTH_SAMPLE)
    return _Drawn(rows, draws, lowest[draws[lowest].argsort()])


def _summary(shard: _Drawn) -> tuple[bool, Array]:
    return shard.rows.design.sparse, shard.draws[shard.lowest]


def _design_shard(rows: CellDesign) -> DesignShard:
    return DesignShard(rows.design, rows.cells)


def _totals_at(shard: _Drawn, positions: Array) -> Array:
    cells = shard.rows.cells
    return cells.take(positions).totals if len(positions) else np.zeros(cells.shape)


def _loss(shard: _Drawn, objective: Objective, left_out: Array | None, highest_draw: float) -> BoundaryLoss:
    signed_weights = objective.packed(shard.rows.cells)
    if left_out is not None:
        signed_weights[left_out] = 0.0
    return BoundaryLoss(shard.rows.design, signed_weights, shard.draws, shard.sample(highest_draw))


def _gradient_and_sample(loss: BoundaryLoss, coef: Array) -> tuple[Array, Array]:
    return loss.gradient_and_value(coef), loss.margins[loss.sample]


def _total_curvature(loss: BoundaryLoss) -> float:
    return float(loss.curvatures().sum())


def _with_roots(loss: BoundaryLoss) -> tuple[Design, Array]:
    return loss.design, np.sqrt(loss.curvatures())


def _curvature_among(shard: tuple[Design, Array], directions: list[Array]) -> Array:
    design, roots = shard
    changes = np.array([roots * design.margins(one) for one in directions])
    return np.asarray(changes @ changes.T)
