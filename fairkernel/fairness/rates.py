"""The rates that limits apply to, as one sparse matrix over the cell means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from fairkernel.arrays import Array
from fairkernel.fairness.criteria import Rate
from fairkernel.lp.highs import Entries

_MOST_DENSE = 1024  # entries; up to here a dense product ends before SciPy has checked its arguments


class RateKey(NamedTuple):
    """Which rate this is. `group` is a position within the view."""

    kind: Rate
    view: int
    stratum: int
    group: int


@dataclass(frozen=True, eq=False)
class RateSet:
    """m rates, each a linear function of the cell means.

    An event is the set of one kind's rates in one view and stratum. Its overall rate is that of all their rows.

    Attributes
    ----------
    matrix : (m + n_events, n_cells) sparse array
        With `offsets`, from the cell means to the rates and then to each event's overall rate.
    offsets : (m + n_events,) array
    events : (m,) array
        Each rate's event, ascending from 0.
    masses : (m,) array
        Each rate's share of all the weight.
    sizes : (m,) array
        Each rate's effective number of rows.
    keys : list of RateKey
        Empty for losses.
    """

    matrix: Any
    offsets: Array
    events: Array
    masses: Array
    sizes: Array
    keys: list[RateKey]

    def __len__(self) -> int:
        return len(self.events)

    @property
    def n_events(self) -> int:
        return len(self.offsets) - len(self)

    @cached_property
    def shares(self) -> Array:
        """Each rate's share of its event's weight."""
        return self.masses / np.bincount(self.events, self.masses)[self.events]

    @cached_property
    def by_cell(self) -> Any:
        """The transposed matrix, dense if it is small."""
        return self.matrix.toarray().T if math.prod(self.matrix.shape) <= _MOST_DENSE else self.matrix.T

    def at(self, means: Array) -> Array:
        """From cell means (..., n_cells) to the rates and then the overall rates, (..., m + n_events)."""
        return np.asarray(means @ self.by_cell + self.offsets)

    @classmethod
    def joined(cls, parts: Sequence["RateSet"]) -> "RateSet":
        """The rates of all parts in order, and then all their overall rates."""
        if len(parts) == 1:
            return parts[0]
        is_overall = np.concatenate([np.arange(len(part.offsets)) >= len(part) for part in parts])
        order = np.argsort(is_overall, kind="stable")
        first_events = np.cumsum([0, *(part.n_events for part in parts[:-1])])
        return cls(
            matrix=csr_array(vstack([part.matrix for part in parts]))[order],
            offsets=np.concatenate([part.offsets for part in parts])[order],
            events=np.concatenate([part.events + first for part, first in zip(parts, first_events, strict=True)]),
            masses=np.concatenate([part.masses for part in parts]),
            sizes=np.concatenate([part.sizes for part in parts]),
            keys=[key for part in parts for key in part.keys],
        )


def mean_losses(totals: Array) -> RateSet:
    """The mean loss in each cell that has weight, as one event."""
    present = np.flatnonzero(totals)
    n_rates = len(present)
    weights = totals.ravel()[present]
    shares = weights / weights.sum()
    rows = np.append(np.arange(n_rates), np.full(n_rates, n_rates))
    entries = np.append(np.ones(n_rates), shares)
    return RateSet(
        matrix=csr_array((entries, (rows, np.tile(present, 2))), shape=(n_rates + 1, totals.size)),
        offsets=np.zeros(n_rates + 1),
        events=np.zeros(n_rates, np.int64),
        masses=shares,
        sizes=weights,
        keys=[],
    )


class _RateSums(NamedTuple):
    """The rates of one kind in one view, before they are numbered among all and divided by their bases."""

    hits: Entries  # per unit of a cell's mean
    fixed_hits: Array
    bases: Array
    squares: Array
    events: Array
    keys: list[RateKey]


@dataclass(frozen=True, eq=False)
class RateBuilder:
    """Makes the rates of a classifier on one table of cells.

    Attributes
    ----------
    totals, squares : (n_strata, n_groups, n_classes) arrays
        The weight and the summed squared weight in each cell.
    outputs : tuple of str
        The classifier's outputs, each of which has a mean in every cell.
    skipped : set of RateKey
        Rates of groups that are treated as if they had no rows.
    """

    totals: Array
    squares: Array
    outputs: tuple[str, ...] = ("decision",)
    skipped: frozenset[RateKey] = frozenset()

    def by_group(
        self, kinds: Sequence[Rate], views: Sequence[Array] | None = None, *, compared: bool = True
    ) -> RateSet:
        """Each kind's rate in each group of each stratum, where it has rows.

        Parameters
        ----------
        kinds : sequence of Rate
        views : sequence of (n_groups,) arrays, optional
            Each maps the groups to coarser ones, which take their place. A group mapped to -1 is left out.
        compared : bool
            Whether to leave out a rate that has no other in its event.
        """
        n_strata, n_groups, _ = self.totals.shape
        views = [np.arange(n_groups)] if views is None else views
        fewest = 2 if compared else 1
        strata = np.arange(n_strata)
        return self._assembled(
            [self._sums(kind, number, strata, view, fewest) for kind in kinds for number, view in enumerate(views)]
        )

    def overall(self, kinds: Sequence[Rate]) -> RateSet:
        """Each kind's rate over all rows, whatever their stratum."""
        n_strata, n_groups, _ = self.totals.shape
        one_stratum = np.zeros(n_strata, np.int64)
        one_group = np.zeros(n_groups, np.int64)
        whole = replace(self, skipped=frozenset())
        return self._assembled([whole._sums(kind, 0, one_stratum, one_group, fewest=1) for kind in kinds])

    def _sums(self, kind: Rate, view_number: int, strata: Array, view: Array, fewest: int) -> _RateSums:
        """`strata` and `view` coarsen the table's first two axes. Events with under `fewest` rates are dropped."""
        n_strata = int(strata.max()) + 1
        n_groups = max(int(view.max()), 0) + 1
        slots = strata[:, None] * n_groups + np.maximum(view, 0)
        totals = self.totals * (view >= 0)[:, None]

        def coarsened(values: Array) -> Array:
            return np.bincount(slots.ravel(), values.ravel(), n_strata * n_groups)

        bases = coarsened(kind.base(totals))
        defined = bases.reshape(n_strata, n_groups) > 0
        for key in self.skipped:
            if key.kind == kind and key.view == view_number:
                defined[key.stratum, key.group] = False
        defined &= defined.sum(axis=1, keepdims=True) >= fewest
        kept = np.flatnonzero(defined)
        kept_strata, kept_groups = np.divmod(kept, n_groups)
        places = zip(kept_strata.tolist(), kept_groups.tolist(), strict=True)

        slopes = (totals * np.array(kind.slope) * defined.ravel()[slots][..., None]).ravel()
        cells = np.flatnonzero(slopes)
        n_classes = totals.shape[-1]
        rate_of_slot = np.cumsum(defined) - 1
        cell_slots, cell_classes = np.divmod(cells, n_classes)
        output = kind.outputs_among(self.outputs)[cell_classes]
        return _RateSums(
            hits=Entries(rate_of_slot[slots.ravel()[cell_slots]], output * totals.size + cells, slopes[cells]),
            fixed_hits=coarsened(kind.hits(totals, np.zeros_like(totals)))[kept],
            bases=bases[kept],
            squares=coarsened(kind.base(self.squares) * (view >= 0))[kept],
            events=(np.cumsum(defined.any(axis=1)) - 1)[kept_strata],
            keys=[RateKey(kind, view_number, stratum, group) for stratum, group in places],
        )

    def _assembled(self, parts: list[_RateSums]) -> RateSet:
        n_rates = 0
        n_events = 0
        numbered_hits = []
        numbered_events = []
        for part in parts:
            numbered_hits.append(part.hits._replace(rows=part.hits.rows + n_rates))
            numbered_events.append(part.events + n_events)
            n_rates += len(part.bases)
            n_events += int(part.events.max(initial=-1)) + 1
        hits = Entries.joined(numbered_hits)
        events = np.concatenate(numbered_events)
        bases = np.concatenate([part.bases for part in parts])
        fixed_hits = np.concatenate([part.fixed_hits for part in parts])

        all_hits = Entries.joined([hits, hits._replace(rows=n_rates + events[hits.rows])])
        all_bases = np.concatenate([bases, np.bincount(events, bases)])
        entries = all_hits.values / all_bases[all_hits.rows]
        shape = (n_rates + n_events, len(self.outputs) * self.totals.size)
        return RateSet(
            matrix=csr_array((entries, (all_hits.rows, all_hits.columns)), shape=shape),
            offsets=np.concatenate([fixed_hits, np.bincount(events, fixed_hits)]) / all_bases,
            events=events,
            masses=bases / self.totals.sum(),
            sizes=bases**2 / np.concatenate([part.squares for part in parts]),
            keys=[key for part in parts for key in part.keys],
        )
