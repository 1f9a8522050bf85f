"""Where plain bounds on rates put a score's cut-off."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.scored import ScoredRows
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.sides import Sides

_N_CUTOFFS = 200  # the nearest is within a quarter of a percent of the rows, which one step makes up


def bound_sides(sides: Sides) -> Array:
    """(2, m): which sides hold a rate against a number, and not against another rate."""
    return np.asarray(~sides.is_paired & (sides.reference == 0) & (sides.own != 0))


def bounded_cutoff(constraints: Constraints, margins: ScoredRows) -> float:
    """The cut-off nearest to 0 among those that come nearest to the bounds. Comparisons do not count."""
    is_bound = bound_sides(constraints.sides)
    if not is_bound.any():
        return 0.0
    cutoffs = np.unique(np.append(margins.quantiles(_N_CUTOFFS), 0.0))
    means = margins.table.means(margins.total(Cells.sums_above, cutoffs)).reshape(len(cutoffs), -1)
    shortfalls = constraints.excesses(means).max(axis=(1, 2), where=is_bound, initial=0.0)
    return float(cutoffs[np.lexsort((np.abs(cutoffs), shortfalls))[0]])
