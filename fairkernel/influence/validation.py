"""The rows on which fairness and utility are measured, and one model's figures and derivatives on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.data.shards import Shards
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import ERROR, SELECTION
from fairkernel.influence.calibration import Calibration, calibrate
from fairkernel.influence.fit import Fit
from fairkernel.influence.margin_loss import chances, loss_slopes, scale_derivatives
from fairkernel.influence.pairs import Pair, cell_prices, widest_pairs
from fairkernel.influence.scores import finite_margins
from fairkernel.linear.design import Design
from fairkernel.linear.objective import Objective, RowTerms

# The width of the smoothed decision, in standard deviations of the log-odds. A narrower one rests on too few rows.
_SMOOTHING = 0.15
_ERROR_SMOOTHING = 0.2  # in log-odds: chances from 45% to 55%, where either decision is about as good
_LEAST_SPREAD = 1e-5  # for a model whose log-odds are constant
_FURTHEST_MARGIN = 100.0  # counted in the spread. One row with a code like 999999999 would otherwise set it alone

Slopes = list[Array]  # the derivatives of k quantities by each measured row's margin


class MeasuredShard(NamedTuple):
    """The measured rows among those of one shard's design."""

    rows: Array | slice
    cells: Cells
    packed: Array  # their labels and costs, as the loss takes them

    @classmethod
    def of(cls, cells: Cells, costs: Array, is_measured: Array | None = None) -> "MeasuredShard | None":
        """Of all the rows, or of those in a mask."""
        rows = slice(None) if is_measured is None else np.flatnonzero(is_measured)
        if isinstance(rows, np.ndarray):
            cells = cells.take(rows)
        return cls(rows, cells, Objective.of_true_labels(costs, cells.shape).packed(cells)) if len(cells) else None


@dataclass(frozen=True)
class Validation:
    """A training shard may have no measured rows, so all work on them is mapped over `shards`."""

    designs: Shards[Design]  # the training designs themselves, unless the user gave validation rows
    shards: Shards[MeasuredShard]
    table: CellTable
    constraints: Constraints  # on those cells
    costs: Array  # the learner's weights on the negative and the positive class, by which loss and error count

    @property
    def total_cost(self) -> float:
        return float((self.table.totals @ self.costs).sum())

    @cached_property
    def gaps(self) -> Constraints:
        """The constraints without a tolerance, so that a pair's excess is its gap."""
        return self.constraints.with_tolerance(0.0)

    def is_training_set(self, fit: Fit) -> bool:
        return self.designs is fit.designs and self.table.n_rows == fit.n_rows

    def margins(self, fit: Fit) -> Shards[Array]:
        if self.designs is fit.designs:
            return self.shards.map(_measured_part, fit.margins)
        return self.designs.map(finite_margins, fit.coef, "X of validation_data").keep()

    def spread(self, margins: Shards[Array]) -> float:
        """A standard deviation from the mean absolute deviation, which a few extreme rows do not dominate."""
        weight = self.table.totals.sum()
        capped = margins.map(np.clip, -_FURTHEST_MARGIN, _FURTHEST_MARGIN)
        mean = self.shards.total(_weighted_sum, capped) / weight
        deviation = self.shards.total(_summed_deviation, capped, mean) / weight
        return max(float(deviation * np.sqrt(np.pi / 2)), _LEAST_SPREAD)

    def gradients(self, slopes: Shards[Slopes]) -> Array:
        """(k, d + 1): the quantities' gradients by the coefficients."""
        return np.asarray(self.shards.total(_gradients, self.designs, slopes))

    def measure(self, margins: Shards[Array]) -> "Measured":
        loss, _, _ = self.shards.total(_scale_derivatives, margins, 1.0)
        return Measured(self, margins, Calibration(1.0, float(loss)))

    def calibrated(self, margins: Shards[Array], first_guess: float) -> "Measured":
        calibration = calibrate(lambda scale: self.shards.total(_scale_derivatives, margins, scale), first_guess)
        return Measured(self, margins, calibration)


def _measured_part(shard: MeasuredShard, values: Array) -> Array:
    return values[shard.rows]


def _weighted_sum(shard: MeasuredShard, values: Array) -> float:
    weights = shard.cells.weights
    return float(values.sum() if weights is None else np.einsum("i,i", values, weights))


def _summed_deviation(shard: MeasuredShard, values: Array, mean: float) -> float:
    deviations = values - mean
    return _weighted_sum(shard, np.abs(deviations, out=deviations))


def _gradients(shard: MeasuredShard, design: Design, slopes: Slopes) -> Array:
    def of_all_rows(own: Array) -> Array:
        if len(own) == design.n_rows:
            return own
        factors = np.zeros(design.n_rows)
        factors[shard.rows] = own
        return factors

    return np.array([design.row_sum(of_all_rows(each)) for each in slopes])


