"""The compiled logistic learner for the reduction, on rows in memory or in Dask partitions."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.dask.partitions import Partitions
from fairkernel.learners.trainer import signed_weights
from fairkernel.linear.design import Design
from fairkernel.linear.logloss import LogLoss, Loss
from fairkernel.linear.newton import Newton
from fairkernel.rules.decisions import CutoffClassifier
from fairkernel.support.threads import serial_blas

_PRECISION = 1e-12  # of the loss; any looser, and row order could move rows across a cut-off


@dataclass(frozen=True)
class Shard:
    """Rows that lie together in one process."""

    design: Design
    cells: Cells

    def loss(self, cell_weights: Array) -> Loss:
        return LogLoss(self.design, self.cells.expand(cell_weights))

    def measurer(self, coef: Array) -> Callable[..., Array]:
        margins = self.design.margins(coef)
        return lambda function, *arguments: function(self.cells, margins, *arguments)


def _loss_on_worker(shard: Shard, cell_weights: Array, method: str, *arguments: Any) -> Array:
    with serial_blas():
        return np.asarray(getattr(shard.loss(cell_weights), method)(*arguments))


def _measure_on_worker(shard: Shard, coef: Array, *arguments: Any) -> Array:
    return shard.measurer(coef)(*arguments)


@dataclass(frozen=True)
class RemoteShards:
    """Shards on Dask workers. Only their sums come back."""

    partitions: Partitions

    def total(self, function: Callable[..., Array], *arguments: Any) -> Array:
        first, *others = self.partitions.map(function, *arguments).compute()
        return np.asarray(sum(others, first))

    def loss(self, cell_weights: Array) -> Loss:
        return _RemoteLoss(partial(self.total, _loss_on_worker, cell_weights))

    def measurer(self, coef: Array) -> Callable[..., Array]:
        return partial(self.total, _measure_on_worker, coef)


@dataclass(frozen=True)
class _RemoteLoss:
    call: Callable[..., Array]
    in_memory = False

    def column_counts(self) -> Array:
        return self.call("column_counts")

    def gradient_and_value(self, coef: Array) -> Array:
        return self.call("gradient_and_value", coef)

    def hessian(self, coef: Array, threshold: float) -> Array:
        return self.call("hessian", coef, threshold)

    def hessian_block(self, coef: Array, threshold: float, columns: Array) -> Array:
        return self.call("hessian_block", coef, threshold, columns)

    def hessian_root(self, coef: Array) -> Any:
        raise NotImplementedError("The rows stay on the workers.")

    def hessian_diagonal(self, coef: Array) -> Array:
        return self.call("hessian_diagonal", coef)

    def hessian_product(self, coef: Array, vector: Array) -> Array:
        return self.call("hessian_product", coef, vector)


class LogisticTrainer:
    """Each fit starts from the earlier one with the nearest weights. `export` wraps weights and intercept."""

    log_odds = True

    def __init__(
        self,
        newton: Newton,
        totals: Array,
        train: Shard | RemoteShards,
        measured: Shard | RemoteShards,
        export: Callable[[Array], CutoffClassifier],
        mean_weight: float,
    ) -> None:
        self._newton, self._totals, self._train, self._measured = newton, totals, train, measured
        self._export = export
        self._earlier: list[tuple[Array, Array]] = []
        self._mean_weight = mean_weight
        self.fit_seconds: list[float] = []

    def fit(self, costs: Array) -> list[CutoffClassifier]:
        if (weights := signed_weights(costs, self._totals)) is None:
            return []
        distances = [float((self._totals * (weights - other) ** 2).sum()) for other, _ in self._earlier]
        start = self._earlier[int(np.argmin(distances))][1] if distances else None
        if start is not None and min(distances) == 0:
            parameters = start
        else:
            started = time.perf_counter()
            with serial_blas():
                parameters = self._newton.fit(self._train.loss(weights * self._mean_weight), start, _PRECISION)
            self._earlier.append((weights, parameters))
            self.fit_seconds.append(time.perf_counter() - started)
        self._coef = self._newton.coef(parameters)
        self._measure: Callable[..., Array] | None = None
        return [self._export(self._newton.original(parameters))]

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        if self._measure is None:
            self._measure = self._measured.measurer(self._coef)
        return self._measure(function, *arguments)
