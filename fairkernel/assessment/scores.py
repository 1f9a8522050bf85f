"""Scores: cut-offs in their own precision, and their sums per cell and calibration bin."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.sums import Sums, confusion_sums
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen, numbers, one_column
from fairkernel.data.groups import Layout, combine
from fairkernel.data.quantiles import ROUNDING
from fairkernel.kernels import score_sums
from fairkernel.kernels.moments import LOG_LOSS_FLOOR
from fairkernel.support.threads import sum_blocks

CALIBRATION_BINS = 10
MOST_BINS = 100  # percentiles; a row's bin is held in one byte
_N_SUMS = 4  # weight, score, squared error and log-loss


class Scores(NamedTuple):
    values: Array  # float64
    precision: type[np.floating[Any]]  # the type that they came in

    @classmethod
    def read(cls, y_score: Any) -> "Scores":
        column = np.asarray(one_column(y_score, "y_score"))
        is_narrow = column.dtype.type in (np.float16, np.float32)
        return cls(numbers(column, "y_score"), column.dtype.type if is_narrow else np.float64)

    def rounded(self, cutoffs: Any) -> Array:
        """The cut-offs as the scores' type holds them. A float32 0.8 is above 0.8, but must not pass that cut-off."""
        wide = np.asarray(cutoffs, np.float64)
        if self.precision is np.float64:
            return wide
        with np.errstate(over="ignore"):
            narrow = wide.astype(self.precision).astype(np.float64)
        return np.where(np.isfinite(narrow), narrow, wide)


@dataclass(frozen=True)
class ScoredRows:
    """What the metrics of scores are computed from, when they are asked for."""

    cells: Cells
    scores: Scores
    people: Array | None = None  # `person_totals`, if the rows have ids

    @classmethod
    def of_predictions(
        cls, predictions: Array, slots: Array, weights: Array | None, layout: Layout, people: Array | None
    ) -> "ScoredRows":
        """A regression's rows, all in the first class. They are copied, since the caller may reuse their arrays."""
        codes = frozen(np.multiply(slots, layout.n_classes, dtype=np.int32))
        cells = Cells(codes, None if weights is None else frozen(weights.copy()), layout)
        return cls(cells, Scores(frozen(predictions.copy()), np.float64), people)

    def confusions(self, selected: Array) -> Sums:
        """The sums of selecting the rows of this mask."""
        cells = self.cells
        labels = frozen(cells.labels.astype(np.int8))
        decisions = frozen(selected.view(np.int8))
        return confusion_sums(labels, decisions, frozen(cells.slots), cells.weights, cells.layout, self.people)

    def sums(self, n_bins: int = CALIBRATION_BINS) -> Array:
        """`score_sums`'s table, of shape (stratum, group, label, bin, sum)."""
        if self.scores.precision is not np.float64:  # the kernel's edges are float64
            return self.sums_between(self.scores.rounded(np.arange(1, n_bins) / n_bins))
        table = self._sums(self.cells.codes, self.cells.size, n_bins)
        return table.reshape(*self.cells.shape, n_bins + 1, _N_SUMS)

    def quantiles(self, shares: Array) -> Array:
        """For each share, the lowest score that has at least so much of the weight at or below it."""
        values = self.scores.values
        weights = self.cells.weights
        if weights is None:
            positions = np.maximum(np.ceil(shares * len(values) * (1 - ROUNDING)).astype(np.int64) - 1, 0)
            return np.asarray(np.sort(values)[positions])
        order = values.argsort()
        below = weights[order].cumsum(dtype=np.longdouble)  # in doubles, a million weights of 0.1 drift too far
        return np.asarray(values[order[np.searchsorted(below, shares * below[-1] * (1 - ROUNDING))]])

    def parts(self, pooled: tuple[int, ...]) -> tuple[Array, tuple[int, int]]:
        """Each row's `2 * part + label`, and the parts' (stratum, group) shape, with the `pooled` axes merged."""
        shape = [1 if axis in pooled else size for axis, size in enumerate(self.cells.shape)]
        lookup = np.broadcast_to(np.arange(np.prod(shape), dtype=np.int32).reshape(shape), self.cells.shape)
        return lookup.ravel().take(self.cells.codes), (shape[0], shape[1])

    def log_loss_spreads(self) -> Array:
        """Per (stratum, group), the summed squared log-loss, and the summed log-loss of the other label."""
        values = self.scores.values
        chances = np.where(self.cells.labels, values, 1 - values)
        own, other = (-np.log(np.maximum(chance, LOG_LOSS_FLOOR)) for chance in (chances, 1 - chances))
        return np.stack([self.cells.sums(frozen(column)).sum(axis=-1) for column in (own**2, other)], axis=-1)

    def _sums(self, codes: Array, n_codes: int, n_bins: int) -> Array:
        columns = codes, self.scores.values, self.cells.weights
        return sum_blocks(score_sums, columns, shape=(n_codes, n_bins + 1, _N_SUMS))[0]

    def sums_between(self, edges: Array) -> Array:
        """Each row's bin is found here and made a part of its cell. A bin includes its upper edge."""
        values = self.scores.values
        n_bins = len(edges) + 1
        bins = np.zeros(len(values), np.int8)
        for edge in edges:
            bins += values > edge
        bins[(values < 0) | (values > 1)] = n_bins  # the last bin takes whatever is no probability
        codes = combine(frozen(bins), self.cells.codes, self.cells.size)
        table = self._sums(codes, (n_bins + 1) * self.cells.size, n_bins=1).sum(axis=1)
        by_bin: Array = table.reshape(n_bins + 1, *self.cells.shape, _N_SUMS)
        return np.moveaxis(by_bin, 0, -2)
