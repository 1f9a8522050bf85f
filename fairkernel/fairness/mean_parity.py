"""Limits on the gap between the groups' mean predictions, and the sampling noise of those means."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.fairness.cell_objective import CellObjective
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import COMPARISONS, Rate
from fairkernel.fairness.estimates import Means
from fairkernel.fairness.gaps import critical_multiple, largest_gap_interval
from fairkernel.fairness.limits import AgainstEveryone, Pairwise
from fairkernel.fairness.rates import RateBuilder, RateSet
from fairkernel.fairness.screening import name_thin_groups
from fairkernel.fairness.views import View, views_of
from fairkernel.support.arguments import choice, flag, number

_MEAN_PREDICTION = Rate("mean_score", counted=(1,), slope=(1,), offset=(0,), of_scores=True)


@dataclass(frozen=True)
class MeanParity:
    """A user's settings. The tolerance is in the units of the target."""

    tolerance: float
    compare: str
    intersectional: bool

    @classmethod
    def checked(cls, tolerance: Any, compare: Any, intersectional: Any) -> "MeanParity":
        if tolerance is None:
            raise ValueError('constraint="mean_score_parity" needs a tolerance: the largest gap, in the units of y.')
        return cls(
            tolerance=number("tolerance", tolerance, 0),
            compare=choice("compare", compare, COMPARISONS),
            intersectional=flag("intersectional", intersectional),
        )

    def _views(self, table: CellTable) -> list[View]:
        return views_of(table.layout, self.intersectional)

    def constraints(self, table: CellTable, unit: float = 1.0) -> Constraints:
        """The limits on the cells' mean predictions, when those are given in this unit."""
        builder = RateBuilder(table.totals, table.squares, ("score",))
        rates = builder.by_group([_MEAN_PREDICTION], [view.positions for view in self._views(table)])
        comparison = Pairwise(rates) if self.compare == "pairwise" else AgainstEveryone(rates)
        constraints = Constraints(CellObjective.of_losses(table.totals), (comparison,), self.tolerance / unit)
        constraints.require_solvable()
        return constraints

    def rate_sizes(self, table: CellTable) -> Array:
        """The effective rows behind each compared mean."""
        return self.constraints(table).sizes

    def screen(self, table: CellTable) -> None:
        """Warn of groups that the limits cannot serve."""
        for view in self._views(table):
            totals = view.merged(table.totals)
            squares = view.merged(table.squares)
            name_thin_groups(view.layout, totals, squares, [_MEAN_PREDICTION], tolerance=np.inf)


@dataclass(frozen=True)
class MeasuredMeans:
    """A model's m compared means, and how far the population's may lie from them.

    Attributes
    ----------
    rates : RateSet
    compare : {"pairwise", "overall"}
    estimates : Means
    optimism : (m,) array
        How much higher each mean is expected to be on new rows, because the model was steered on these.
    """

    rates: RateSet
    compare: str
    estimates: Means
    optimism: Array

    @classmethod
    def of(
        cls, predictions: Array, cells: Cells, rates: RateSet, compare: str, shifts: Array, n_parameters: float
    ) -> "MeasuredMeans":
        """`shifts` (n_cells,) are the pull on each cell's targets, which so many parameters were free to follow."""
        from_cells = rates.matrix[: len(rates)]
        means = from_cells @ cells.table.means(cells.sums(predictions)).ravel()
        variances = _variances(predictions, cells, from_cells, means)
        # A group of one or two rows can show no spread, so each gets one more row's worth of its event's.
        variances += np.bincount(rates.events, rates.shares * variances)[rates.events] / rates.sizes
        # A row follows the shift of its own target by its leverage, and a new row does not.
        mean_leverage = n_parameters * cells.squares.sum() / cells.totals.sum() ** 2
        largest = np.sqrt(variances * n_parameters / rates.sizes)  # when all of the predictions' spread is such noise
        optimism = np.clip(-mean_leverage * (from_cells @ shifts), -largest, largest)
        return cls(rates, compare, Means(means, variances, rates.sizes), optimism)

    def gap_interval(self, level: float) -> tuple[float, float]:
        """An interval for the population's largest gap. It holds with the optimism and without."""
        corrected = replace(self.estimates, values=self.estimates.values + self.optimism)
        lows, highs = zip(
            *(
                largest_gap_interval(estimates, self.rates.shares, self.rates.events, self.compare, level)
                for estimates in (self.estimates, corrected)
            ),
            strict=True,
        )
        return min(lows), max(highs)

    def margins(self, level: float) -> Array:
        """(m,): with probability `level`, no comparison is off by more than the margins of the means in it."""
        events = self.rates.events
        multiple = critical_multiple(events, self.compare, level)
        squares = (self.estimates.bounds(multiple).high - self.estimates.values) ** 2
        if self.compare == "pairwise":
            return _shared_between_pairs(squares, np.abs(self.optimism), events)
        shares = self.rates.shares
        from_overall = (1 - 2 * shares) * squares + np.bincount(events, shares**2 * squares)[events]
        return np.asarray(np.sqrt(np.maximum(from_overall, 0)) + np.abs(self.optimism))


def _variances(predictions: Array, cells: Cells, from_cells: Any, means: Array) -> Array:
    """(m,): the rows' variance about each mean. A row counts as much as it adds to the noise of that mean."""
    is_within = (from_cells != 0).astype(float)
    totals, firsts, seconds = (is_within @ cells.noise_sums(predictions**power).ravel() for power in range(3))
    return np.asarray(np.maximum((seconds - 2 * means * firsts) / totals + means**2, 0))


def _shared_between_pairs(squares: Array, biases: Array, events: Array) -> Array:
    """Margins of which any two in an event add up to at least the root of their two squares, plus their biases.

    A root lies under its tangent, which is a sum of one term for each side. It touches at the noisiest pair.
    """
    counts = np.bincount(events)
    ascending = squares[np.lexsort((squares, events))]
    ends = np.cumsum(counts)
    widest = np.sqrt(ascending[ends - 1] + ascending[ends - 2])[events]
    margins = squares / (2 * np.where(widest > 0, widest, 1.0)) + widest / 4 + biases
    # Equal halves leave a lone pair the most room, since a mean's two sides must also fit within the tolerance.
    return np.where(counts[events] == 2, np.bincount(events, margins)[events] / 2, margins)
