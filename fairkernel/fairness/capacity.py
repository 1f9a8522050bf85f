"""The one rule for when a model's own training rows can be trusted to measure it."""

from enum import Enum, auto

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable

# The usual rule of ten events per parameter, applied to the thinnest cell: a constraint can weight that cell up
# until the whole model serves it.
ROWS_PER_PARAMETER = 10
# One model meets its limits by moving its boundary between single rows. With fewer rows than this, simulated gaps on
# new rows lay up to two standard errors above the measured ones.
_ROWS_PER_PARAMETER_OF_ONE_MODEL = 300

INTERVAL_LEVEL = 0.95  # of `violation_interval_`
# A fit to the limits still flatters its own rows by about one standard error. This level reaches that much further.
LEVEL_ON_FITTED_ROWS = 0.995


class Fitting(Enum):
    """How closely a model's parameters follow the very figure that is limited."""

    PLAIN = auto()  # they are fitted without regard to it, or the interval allows for each of them
    MIXTURE = auto()  # each member is fitted to the limits' prices
    ONE_MODEL = auto()  # they meet the limits by themselves


def effective_rows(totals: Array, squares: Array) -> Array:
    """How many independent, unweighted rows would be as precise. Entries without weight are left out."""
    return np.asarray(totals[totals > 0] ** 2 / squares[totals > 0])


def thinnest_cell(table: CellTable, rate_sizes: Array) -> float:
    """The fewest effective rows behind any constrained rate, or behind any class."""
    class_sizes = effective_rows(table.class_totals, table.squares.sum(axis=(0, 1)))
    return float(np.concatenate([rate_sizes, class_sizes]).min())


def cannot_overfit(n_parameters: float, thinnest: float, fitting: Fitting = Fitting.PLAIN) -> bool:
    """d parameters can move a figure of n rows by about d / n, which must stay near its noise of 1 / sqrt(n)."""
    rows_per_parameter = {
        Fitting.PLAIN: ROWS_PER_PARAMETER,
        Fitting.MIXTURE: max(ROWS_PER_PARAMETER, n_parameters / 2),
        Fitting.ONE_MODEL: max(_ROWS_PER_PARAMETER_OF_ONE_MODEL, n_parameters),
    }
    return thinnest >= rows_per_parameter[fitting] * n_parameters
