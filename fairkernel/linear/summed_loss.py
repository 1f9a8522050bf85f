"""The log-loss of rows that lie in shards."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.shards import Shards
from fairkernel.linear.design import Design
from fairkernel.linear.logloss import LogLoss
from fairkernel.linear.objective import Objective
from fairkernel.support.threads import serial_blas


class DesignShard(NamedTuple):
    design: Design
    cells: Cells


def _loss(shard: DesignShard, objective: Objective) -> LogLoss:
    return LogLoss(shard.design, objective.packed(shard.cells))


def _call_serially(loss: LogLoss, method: Callable[..., Array], *arguments: Any) -> Array:
    with serial_blas():  # the shard may lie in another process
        return method(loss, *arguments)


class SummedLoss:
    """The log-loss of all shards. Only its sums leave them."""

    def __init__(self, shards: Shards[DesignShard], objective: Objective) -> None:
        self._losses = shards.map(_loss, objective)
        self.in_memory = shards.is_local

    @classmethod
    def of_parts(cls, losses: Shards[LogLoss]) -> "SummedLoss":
        summed = cls.__new__(cls)
        summed._losses, summed.in_memory = losses, losses.is_local
        return summed

    def _total(self, method: Callable[..., Array], *arguments: Any) -> Array:
        return np.asarray(self._losses.total(_call_serially, method, *arguments))

    def column_counts(self) -> Array:
        return self._total(LogLoss.column_counts)

    def gradient_and_value(self, coef: Array) -> Array:
        return self._total(LogLoss.gradient_and_value, coef)

    def hessian(self, coef: Array, threshold: float) -> Array:
        return self._total(LogLoss.hessian, coef, threshold)

    def cautious_hessian(self, coef: Array) -> Array:
        return self._total(LogLoss.cautious_hessian, coef)

    def hessian_block(self, coef: Array, threshold: float, columns: Array) -> Array:
        return self._total(LogLoss.hessian_block, coef, threshold, columns)

    def hessian_diagonal(self, coef: Array) -> Array:
        return self._total(LogLoss.hessian_diagonal, coef)

    def hessian_product(self, coef: Array, vector: Array) -> Array:
        return self._total(LogLoss.hessian_product, coef, vector)

    def hessian_root(self, coef: Array) -> Any:
        return self._losses.only().hessian_root(coef)
