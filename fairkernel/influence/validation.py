"""The rows on which fairness and utility are measured, and one model's figures and derivatives on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.fairness.criteria import ERROR, Rate, divide
from fairkernel.influence.calibration import best_scale, log_losses, sigmoid
from fairkernel.influence.scores import Fit, finite_margins
from fairkernel.linear.design import Design

# The width of the smoothed decision, in standard deviations of the log-odds. A narrower one rests on too few rows.
_SMOOTHING = 0.15
_ERROR_SMOOTHING = 0.2  # in log-odds: chances from 45% to 55%, where either decision is about as good
_LEAST_SPREAD = 1e-5  # for a model whose log-odds are constant


class Pair(NamedTuple):
    """Two groups that are compared, the one with the higher value first."""

    difference: float
    rate: Rate
    stratum: int
    high: int
    low: int


@dataclass(frozen=True)
class Validation:
    design: Design  # the training design itself, unless the user gave validation rows
    rows: Array | slice  # which of its rows are measured
    cells: Cells
    rates: list[Rate]
    costs: Array  # the learner's weights on the negative and the positive class, by which loss and error count

    @property
    def total_cost(self) -> float:
        return float((self.cells.totals @ self.costs).sum())

    @cached_property
    def row_costs(self) -> Array:
        return self.cells.expand(np.broadcast_to(self.costs, self.cells.shape))

    def is_training_set(self, fit: Fit) -> bool:
        return self.design is fit.design and isinstance(self.rows, slice)

    def margins(self, fit: Fit) -> Array:
        return finite_margins(self.design, fit.coef, "X of validation_data")[self.rows]

    def spread(self, margins: Array) -> float:
        """A standard deviation from the mean absolute deviation, which a few extreme rows do not dominate."""
        mean = np.average(margins, weights=self.cells.weights)
        deviation = np.average(np.abs(margins - mean), weights=self.cells.weights)
        return max(float(deviation * np.sqrt(np.pi / 2)), _LEAST_SPREAD)

    def gradient(self, slopes: Array) -> Array:
        """From a quantity's derivative by each row's margin to its gradient by the coefficients."""
        if isinstance(self.rows, slice):
            return self.design.row_sum(slopes)
        factors = np.zeros(self.design.n_rows)
        factors[self.rows] = slopes
        return self.design.row_sum(factors)

    def calibrated(self, margins: Array, first_guess: float) -> "Measured":
        return Measured(self, margins, best_scale(margins, self.cells.labels, self.row_costs, first_guess))


class Measured:
    """One model on the validation rows. Its log-odds are `scale * margins`, and `loss` is their summed log-loss."""

    def __init__(self, validation: Validation, margins: Array, scale: float = 1.0) -> None:
        self.scale = scale
        self._validation = validation
        self._cells = validation.cells
        self._margins = margins
        self._loss_sums = self._cells.sums(log_losses(scale * margins, self._cells.labels))
        self._selected = self._cells.sums(margins > 0)

        totals = self._cells.totals
        self.loss = float((self._loss_sums @ validation.costs).sum())
        self.error = self._error_of(self._selected)
        self.means = self._selected / np.where(totals > 0, totals, 1.0)
        self.gap = max((pair.difference for pair in self.decision_pairs(1)), default=0.0)

    @cached_property
    def smoothed_error(self) -> float:
        """It differs between two near models with far less noise than the count of mistakes does."""
        return self._error_of(self._cells.sums(sigmoid(self._margins * (self.scale / _ERROR_SMOOTHING))))

    def _error_of(self, selected: Array) -> float:
        costs = self._validation.costs
        return float(ERROR.hits(self._cells.totals * costs, selected * costs).sum()) / self._validation.total_cost

    def decision_pairs(self, most: int) -> list[Pair]:
        """The widest gaps in the real decisions."""
        pairs = [pair for rate in self._validation.rates for pair in self._pairs(rate, self._selected, most)]
        return _widest(pairs, most)

    def surrogate_pairs(self, most: int) -> list[Pair]:
        """The widest gaps in the paper's stand-ins: the mean probability, or the mean log-loss within a label."""
        pairs = []
        for rate in self._validation.rates:
            sums = self._cells.sums(sigmoid(self._margins)) if all(rate.counted) else self._loss_sums
            pairs += self._pairs(rate, sums, most)
        return _widest(pairs, most)

    def _pairs(self, rate: Rate, sums: Array, most: int) -> list[Pair]:
        """The pairs of groups that lie furthest apart in each stratum."""
        pairs = []
        table = divide(sums @ np.array(rate.counted, float), rate.base(self._cells.totals))
        for stratum, values in enumerate(table):
            ranked = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))].tolist()
            # The k-th widest pair is within k places of the two ends together.
            for from_top in range(min(most, len(ranked))):
                for from_bottom in range(min(most // (from_top + 1), len(ranked) - 1 - from_top)):
                    high = ranked[-1 - from_top]
                    low = ranked[from_bottom]
                    pairs.append(Pair(float(values[high] - values[low]), rate, stratum, high, low))
        return pairs

    # Slopes are a quantity's derivatives by each row's margin.

    def decision_slopes(self, pairs: list[Pair]) -> list[Array]:
        """Through a sharpened sigmoid in place of the decision's step."""
        width = _SMOOTHING * self._validation.spread(self._margins)
        slopes = sigmoid(self._margins / width)
        slopes *= (1 - slopes) / width
        return [self._contrast(pair) * slopes for pair in pairs]

    def surrogate_slopes(self, pairs: list[Pair]) -> list[Array]:
        chances = sigmoid(self._margins)
        of_chance = chances * (1 - chances)
        of_loss = chances - self._cells.labels
        return [self._contrast(pair) * (of_chance if all(pair.rate.counted) else of_loss) for pair in pairs]

    def loss_slopes(self) -> Array:
        slopes = sigmoid(self.scale * self._margins)
        slopes -= self._cells.labels
        slopes *= self._validation.row_costs
        slopes *= self.scale
        return slopes

    def _contrast(self, pair: Pair) -> Array:
        """Each row's weight in the pair's difference."""
        bases = pair.rate.base(self._cells.totals)[pair.stratum]
        counted = np.array(pair.rate.counted, float)
        table = np.zeros(self._cells.shape)
        table[pair.stratum, pair.high] = counted / bases[pair.high]
        table[pair.stratum, pair.low] = -counted / bases[pair.low]
        return self._cells.expand(table)


def _widest(pairs: list[Pair], most: int) -> list[Pair]:
    return sorted(pairs, key=lambda pair: -pair.difference)[:most]
