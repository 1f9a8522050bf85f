"""The rates that criteria compare, as one sparse matrix over the cell means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.fairness.criteria import Rate
from fairkernel.lp.highs import Entries

MAX_RATES = 4_096


def check_rate_count(n_rates: int) -> None:
    if n_rates > MAX_RATES:
        raise ValueError(
            f"The constraint covers {n_rates:,} rates, past the limit of {MAX_RATES:,}. "
            "Bin sensitive_features or control_features more coarsely."
        )


@dataclass
class RateRows:
    """The rates of one kind in one view, before they are numbered among all."""

    sums: Entries  # a rate's hits per unit of a cell's mean
    fixed_hits: Array
    bases: Array
    squares: Array
    events: Array
    keys: list[tuple[Rate, int, int, int]]


def rate_rows(kind: Rate, view_number: int, view: Array, table: Array, squares: Array) -> RateRows:
    n_strata, n_coarse = len(table), int(view.max()) + 1
    slot = np.arange(n_strata)[:, None] * n_coarse + view

    def coarsen(values: Array) -> Array:
        return np.bincount(slot.ravel(), values.ravel(), n_strata * n_coarse)

    bases = coarsen(kind.base(table))
    defined = bases.reshape(n_strata, n_coarse) > 0
    defined &= defined.sum(axis=1, keepdims=True) > 1  # a lone group has nobody to be compared with
    kept, row_of = np.flatnonzero(defined), np.cumsum(defined) - 1
    slopes = (table * np.array(kind.slope) * defined.ravel()[slot][..., None]).ravel()
    cells = np.flatnonzero(slopes)
    strata, groups = np.divmod(kept, n_coarse)
    return RateRows(
        Entries(row_of[slot.ravel()[cells // 2]], cells + table.size * kind.of_scores, slopes[cells]),
        coarsen(kind.hits(table, 0 * table))[kept],
        bases[kept],
        coarsen(kind.base(squares))[kept],
        (np.cumsum(defined.any(axis=1)) - 1)[strata],
        [(kind, view_number, *place) for place in zip(strata.tolist(), groups.tolist(), strict=True)],
    )


def assemble(
    parts: list[RateRows], n_cells: int, total_weight: float
) -> tuple[Any, Array, Array, Array, Array, list[tuple[Rate, int, int, int]]]:
    m = n_events = 0
    columns = []
    for part in parts:
        rows, cells, slopes = part.sums
        columns.append((rows + m, cells, slopes, part.events + n_events, part.fixed_hits, part.bases, part.squares))
        m, n_events = m + len(part.bases), n_events + int(part.events.max(initial=-1)) + 1
    check_rate_count(m)
    rows, cells, slopes, events, fixed_hits, bases, squares = map(np.concatenate, zip(*columns, strict=True))
    all_bases = np.concatenate([bases, np.bincount(events, bases)])
    all_rows = np.concatenate([rows, m + events[rows]])
    entries = np.concatenate([slopes, slopes]) / all_bases[all_rows]
    matrix = csr_array((entries, (all_rows, np.concatenate([cells, cells]))), shape=(m + n_events, n_cells))
    offsets = np.concatenate([fixed_hits, np.bincount(events, fixed_hits)]) / all_bases
    return (
        matrix,
        offsets,
        events,
        bases / total_weight,
        bases**2 / squares,
        [key for part in parts for key in part.keys],
    )
