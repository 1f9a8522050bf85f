"""The common form of every limit: an upper and a lower side for each rate. Excesses, prices and LP rows follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.rates import RateSet
from fairkernel.kernels.expgrad import ALONE
from fairkernel.lp.highs import Entries
from fairkernel.lp.mixture import LimitRows


class Side(NamedTuple):
    """`own * rate + reference * the reference's rate <= allowance`. Each is a number, or one per rate."""

    own: Array | float
    reference: Array | float = 0.0
    allowance: Array | float = 0.0

    def only_for(self, is_limited: Array) -> "Side":
        """This side for some rates, and an open one for the rest."""
        return Side(*(np.where(is_limited, own, other) for own, other in zip(self, OPEN, strict=True)))


OPEN = Side(own=0.0, allowance=1.0)  # always met, by more than any margin


@dataclass(frozen=True, eq=False)
class Sides:
    """The sides of m rates, as arrays. Along an axis of length 2 the upper side comes first.

    Attributes
    ----------
    own, reference, allowances : (2, m) arrays
        As in `Side`.
    references : (m,) array
        The position of each rate's reference among the rates and overall rates.
    pairs : (m,) array
        Numbers the events whose rates are compared pairwise, and is `ALONE` for other rates. In such an event the
        limit is on any upper plus any lower side.
    """

    own: Array
    reference: Array
    allowances: Array
    references: Array
    pairs: Array

    @classmethod
    def of(cls, upper: Side, lower: Side, references: Array, pairs: Array) -> "Sides":
        terms = np.empty((len(Side._fields), 2, len(references)))
        for term, of_upper, of_lower in zip(terms, upper, lower, strict=True):
            term[0] = of_upper
            term[1] = of_lower
        own, reference, allowances = terms
        return cls(own, reference, allowances, references, pairs)

    @classmethod
    def joined(cls, parts: Sequence["Sides"], rate_sets: Sequence[RateSet]) -> "Sides":
        """The parts' sides, numbered as `RateSet.joined` numbers their rates."""
        if len(parts) == 1:
            return parts[0]
        first_rate = 0
        first_overall = sum(map(len, rate_sets))
        first_pair = 0
        references = []
        pairs = []
        for part, rates in zip(parts, rate_sets, strict=True):
            shifts = np.where(part.references < len(rates), first_rate, first_overall - len(rates))
            references.append(part.references + shifts)
            pairs.append(np.where(part.pairs == ALONE, ALONE, part.pairs + first_pair))
            first_rate += len(rates)
            first_overall += rates.n_events
            first_pair += part.n_paired_events
        return cls(
            own=np.hstack([part.own for part in parts]),
            reference=np.hstack([part.reference for part in parts]),
            allowances=np.hstack([part.allowances for part in parts]),
            references=np.concatenate(references),
            pairs=np.concatenate(pairs),
        )

    @cached_property
    def is_paired(self) -> Array:
        return np.asarray(self.pairs != ALONE)

    @cached_property
    def n_paired_events(self) -> int:
        return int(self.pairs.max(initial=ALONE)) + 1

    @cached_property
    def _has_references(self) -> bool:
        return bool(self.reference.any())

    @cached_property
    def _starts(self) -> Array:
        """The first rate of each paired event, and of each run of rates that stand alone."""
        return np.flatnonzero(np.diff(self.pairs, prepend=ALONE - 1))

    @cached_property
    def _runs(self) -> Array:
        """Each rate's position in `_starts`."""
        return np.asarray(self._starts.searchsorted(np.arange(len(self.pairs)), side="right") - 1)

    def excesses(self, rates: Array) -> Array:
        """From the rates and overall rates (..., m + n_events) to how far each side is broken, (..., 2, m)."""
        values = np.multiply(self.own, rates[..., None, : len(self.pairs)], order="C")
        if self._has_references:
            values += self.reference * rates[..., None, self.references]
        values -= self.allowances
        return np.asarray(values)

    def with_partners(self, excesses: Array) -> Array:
        """Excesses (2, m) in which a paired side counts as the worst pair that it is in."""
        if not self.n_paired_events:
            return excesses
        worst = np.maximum.reduceat(excesses, self._starts, axis=1)
        return np.asarray(excesses + worst[::-1, self._runs] * self.is_paired)

    def worst(self, excesses: Array) -> Array:
        """From excesses (..., 2, m) to the largest of any pair or lone side, (...)."""
        if not self.n_paired_events:
            return np.asarray(excesses.max(axis=(-2, -1), initial=-np.inf))
        worst = np.maximum.reduceat(excesses, self._starts, axis=-1)
        upper = worst[..., 0, :]
        lower = worst[..., 1, :]
        return np.asarray(np.where(self.is_paired[self._starts], upper + lower, np.maximum(upper, lower)).max(axis=-1))

    def rate_prices(self, multipliers: Array, n_events: int) -> Array:
        """What multipliers (2, m) add to the Lagrangian per unit of each rate and overall rate, (m + n_events,)."""
        n_rates = len(self.pairs)
        prices = np.zeros(n_rates + n_events)
        prices[:n_rates] = (self.own * multipliers).sum(axis=0)
        if self._has_references:
            prices += np.bincount(self.references, (self.reference * multipliers).sum(axis=0), len(prices))
        return prices

    def multiplier_total(self, multipliers: Array) -> float:
        """The sum over pairs and lone sides. A pair's multiplier shows up on both of its sides."""
        return float(multipliers.sum() - (multipliers * self.is_paired).sum() / 2)

    def balanced(self, multipliers: Array) -> Array:
        """Scaled down until each paired event's two sides have equal totals, without which they price no pairs."""
        if not self.n_paired_events:
            return multipliers
        totals = np.array([np.bincount(self._runs, side) for side in multipliers])
        factors = totals.min(axis=0) / np.maximum(totals, np.finfo(float).tiny)
        return np.asarray(multipliers * np.where(self.is_paired, factors[:, self._runs], 1.0))

    def lp_rows(self, rates: RateSet) -> LimitRows:
        """A row for each side, and then one that defines each reference.

        Helper variables keep the size linear: a level between the sides of each paired event, and each reference.
        """
        n_rates = len(rates)
        n_sides = 2 * n_rates
        n_cells = rates.matrix.shape[1]
        rows = np.repeat(np.arange(len(rates.offsets)), np.diff(rates.matrix.indptr))
        terms = Entries(rows, rates.matrix.indices, rates.matrix.data)
        own = terms.where(rows < n_rates)
        paired = np.flatnonzero(self.is_paired)
        referring = np.flatnonzero(self.reference.any(axis=0))
        references, helper_of = np.unique(self.references[referring], return_inverse=True)
        first_reference = n_cells + self.n_paired_events

        pieces = []
        for side, on_level in enumerate((-1.0, 1.0)):
            first = side * n_rates
            pieces.append(Entries(first + own.rows, own.columns, self.own[side, own.rows] * own.values))
            pieces.append(Entries(first + paired, n_cells + self.pairs[paired], np.full(len(paired), on_level)))
            pieces.append(Entries(first + referring, first_reference + helper_of, self.reference[side, referring]))
        helpers = np.arange(len(references))
        helper_of_row = np.full(len(rates.offsets), -1)
        helper_of_row[references] = helpers
        defining = terms.where(helper_of_row[rows] >= 0)
        pieces.append(defining._replace(rows=n_sides + helper_of_row[defining.rows]))
        pieces.append(Entries(n_sides + helpers, first_reference + helpers, np.full(len(helpers), -1.0)))

        entries = Entries.joined(pieces)
        constants = -rates.offsets[references]
        return LimitRows(
            entries=entries.where(entries.values != 0),
            lower=np.append(np.full(n_sides, -np.inf), constants),
            upper=np.append(self.allowances - self.own * rates.offsets[:n_rates], constants),
            relaxed=np.concatenate([np.ones(n_rates), ~self.is_paired, np.zeros(len(helpers))]),
            n_helpers=self.n_paired_events + len(helpers),
        )
