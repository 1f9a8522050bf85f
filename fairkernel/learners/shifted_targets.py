"""Regression targets moved up or down in each cell, within the range that the learner takes."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.learners.copies import estimators_within, settings_of

_LOSS_SETTINGS = ("loss", "criterion", "objective", "loss_function")
_POSITIVE_LOSSES = ("poisson", "gamma", "tweedie", "squaredlog")
_LEAST_FACTOR = 0.05  # a gamma loss refuses 0, and is swamped by targets near it


def needs_positive_targets(estimator: Any) -> bool:
    """Whether it, or a model in it, names such a loss or transforms its targets, as by a logarithm."""
    for part in estimators_within(estimator):
        settings = settings_of(part)
        names = " ".join([type(part).__name__, *(str(settings.get(key)) for key in _LOSS_SETTINGS)]).lower()
        if any(loss in names for loss in _POSITIVE_LOSSES) or (hasattr(part, "predict") and settings.get("func")):
            return True
    return False


def added(target: Array, cells: Cells, shifts: Array) -> Array:
    """Each target plus its cell's shift. `shifts` is (n_cells,)."""
    return np.asarray(target + shifts.take(cells.codes))


def scaled(target: Array, cells: Cells, shifts: Array) -> Array:
    """Targets that are not negative, times a positive factor for each cell. Each stratum keeps its mean."""
    sums = cells.sums(target)
    stratum_sums = sums.sum(axis=(1, 2), keepdims=True)
    stratum_totals = cells.totals.sum(axis=(1, 2), keepdims=True)
    factors = np.maximum(1 + shifts.reshape(cells.shape) * _ratio(stratum_totals, stratum_sums), _LEAST_FACTOR)
    factors *= _ratio(stratum_sums, (factors * sums).sum(axis=(1, 2), keepdims=True))
    return np.asarray(target * factors.take(cells.codes))


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(np.divide(top, bottom, out=np.ones_like(top), where=bottom > 0))
