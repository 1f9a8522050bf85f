"""Scores: cut-offs in their own precision, and their sums per cell and calibration bin."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen, numbers, one_column
from fairkernel.data.groups import combine
from fairkernel.kernels import score_sums
from fairkernel.support.threads import sum_blocks

CALIBRATION_BINS = 10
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

    def sums(self) -> Array:
        """`score_sums`'s table, of shape (stratum, group, label, bin, sum)."""
        if self.scores.precision is not np.float64:
            return self._sums_by_rounded_edges()
        table = self._sums(self.cells.codes, self.cells.size, CALIBRATION_BINS)
        return table.reshape(*self.cells.shape, CALIBRATION_BINS + 1, _N_SUMS)

    def _sums(self, codes: Array, n_codes: int, n_bins: int) -> Array:
        columns = codes, self.scores.values, self.cells.weights
        return sum_blocks(score_sums, columns, shape=(n_codes, n_bins + 1, _N_SUMS))[0]

    def _sums_by_rounded_edges(self) -> Array:
        """The kernel's edges are float64, so each row's bin is found here and made a part of its cell."""
        values = self.scores.values
        bins = np.zeros(len(values), np.int8)
        for edge in self.scores.rounded(np.arange(1, CALIBRATION_BINS + 1) / CALIBRATION_BINS):
            bins += values > edge
        bins[values < 0] = CALIBRATION_BINS  # the last bin takes whatever is no probability
        codes = combine(frozen(bins), self.cells.codes, self.cells.size)
        table = self._sums(codes, (CALIBRATION_BINS + 1) * self.cells.size, n_bins=1).sum(axis=1)
        by_bin: Array = table.reshape(CALIBRATION_BINS + 1, *self.cells.shape, _N_SUMS)
        return np.moveaxis(by_bin, 0, -2)
