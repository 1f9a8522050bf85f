"""The one rule for when a model's own training rows can be trusted to measure it."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.fairness.constraints import Constraints

# The usual rule of ten events per parameter, applied to the thinnest cell: a constraint can weight that cell up
# until the whole model serves it.
ROWS_PER_PARAMETER = 10
# A weight for each row lets a fit follow single rows. With fewer rows than this, simulated gaps on new rows lay up to
# two standard errors above the measured ones.
_ROWS_PER_PARAMETER_OF_ROW_WEIGHTS = 300
_FLATTERY_SCALE = 1.3  # enough for simulated groups that X hardly shows, which are the worst case
# A model that has learned from all rows looks worse than it is by their risks, and better by their labels.
COUNTED_SHARE = 1 / 3  # of a row's own label in a rate from risks, at which the two about cancel

INTERVAL_LEVEL = 0.95  # of `violation_interval_`
# A fit to the limits still flatters its own rows by about one standard error. This level reaches that much further.
LEVEL_ON_FITTED_ROWS = 0.995


class Fitting(Enum):
    """How closely a model's parameters follow the very figure that is limited."""

    PLAIN = auto()  # they are fitted without regard to it, or the interval allows for each of them
    MIXTURE = auto()  # each member is fitted to the limits' prices
    ONE_MODEL = auto()  # they meet the limits by themselves
    ONE_RUN = auto()  # the same, in one training run, which can also learn from risks
    ROW_WEIGHTS = auto()  # each row's weight is chosen to meet the limits

    @property
    def is_one_model(self) -> bool:
        return self in (Fitting.ONE_MODEL, Fitting.ONE_RUN)


def effective_rows(totals: Array, squares: Array) -> Array:
    """How many independent, unweighted rows would be as precise. Entries without weight are left out."""
    return np.asarray(totals[totals > 0] ** 2 / squares[totals > 0])


@dataclass(frozen=True)
class Evidence:
    """The effective rows behind each constrained rate, and behind each class."""

    rate_sizes: Array
    class_sizes: Array

    @classmethod
    def of(cls, table: CellTable, rate_sizes: Array) -> "Evidence":
        return cls(rate_sizes, effective_rows(table.class_totals, table.squares.sum(axis=(0, 1))))

    @property
    def thinnest_cell(self) -> float:
        return float(np.concatenate([self.rate_sizes, self.class_sizes]).min())

    def flattery(self, n_parameters: float) -> float:
        """How far one model can move its own rows' gap, d / n, over that gap's noise, 1 / sqrt(n).

        With many rates the parameters cannot all serve the thinnest, so its rows count once for each two rates.
        """
        n_pairs = max(len(self.rate_sizes) / 2, 1)
        behind_rates = n_pairs * self.rate_sizes.min(initial=np.inf)
        behind_error = len(self.class_sizes) * self.class_sizes.min()
        return float(_FLATTERY_SCALE * n_parameters / np.sqrt(min(behind_rates, behind_error)))

    def cannot_overfit(self, n_parameters: float, fitting: Fitting) -> bool:
        """d parameters can move a figure of n rows by about d / n, which must stay near its noise of 1 / sqrt(n)."""
        rows_per_parameter = {
            Fitting.PLAIN: ROWS_PER_PARAMETER,
            Fitting.ROW_WEIGHTS: max(_ROWS_PER_PARAMETER_OF_ROW_WEIGHTS, n_parameters),
        }.get(fitting, max(ROWS_PER_PARAMETER, n_parameters / 2))
        return self.thinnest_cell >= rows_per_parameter * n_parameters


@dataclass(frozen=True)
class Optimism:
    """What an interval allows for, so that it covers 95% of the time although the model was fitted to its limits."""

    level: float
    flattery: float  # see `Evidence.flattery`. The upper end reaches further by this share

    def violation_interval(self, constraints: Constraints, means: Array) -> tuple[float, float]:
        low, high = constraints.violation_interval(means, self.level)
        reach = high - constraints.violation(means)
        return low, min(high + self.flattery * reach, 1.0)
