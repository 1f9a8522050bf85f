"""The validation rows on which fairness and utility are measured and linearised."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.cells import Cells
from fairkernel.core.criteria import ERROR, Rate, divide
from fairkernel.core.design import Design
from fairkernel.influence.scores import Fit, finite_margins

_SHARPNESS = 0.15  # the width of the smoothed decision, in standard deviations of the log-odds


class Pair(NamedTuple):
    """Two groups that are compared, the one with the higher value first."""

    difference: float
    rate: Rate
    stratum: int
    high: int
    low: int


@dataclass(frozen=True)
class Validation:
    design: Design
    cells: Cells
    rates: list[Rate]
    costs: Array  # the learner's weights on the negative and the positive class, by which loss and error count
    rows: Array | None = None  # which rows of the design they are, when they share it with the training rows

    @property
    def total_cost(self) -> float:
        return float((self.cells.totals @ self.costs).sum())

    @property
    def constant_error(self) -> float:
        return float((self.cells.totals.sum(axis=(0, 1)) * self.costs).min()) / self.total_cost

    def measure(self, fit: Fit) -> "Measured":
        margins = finite_margins(self.design, fit.coef, "X of validation_data")
        return Measured(self, margins if self.rows is None else margins[self.rows])

    def gradient(self, by_margin: Array) -> Array:
        if self.rows is None:
            return self.design.row_sum(by_margin)
        factors = np.zeros(self.design.n_rows)
        factors[self.rows] = by_margin
        return self.design.row_sum(factors)


def _sigmoid(values: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))


class Measured:
    """One model on the validation rows."""

    def __init__(self, validation: Validation, margins: Array) -> None:
        self._validation, self._cells, self._margins = validation, validation.cells, margins
        self._loss_sums = self._cells.sums(
            np.maximum(margins, 0) - margins * self._cells.labels + np.log1p(np.exp(-np.abs(margins)))
        )
        self.loss = float((self._loss_sums @ validation.costs).sum())
        self._selected = self._cells.sums(margins > 0)
        totals = self._cells.totals
        self.means = self._selected / np.where(totals > 0, totals, 1.0)
        mistakes = ERROR.hits(totals * validation.costs, self._selected * validation.costs)
        self.error = float(mistakes.sum()) / validation.total_cost
        self.gap = max((pair.difference for pair in self.decision_pairs(1)), default=0.0)

    def _pairs(self, rate: Rate, sums: Array, most: int) -> list[Pair]:
        """The pairs of groups that lie furthest apart in each stratum."""
        pairs = []
        for stratum, values in enumerate(divide(sums @ np.array(rate.counted, float), rate.base(self._cells.totals))):
            ranked = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))].tolist()
            # The k-th widest pair is within k places of the two ends together.
            for from_top in range(min(most, len(ranked))):
                for from_bottom in range(min(most // (from_top + 1), len(ranked) - 1 - from_top)):
                    high, low = ranked[-1 - from_top], ranked[from_bottom]
                    pairs.append(Pair(float(values[high] - values[low]), rate, stratum, high, low))
        return pairs

    def decision_pairs(self, most: int) -> list[Pair]:
        """The widest gaps in the real decisions."""
        return _widest(
            [pair for rate in self._validation.rates for pair in self._pairs(rate, self._selected, most)], most
        )

    def surrogate_pairs(self, most: int) -> list[Pair]:
        """The widest gaps in the paper's stand-ins: the mean probability, or the mean log-loss within a label."""
        rates = self._validation.rates
        tables = [self._cells.sums(_sigmoid(self._margins)) if all(rate.counted) else self._loss_sums for rate in rates]
        return _widest(
            [pair for rate, sums in zip(rates, tables, strict=True) for pair in self._pairs(rate, sums, most)], most
        )

    def _pair_gradient(self, pair: Pair, by_margin: Array) -> Array:
        table, bases = np.zeros(self._cells.shape), pair.rate.base(self._cells.totals)[pair.stratum]
        for group, sign in ((pair.high, 1), (pair.low, -1)):
            table[pair.stratum, group] = np.array(pair.rate.counted) * sign / bases[group]
        return self._validation.gradient(self._cells.expand(table) * by_margin)

    def decision_gradients(self, pairs: list[Pair]) -> list[Array]:
        """Through a sharpened sigmoid in place of the decision's step."""
        weights = self._cells.weights
        variance = np.average((self._margins - np.average(self._margins, weights=weights)) ** 2, weights=weights)
        width = max(_SHARPNESS * np.sqrt(variance), 1e-6)
        smooth = _sigmoid(self._margins / width)
        slopes = smooth * (1 - smooth) / width
        return [self._pair_gradient(pair, slopes) for pair in pairs]

    def surrogate_gradients(self, pairs: list[Pair]) -> list[Array]:
        chance = _sigmoid(self._margins)
        return [
            self._pair_gradient(pair, chance * (1 - chance) if all(pair.rate.counted) else chance - self._cells.labels)
            for pair in pairs
        ]

    def loss_gradient(self) -> Array:
        residuals = _sigmoid(self._margins) - self._cells.labels
        residuals *= self._cells.expand(np.broadcast_to(self._validation.costs, self._cells.shape))
        return self._validation.gradient(residuals)


def _widest(pairs: list[Pair], most: int) -> list[Pair]:
    return sorted(pairs, key=lambda pair: -pair.difference)[:most]
