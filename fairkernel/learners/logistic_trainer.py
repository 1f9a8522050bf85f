"""The compiled logistic learner, fitted for one set of costs after another."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.shards import Shards
from fairkernel.learners.learner import Part
from fairkernel.linear.design import Design, choose_shift
from fairkernel.linear.earlier_fits import EarlierFits
from fairkernel.linear.matrix import design_matrix
from fairkernel.linear.newton import LOSS_PRECISION, LogisticSettings, Newton
from fairkernel.linear.objective import Objective
from fairkernel.linear.summed_loss import DesignShard, SummedLoss
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.support.threads import serial_blas

# How precisely a fit is solved, as a share of its loss.
_PLAIN_PRECISION = 1e-9  # the first fit is the user's own model, and is delivered if no limit binds
_PLAIN_PRECISION_IN_ROWS = 5e-6  # of one row's loss, so that a lone outlier shows among any number of rows
_LOOSEST_PRECISION = 5e-4  # later ones steer the search. Any looser, and it needs more of them
_AMPLE_ROWS_PER_COLUMN = 20  # with fewer, the last of the loss still moves single rows across the cut-off
_PRECISION_PER_SHARE = 0.02  # of the lightest cell, whose rates count as much as any other's, but whose loss does not
_LEEWAY_IF_FAR = 20  # on that precision. After a long step of the multipliers, the next fits will lie elsewhere anyway


def common_shift(rows: Rows) -> Array:
    """What to take off the columns in every shard, judged by the largest."""
    _, shift = max(rows.shards.map(_proposed_shift).collect(), key=lambda proposal: proposal[0])
    return shift


def _proposed_shift(shard: Shard) -> tuple[int, Array]:
    return len(shard.cells), choose_shift(shard.X)


def designs_of(rows: Rows, shift: Array) -> Shards[DesignShard]:
    return rows.shards.map(_design, shift).keep()


def _design(shard: Shard, shift: Array) -> DesignShard:
    return DesignShard(Design(design_matrix(shard.X), shift), shard.cells)


def as_matrices(rows: Rows) -> Rows:
    return rows.map(_as_matrix)


def _as_matrix(shard: Shard) -> Shard:
    return Shard(design_matrix(shard.X), shard.cells)


def _is_sparse(shard: DesignShard) -> bool:
    return shard.design.sparse


class Designs(NamedTuple):
    """Rows as the logistic solvers read them."""

    shards: Shards[DesignShard]
    shift: Array
    is_sparse: bool

    @classmethod
    def of(cls, rows: Rows) -> "Designs":
        matrices = as_matrices(rows)
        shift = common_shift(matrices)
        shards = designs_of(matrices, shift)
        return cls(shards, shift, any(shards.map(_is_sparse).collect()))


def _scored(shard: DesignShard, coef: Array) -> tuple[Cells, Array]:
    return shard.cells, shard.design.margins(coef)


def _measure(scored: tuple[Cells, Array], function: Callable[..., Array], *arguments: Any) -> Array:
    return function(*scored, *arguments)


class LogisticTrainer:
    """Each fit starts where the earlier ones suggest. `export` wraps its weights and intercept."""

    log_odds = True

    def __init__(
        self, settings: LogisticSettings, part: Part, export: Callable[[Array], CutoffClassifier], mean_weight: float
    ) -> None:
        self._part = part
        self._export = export
        self._mean_weight = mean_weight
        self._totals = part.train.table.totals
        designs = Designs.of(part.train)
        self._shift = designs.shift
        self.train = designs.shards
        self.newton = Newton(settings, designs.shift, designs.is_sparse)
        lightest = self._totals[self._totals > 0].min() / self._totals.sum()
        n_rows = max(part.train.table.n_rows, self._totals.sum())
        loosest = _LOOSEST_PRECISION * min(n_rows / (_AMPLE_ROWS_PER_COLUMN * self.newton.size), 1.0) ** 2
        self._precision = max(min(_PRECISION_PER_SHARE * float(lightest), loosest), _PLAIN_PRECISION)
        self._plain_precision = float(np.clip(_PLAIN_PRECISION_IN_ROWS / n_rows, LOSS_PRECISION, _PLAIN_PRECISION))
        self._earlier = EarlierFits(self._totals, mean_weight)
        self._scored: Shards[tuple[Cells, Array]] | None = None
        self.fit_seconds: list[float] = []

    @cached_property
    def measured(self) -> Shards[DesignShard]:
        is_training = self._part.measured is self._part.train
        return self.train if is_training else designs_of(self._part.measured, self._shift)

    def fit(self, costs: Array) -> list[CutoffClassifier]:
        objective = Objective.priced(costs, self._totals, self._mean_weight)
        if objective is None:
            return []
        self.parameters = self._solve(objective)
        self._scored = None
        return [self._export(self.newton.original(self.parameters))]

    def fit_alone(self, costs: Array) -> list[CutoffClassifier]:
        """`fit`, where no other follows that could share the cost of a Hessian of all rows."""
        objective = Objective.priced(costs, self._totals, self._mean_weight)
        if objective is None:
            return []
        with serial_blas():
            parameters = self.newton.fit(SummedLoss(self.train, objective), None, LOSS_PRECISION)
        return [self._export(self.newton.original(parameters))]

    def _solve(self, objective: Objective) -> Array:
        if (known := self._earlier.recall(objective)) is not None:
            return known
        started = time.perf_counter()
        loss = SummedLoss(self.train, objective)
        with serial_blas():
            if self._earlier:
                start = self._earlier.predict(objective)
                parameters = self.newton.fit_roughly(loss, start, self._precision, _LEEWAY_IF_FAR)
            else:
                parameters = self.newton.fit_roughly(loss, None, self._plain_precision)
        self.fit_seconds.append(time.perf_counter() - started)
        self._earlier.add(objective, parameters)
        return parameters

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        if self._scored is None:
            self._scored = self.measured.map(_scored, self.newton.coef(self.parameters))
        return np.asarray(self._scored.total(_measure, function, *arguments))
