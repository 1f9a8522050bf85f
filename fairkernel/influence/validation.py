"""The rows on which fairness and utility are measured, and one model's figures and derivatives on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import ERROR, SELECTION
from fairkernel.influence.calibration import best_scale
from fairkernel.influence.pairs import Pair, cell_prices, widest_pairs
from fairkernel.influence.scores import Fit, finite_margins
from fairkernel.linear.design import Design
from fairkernel.linear.objective import Objective, RowTerms, sigmoid

# The width of the smoothed decision, in standard deviations of the log-odds. A narrower one rests on too few rows.
_SMOOTHING = 0.15
_ERROR_SMOOTHING = 0.2  # in log-odds: chances from 45% to 55%, where either decision is about as good
_LEAST_SPREAD = 1e-5  # for a model whose log-odds are constant


@dataclass(frozen=True)
class Validation:
    design: Design  # the training design itself, unless the user gave validation rows
    rows: Array | slice  # which of its rows are measured
    cells: Cells
    constraints: Constraints  # on those cells
    costs: Array  # the learner's weights on the negative and the positive class, by which loss and error count

    @property
    def total_cost(self) -> float:
        return float((self.cells.totals @ self.costs).sum())

    @cached_property
    def gaps(self) -> Constraints:
        """The constraints without a tolerance, so that a pair's excess is its gap."""
        return self.constraints.with_tolerance(0.0)

    @cached_property
    def _objective(self) -> Objective:
        return Objective.of_true_labels(self.costs, self.cells.shape)

    @cached_property
    def labels(self) -> Array:
        return self._objective.row_labels(self.cells)

    @cached_property
    def row_costs(self) -> Array:
        return self._objective.row_weights(self.cells)

    def per_weight(self, table: Array) -> Array:
        """Each cell's value over its weight. Sums become means, and prices of means become prices of sums."""
        totals = self.cells.totals
        return table / np.where(totals > 0, totals, 1.0)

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
        return Measured(self, margins, best_scale(margins, self.labels, self.row_costs, first_guess))


class Measured:
    """One model on the validation rows. Its log-odds are `scale * margins`, and `loss` is their summed log-loss."""

    def __init__(self, validation: Validation, margins: Array, scale: float = 1.0) -> None:
        self.scale = scale
        self._validation = validation
        self._cells = validation.cells
        self._margins = margins
        self._loss_sums = self._cells.sums(self._unweighted_terms().value)
        selected = self._cells.sums(margins > 0)

        self.loss = float((self._loss_sums @ validation.costs).sum())
        self.error = self._error_of(selected)
        self.means = validation.per_weight(selected).ravel()
        self.gap = validation.gaps.violation(self.means)

    def _unweighted_terms(self) -> RowTerms:
        return RowTerms(self._validation.labels, 1.0, self.scale * self._margins)

    @cached_property
    def smoothed_error(self) -> float:
        """It differs between two near models with far less noise than the count of mistakes does."""
        return self._error_of(self._cells.sums(sigmoid(self._margins * (self.scale / _ERROR_SMOOTHING))))

    def _error_of(self, selected: Array) -> float:
        costs = self._validation.costs
        return float(ERROR.hits(self._cells.totals * costs, selected * costs).sum()) / self._validation.total_cost

    def decision_pairs(self, most: int) -> list[Pair]:
        """The widest gaps in the real decisions."""
        gaps = self._validation.gaps
        return widest_pairs(gaps, gaps.rates(self.means), most)

    def surrogate_pairs(self, most: int) -> list[Pair]:
        """The widest gaps in the paper's stand-ins: the mean probability, or the mean log-loss within a label."""
        gaps = self._validation.gaps
        rates = self._rates_of(self._loss_sums)
        of_selection = np.flatnonzero([key.kind == SELECTION for key in gaps.keys])
        if len(of_selection):
            chance_sums = self._cells.sums(self._unweighted_terms().chances)
            rates[of_selection] = self._rates_of(chance_sums)[of_selection]
        return widest_pairs(gaps, rates, most)

    def _rates_of(self, sums: Array) -> Array:
        return self._validation.gaps.rates(self._validation.per_weight(sums).ravel())

    # Slopes are a quantity's derivatives by each row's margin.

    def decision_slopes(self, pairs: list[Pair]) -> list[Array]:
        """Through a sharpened sigmoid in place of the decision's step."""
        width = _SMOOTHING * self._validation.spread(self._margins)
        slopes = sigmoid(self._margins / width)
        slopes *= (1 - slopes) / width
        return [self._row_prices(pair) * slopes for pair in pairs]

    def surrogate_slopes(self, pairs: list[Pair]) -> list[Array]:
        terms = self._unweighted_terms()
        of_chance = terms.curvature
        of_loss = terms.gradient
        return [self._row_prices(pair) * (of_chance if pair.kind == SELECTION else of_loss) for pair in pairs]

    def loss_slopes(self) -> Array:
        slopes = RowTerms(self._validation.labels, self._validation.row_costs, self.scale * self._margins).gradient
        slopes *= self.scale
        return slopes

    def _row_prices(self, pair: Pair) -> Array:
        """The rise in the pair's gap per unit of each row's output."""
        prices = cell_prices(self._validation.gaps, pair)
        return self._cells.expand(self._validation.per_weight(prices))
