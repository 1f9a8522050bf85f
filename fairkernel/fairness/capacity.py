"""The one rule for when a model's own training rows can be trusted to measure it."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable

# The usual rule of ten events per parameter, applied to the thinnest cell: a constraint can weight that cell up
# until the whole model serves it.
ROWS_PER_PARAMETER = 10


def effective_rows(totals: Array, squares: Array) -> Array:
    """How many independent, unweighted rows would be as precise. Entries without weight are left out."""
    return np.asarray(totals[totals > 0] ** 2 / squares[totals > 0])


def thinnest_cell(table: CellTable, rate_sizes: Array) -> float:
    """The fewest effective rows behind any constrained rate, or behind any class."""
    class_sizes = effective_rows(table.class_totals, table.squares.sum(axis=(0, 1)))
    return float(np.concatenate([rate_sizes, class_sizes]).min())


def cannot_overfit(n_parameters: float, thinnest: float, *, is_strict: bool = False) -> bool:
    """The strict rule is for a model that is fitted to the limited figure itself: a single model's rates, or a loss.

    Its d parameters can move a figure of n rows by about d / n, which must stay under the noise of 1 / sqrt(n).
    """
    rows_per_parameter = max(ROWS_PER_PARAMETER, n_parameters) if is_strict else ROWS_PER_PARAMETER
    return thinnest >= rows_per_parameter * n_parameters
