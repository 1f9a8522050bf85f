"""The compiled logistic learner, fitted for one set of costs after another."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.shards import Shards
from fairkernel.learners.far_rows import FarRows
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
    far: FarRows | None

    @classmethod
    def of(cls, rows: Rows) -> "Designs":
        matrices = as_matrices(rows)
        shift = common_shift(matrices)
        shards = designs_of(matrices, shift)
        return cls(shards, shift, any(shards.map(_is_sparse).collect()), FarRows.among(matrices, shards))

    @property
    def choices(self) -> list[Shards[DesignShard]]:
        """All the rows, and then the usual ones if some lie far out."""
        return [self.shards] if self.far is None else [self.shards, self.far.usual]

    def newton(self, settings: LogisticSettings) -> Newton:
        return Newton(settings, self.shift, self.is_sparse)

    def best_fit(self, fits: Sequence[Callable[[], Array]], targets: Array, *, is_own: bool) -> Array:
        """Of one fit on each of the `choices`. The other arguments are as in `FarRows.better_fit`."""
        with serial_blas():
            return fits[0]() if self.far is None else self.far.better_fit(fits[0], fits[1], targets, is_own=is_own)

    def fit_alone(self, settings: LogisticSettings, objective: Objective) -> Array:
        """The weights and intercept for X itself, where no other fit follows that could share a Hessian."""

        def fit(shards: Shards[DesignShard]) -> Array:
            newton = self.newton(settings)
            return newton.original(newton.fit(SummedLoss(shards, objective), None, LOSS_PRECISION))

        return self.best_fit([partial(fit, shards) for shards in self.choices], objective.targets, is_own=True)


def _scored(shard: DesignShard, coef: Array) -> tuple[Cells, Array]:
    return shard.cells, shard.design.unshifted_margins(coef)


def _measure(scored: tuple[Cells, Array], function: Callable[..., Array], *arguments: Any) -> Array:
    return function(*scored, *arguments)


class _Series:
    """Fits on the same rows. Each starts where the earlier ones suggest."""

    def __init__(self, newton: Newton, shards: Shards[DesignShard], table: CellTable, mean_weight: float) -> None:
        self._newton = newton
        self._shards = shards
        totals = table.totals
        lightest = totals[totals > 0].min() / totals.sum()
        n_rows = max(table.n_rows, totals.sum())
        loosest = _LOOSEST_PRECISION * min(n_rows / (_AMPLE_ROWS_PER_COLUMN * newton.size), 1.0) ** 2
        self._precision = max(min(_PRECISION_PER_SHARE * float(lightest), loosest), _PLAIN_PRECISION)
        self._plain_precision = float(np.clip(_PLAIN_PRECISION_IN_ROWS / n_rows, LOSS_PRECISION, _PLAIN_PRECISION))
        self._earlier = EarlierFits(totals, mean_weight)

    def fit(self, objective: Objective) -> Array:
        """The weights and intercept for X itself."""
        loss = SummedLoss(self._shards, objective)
        if self._earlier:
            start = self._earlier.predict(objective)
            parameters = self._newton.fit_roughly(loss, start, self._precision, _LEEWAY_IF_FAR)
        else:
            parameters = self._newton.fit_roughly(loss, None, self._plain_precision)
        self._earlier.add(objective, parameters)
        return self._newton.original(parameters)


class LogisticTrainer:
    """`export` wraps a fit's weights and intercept."""

    log_odds = True

    def __init__(
        self, settings: LogisticSettings, part: Part, export: Callable[[Array], CutoffClassifier], mean_weight: float
    ) -> None:
        self._part = part
        self._export = export
        self._mean_weight = mean_weight
        self._totals = part.train.table.totals
        self._designs = designs = Designs.of(part.train)
        self._series = [
            _Series(designs.newton(settings), shards, part.train.table, mean_weight) for shards in designs.choices
        ]
        self._delivered = EarlierFits(self._totals, mean_weight)
        self._scored: Shards[tuple[Cells, Array]] | None = None
        self.fit_seconds: list[float] = []

    @cached_property
    def _measured(self) -> Shards[DesignShard]:
        is_training = self._part.measured is self._part.train
        return self._designs.shards if is_training else designs_of(self._part.measured, self._designs.shift)

    def fit(self, costs: Array) -> list[CutoffClassifier]:
        objective = Objective.priced(costs, self._totals, self._mean_weight)
        if objective is None:
            return []
        self._coef = self._solve(objective)
        self._scored = None
        return [self._export(self._coef)]

    def _solve(self, objective: Objective) -> Array:
        if (known := self._delivered.recall(objective)) is not None:
            return known
        started = time.perf_counter()
        fits = [partial(series.fit, objective) for series in self._series]
        coef = self._designs.best_fit(fits, objective.targets, is_own=not self._delivered)
        self.fit_seconds.append(time.perf_counter() - started)
        self._delivered.add(objective, coef)
        return coef

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        if self._scored is None:
            self._scored = self._measured.map(_scored, self._coef)
        return np.asarray(self._scored.total(_measure, function, *arguments))
