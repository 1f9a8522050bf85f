"""The rows near a linear model's boundary, which say how its decisions answer to its coefficients."""

import copy
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.kernels.boundary import boundary_curvatures, boundary_sums
from fairkernel.linear.design import Design, check_columns
from fairkernel.linear.logloss import LogLoss

_LARGEST_DENSE_TABLE = 1 << 22  # entries, or 34 MB. Slopes for more cells times columns are built a few cells at a time


@dataclass(frozen=True)
class Band:
    """Sums over each of k cells."""

    selected: Array  # (k,): the weight with a margin above 0
    counts: Array  # (k,): the rows near the boundary
    slopes: Any  # (k, d + 1), sparse if large: the derivative of `selected` by the coefficients, when it is smoothed

    def __add__(self, other: "Band") -> "Band":
        return Band(self.selected + other.selected, self.counts + other.counts, self.slopes + other.slopes)


class CellDesign:
    """A design with each row's cell and weight."""

    def __init__(self, design: Design, cells: Cells) -> None:
        self.design = design
        self.cells = cells
        self._layers = [
            (layer.codes, frozen(np.ones(len(cells)) if layer.weights is None else layer.weights))
            for layer in cells.layers
        ]

    def selected(self, margins: Array) -> Array:
        """(k,): the weight in each cell with a margin above 0."""
        return self.cells.sums(margins > 0).ravel()

    def band(self, margins: Array, widths: Array) -> Band:
        """Rows count as near if their margin is within their cell's width of 0."""
        return reduce(add, (self._band(margins, codes, weights, widths) for codes, weights in self._layers))

    def _band(self, margins: Array, all_codes: Array, weights: Array, widths: Array) -> Band:
        from scipy.sparse import csr_array, vstack

        at_once = max(_LARGEST_DENSE_TABLE // (self.design.n_columns + 1), 1)
        if len(widths) <= at_once:
            return self._dense_band(margins, all_codes, weights, widths)
        parts = []
        for first in range(0, len(widths), at_once):
            own_widths = widths[first : first + at_once]
            codes = all_codes - first
            codes[(codes < 0) | (codes >= at_once)] = len(own_widths)  # a spare cell, in which no row is near
            part = self._dense_band(margins, frozen(codes), weights, np.append(own_widths, 0.0))
            parts.append((part.selected[:-1], part.counts[:-1], csr_array(part.slopes[:-1])))
        all_selected, all_counts, all_slopes = zip(*parts, strict=True)
        return Band(np.concatenate(all_selected), np.concatenate(all_counts), csr_array(vstack(all_slopes)))

    def _dense_band(self, margins: Array, codes: Array, weights: Array, widths: Array) -> Band:
        slopes = np.zeros((len(widths), self.design.n_columns + 1))
        tallies = np.zeros((2, len(widths)))
        for span, rows in self.design.blocks:  # few rows are read, so a table for each thread would not pay
            check_columns(boundary_sums(rows, margins[span], codes[span], weights[span], widths, slopes, tallies))
        return Band(tallies[0], tallies[1], slopes)

    def gains(self, margins: Array, changes: Array, n_points: int) -> Array:
        """(n_points, k): the selected weight that is gained at evenly spaced points, up to `margins + changes`."""
        crossing = np.flatnonzero((margins > 0) != (margins > -changes))
        moves = changes[crossing]
        points = np.minimum((-n_points * margins[crossing] / moves).astype(np.int64), n_points - 1)
        n_cells = self.cells.size
        gains = np.zeros(n_points * n_cells)
        for codes, weights in self._layers:
            gains += np.bincount(points * n_cells + codes[crossing], np.copysign(weights[crossing], moves), len(gains))
        return gains.reshape(n_points, n_cells).cumsum(axis=0)


class BoundaryLoss(LogLoss):
    """A log-loss that keeps its margins. Its Hessians have `gain` more curvature within `width` of the boundary.

    `draws`, (n,) from 0 to 1, choose the rows of a sampled Hessian. The rows at `sample` show the size of the margins.
    """

    def __init__(self, design: Design, signed_weights: Array, draws: Array, sample: Array) -> None:
        super().__init__(design, signed_weights)
        self.draws = draws
        self.sample = sample
        self.width = 1.0
        self.gain = 0.0

    def gradient_and_value(self, coef: Array) -> Array:
        self.margins = np.empty(self.design.n_rows)  # callers hold on to the earlier ones
        return super().gradient_and_value(coef)

    def margins_at(self, coef: Array) -> Array:
        self.move_to(coef)
        return self.margins

    def with_band(self, coef: Array, width: float, gain: float) -> "BoundaryLoss":
        """A view of this loss at these coefficients. It shares the residuals, so it serves until either moves."""
        self.move_to(coef)
        banded = copy.copy(self)
        banded.width = width
        banded.gain = gain
        return banded

    def curvatures(self) -> Array:
        """(n,): at the latest coefficients."""
        return self._curvatures(slice(0, self.design.n_rows))

    def _curvatures(self, span: slice, threshold: float = 0.0) -> Array:
        out = np.empty(span.stop - span.start)
        columns = self.signed_weights[span], self.residuals[span], self.margins[span], self.draws[span]
        boundary_curvatures(*columns, self.width, self.gain, threshold, out)
        return out
