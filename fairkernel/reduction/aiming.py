"""More cut-offs where an overall rate crosses an end of its range, so that a single classifier can land there."""

from collections.abc import Callable, Sequence

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.fairness.limits import Bound
from fairkernel.reduction.cutoffs import Grid

# Each round is one pass over the scores. Together they cut a step of the grid into over 250.
_ROUNDS = 2
_PER_CROSSING = 16


def aimed(grid: Grid, bounds: Sequence[Bound], measured: CellTable, measure: Callable[..., Array]) -> Grid:
    """The grid, refined for these bounds on overall rates."""
    for _ in range(_ROUNDS):
        order = np.argsort(grid.cutoffs)
        order = order[np.isfinite(grid.cutoffs[order])]
        cutoffs = grid.cutoffs[order]
        means = measured.means(grid.sums[order]).reshape(len(order), -1)
        steps = sorted({step for bound in bounds for step in _crossings(bound, means)})
        if not steps:
            break
        added = np.unique([np.linspace(cutoffs[step], cutoffs[step + 1], _PER_CROSSING + 2)[1:-1] for step in steps])
        grid = Grid(np.append(grid.cutoffs, added), np.concatenate([grid.sums, measure(Cells.sums_above, added)]))
    return grid


def _crossings(bound: Bound, means: Array) -> list[int]:
    """The steps between neighbouring cut-offs in which the rate passes an end."""
    rates = bound.rates.at(means)[:, 0]
    ends = [end for end in (bound.low, bound.high) if end is not None]
    return [step for end in ends for step in np.flatnonzero(np.diff(rates > end)).tolist()]