def _scale_derivatives(shard: MeasuredShard, margins: Array, scale: float) -> Array:
    return scale_derivatives(margins, shard.packed, scale)


class Measured:
    """One model on the validation rows. Its log-odds are `scale * margins`, and `loss` is their summed log-loss."""

    def __init__(self, validation: Validation, margins: Shards[Array], calibration: Calibration) -> None:
        self.scale, self.loss = calibration
        self._validation = validation
        self._margins = margins
        selected = self._total(_selected_sums)
        self.error = self._error_of(selected)
        self.means = validation.table.means(selected).ravel()
        self.gap = validation.gaps.violation(self.means)

    def _total(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return np.asarray(self._validation.shards.total(function, self._margins, *arguments))

    @cached_property
    def smoothed_error(self) -> float:
        """It differs between two near models with far less noise than the count of mistakes does."""
        return self._error_of(self._total(_chance_sums, self.scale / _ERROR_SMOOTHING))

    def _error_of(self, selected: Array) -> float:
        validation = self._validation
        costs = validation.costs
        return float(ERROR.hits(validation.table.totals * costs, selected * costs).sum()) / validation.total_cost

    def decision_pairs(self, most: int) -> list[Pair]:
        """The widest gaps in the real decisions."""
        gaps = self._validation.gaps
        return widest_pairs(gaps, gaps.rates(self.means), most)

    def surrogate_pairs(self, most: int) -> list[Pair]:
        """The widest gaps in the paper's stand-ins: the mean probability, or the mean log-loss within a label."""
        gaps = self._validation.gaps
        rates = self._rates_of(self._total(_loss_sums, self.scale))
        of_selection = np.flatnonzero([key.kind == SELECTION for key in gaps.keys])
        if len(of_selection):
            rates[of_selection] = self._rates_of(self._total(_chance_sums, self.scale))[of_selection]
        return widest_pairs(gaps, rates, most)

    def _rates_of(self, sums: Array) -> Array:
        return self._validation.gaps.rates(self._validation.table.means(sums).ravel())

    def decision_slopes(self, pairs: list[Pair]) -> Shards[Slopes]:
        """Of the pairs' gaps, through a sharpened sigmoid in place of the decision's step, and then of the loss."""
        width = _SMOOTHING * self._validation.spread(self._margins)
        return self._slopes(_decision_slopes, pairs, width)

    def surrogate_slopes(self, pairs: list[Pair]) -> Shards[Slopes]:
        """Of the pairs' stand-ins, and then of the loss."""
        return self._slopes(_surrogate_slopes, pairs, [pair.kind == SELECTION for pair in pairs])

    def _slopes(self, function: Callable[..., Slopes], pairs: list[Pair], setting: Any) -> Shards[Slopes]:
        validation = self._validation
        # The rise in each pair's gap per unit of a row's weight and output, by the row's cell.
        prices = [validation.table.means(cell_prices(validation.gaps, pair)) for pair in pairs]
        return validation.shards.map(function, self._margins, self.scale, prices, setting)


def _selected_sums(shard: MeasuredShard, margins: Array) -> Array:
    return shard.cells.sums(margins > 0)


def _chance_sums(shard: MeasuredShard, margins: Array, scale: float) -> Array:
    return shard.cells.sums(chances(margins, scale))


def _loss_sums(shard: MeasuredShard, margins: Array, scale: float) -> Array:
    return shard.cells.sums(RowTerms(shard.cells.labels, 1.0, scale * margins).value)


def _decision_slopes(shard: MeasuredShard, margins: Array, scale: float, prices: list[Array], width: float) -> Slopes:
    slopes = chances(margins, 1 / width)
    slopes *= (1 - slopes) / width
    return [*(shard.cells.expand(each) * slopes for each in prices), _loss_slopes(shard, margins, scale)]


def _surrogate_slopes(
    shard: MeasuredShard, margins: Array, scale: float, prices: list[Array], are_of_chances: list[bool]
) -> Slopes:
    terms = RowTerms(shard.cells.labels, 1.0, scale * margins)
    slopes = [
        shard.cells.expand(each) * (terms.curvature if is_of_chance else terms.gradient)
        for each, is_of_chance in zip(prices, are_of_chances, strict=True)
    ]
    return [*slopes, _loss_slopes(shard, margins, scale)]


def _loss_slopes(shard: MeasuredShard, margins: Array, scale: float) -> Array:
    slopes = loss_slopes(margins, shard.packed, scale)
    slopes *= scale
    return slopes
