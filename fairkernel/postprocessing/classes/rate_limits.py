"""The limits as rows over the rates. With many classes there are far fewer rates than cell means."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.lp.mixture import LimitRows


@dataclass(frozen=True)
class RateLimits:
    """What the search for prices and the finish both need of `Constraints`.

    Attributes
    ----------
    rows : LimitRows
        Its variables are the m rates that any limit uses, without their offsets, and then the helpers.
    effects : (m, k * n_cells) sparse array
        How far each rate moves if all the weight, as a share of 1, lay in a cell and were given a class.
    masses : array
        For each row, the share of the weight behind its rate.
    """

    rows: LimitRows
    effects: Any
    masses: Array

    @classmethod
    def of(cls, constraints: Constraints) -> "RateLimits":
        rates = constraints.rate_set
        n_all = len(rates.offsets)
        each = np.arange(n_all)
        identity = csr_array((np.ones(n_all), each, np.arange(n_all + 1)), shape=(n_all, n_all))
        rows = constraints.sides.lp_rows(replace(rates, matrix=identity))
        is_used = np.ones(n_all + rows.n_helpers, bool)
        is_used[:n_all] = np.isin(each, rows.entries.columns)
        entries = rows.entries._replace(columns=(is_used.cumsum() - 1)[rows.entries.columns])

        effects = rates.matrix[np.flatnonzero(is_used[:n_all])]
        effects.data = effects.data * constraints.objective.total_weight / constraints.totals.ravel()[effects.indices]
        masses = np.ones(len(rows.upper))
        masses[: 2 * len(rates)] = np.tile(rates.masses, 2)
        return cls(rows._replace(entries=entries), effects, masses)

    @property
    def n_rates(self) -> int:
        return int(self.effects.shape[0])
