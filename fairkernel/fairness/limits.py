"""The kinds of limit. A new kind is a subclass of `Limit` that gives its `sides`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.estimates import Bounds, Rates, two_sided_multiple
from fairkernel.fairness.rates import RateSet
from fairkernel.fairness.sides import OPEN, Side, Sides
from fairkernel.fairness.uncertainty import gap_interval, margins_against_overall, pairwise_margins
from fairkernel.kernels.expgrad import ALONE

_JUST_UNDER_HALF = 0.5 - 1e-9  # so that rounding does not choose between two medians


@dataclass(frozen=True, eq=False)
class Limit(ABC):
    """A linear limit on each of m rates. Only `sides` must be defined: the other methods have safe defaults.

    Arguments named `values` are the m rates and then their events' overall rates, (m + n_events,).
    """

    rates: RateSet
    wording: str = field(default="", kw_only=True)  # the setting behind it, as its user wrote it

    is_paired: ClassVar[bool] = False  # the limit is on any upper plus any lower side of one event

    @abstractmethod
    def sides(self, tolerance: float) -> tuple[Side, Side]:
        """The upper and the lower side. Only their allowances may depend on the tolerance."""

    def references(self) -> Array:
        """(m,): the position in `values` of each rate's reference. By default, its event's overall rate."""
        return len(self.rates) + self.rates.events

    def side_arrays(self, tolerance: float) -> Sides:
        upper, lower = self.sides(tolerance)
        pairs = self.rates.events if self.is_paired else np.full(len(self.rates), ALONE)
        return Sides.of(upper, lower, self.references(), pairs)

    def room(self, tolerance: float, typical_rate: float) -> float:
        """How far a rate of about this size may stray. It sets the scale of margins and of harmless shifts."""
        return tolerance

    @property
    def takes_margins(self) -> bool:
        """Whether there is an inside to move to, so that it also holds on new rows."""
        return True

    def reduced(self, multipliers: Array) -> Array:
        """Multipliers (2, m) that give the same prices and a Lagrangian at least as high."""
        return multipliers

    def violation_interval(self, values: Array, level: float) -> tuple[float, float]:
        """An interval for the population's largest excess at a tolerance of 0, or for 0 if that is larger."""
        sides = self.side_arrays(0.0)
        low, high = self._excess_bounds(sides, values, level)
        return max(float(sides.worst(low)), 0.0), max(float(sides.worst(high)), 0.0)

    def margins(self, values: Array, level: float) -> Array:
        """(m,): with probability `level`, no side's excess on the population is above its own by more than this."""
        sides = self.side_arrays(0.0)
        return np.asarray((self._excess_bounds(sides, values, level).high - sides.excesses(values)).max(axis=0))

    def _excess_bounds(self, sides: Sides, values: Array, level: float) -> Bounds:
        """Each side's range when every rate lies within its own interval. This is cautious, and fits any limit."""
        rates = self.rates
        overall_sizes = 1 / np.bincount(rates.events, rates.shares**2 / rates.sizes)
        estimates = Rates(values.clip(0, 1), np.append(rates.sizes, overall_sizes))
        n_used = len(np.union1d(np.arange(len(rates)), sides.references[sides.reference.any(axis=0)]))
        ends = np.array(estimates.bounds(two_sided_multiple(level, n_used)))
        own = sides.own * ends[:, None, : len(rates)]
        reference = sides.reference * ends[:, None, sides.references]
        low = own.min(axis=0) + reference.min(axis=0) - sides.allowances
        high = own.max(axis=0) + reference.max(axis=0) - sides.allowances
        return Bounds(low, high)


@dataclass(frozen=True, eq=False)
class Comparison(Limit):
    """A limit of the form `ratio * one rate - another <= tolerance`."""

    ratio: float = 1.0

    def room(self, tolerance: float, typical_rate: float) -> float:
        return tolerance + typical_rate * (1 - self.ratio)

    def ratios(self, values: Array) -> Array:
        """The lower over the higher value of each comparison. NaN where both are 0."""
        own = self._own(values)
        other = values[self.references()]
        return divide(np.minimum(own, other), np.maximum(own, other))

    def _own(self, values: Array) -> Array:
        return values[: len(self.rates)].clip(0, 1)


class Pairwise(Comparison):
    """Every two rates of an event are compared."""

    is_paired = True

    def sides(self, tolerance: float) -> tuple[Side, Side]:
        return Side(own=self.ratio, allowance=tolerance), Side(own=-1.0)

    def ratios(self, values: Array) -> Array:
        own = self._own(values)
        starts = np.flatnonzero(np.diff(self.rates.events, prepend=-1))
        return divide(np.minimum.reduceat(own, starts), np.maximum.reduceat(own, starts))

    def reduced(self, multipliers: Array) -> Array:
        return _as_sides(multipliers[0] - multipliers[1]) if self.ratio == 1 else multipliers

    def violation_interval(self, values: Array, level: float) -> tuple[float, float]:
        rates = self.rates
        return gap_interval(self._own(values), rates.sizes, rates.shares, rates.events, "pairwise", level, self.ratio)

    def margins(self, values: Array, level: float) -> Array:
        return pairwise_margins(self._own(values), self.rates.sizes, self.rates.events, level)


class AgainstEveryone(Comparison):
    """Each rate is compared with its event's overall rate."""

    def sides(self, tolerance: float) -> tuple[Side, Side]:
        return Side(self.ratio, -1.0, tolerance), Side(-1.0, self.ratio, tolerance)

    def reduced(self, multipliers: Array) -> Array:
        """Adding a multiple of the shares to an event changes no price. The best multiple is a weighted median."""
        if self.ratio != 1:
            return multipliers
        shares = self.rates.shares
        events = self.rates.events
        net = multipliers[0] - multipliers[1]
        per_share = net / shares
        order = np.lexsort((per_share, events))
        medians = order[np.searchsorted(np.cumsum(shares[order]), np.arange(self.rates.n_events) + _JUST_UNDER_HALF)]
        return _as_sides(net - shares * per_share[medians][events])

    def violation_interval(self, values: Array, level: float) -> tuple[float, float]:
        rates = self.rates
        return gap_interval(self._own(values), rates.sizes, rates.shares, rates.events, "overall", level, self.ratio)

    def margins(self, values: Array, level: float) -> Array:
        rates = self.rates
        return margins_against_overall(self._own(values), rates.sizes, rates.shares, rates.events, level)


@dataclass(frozen=True, eq=False, kw_only=True)
class AgainstGroup(Comparison):
    """Each rate is compared with one group's, in the events that have it. With a ratio, only lower rates count."""

    groups: tuple[int, ...]  # the reference's position in each view

    def sides(self, tolerance: float) -> tuple[Side, Side]:
        is_compared = self.references() != np.arange(len(self.rates))
        upper = Side(1.0, -1.0, tolerance) if self.ratio == 1 else OPEN
        lower = Side(-1.0, self.ratio, tolerance)
        return upper.only_for(is_compared), lower.only_for(is_compared)

    def ratios(self, values: Array) -> Array:
        """Each rate over the reference's, so that a group above the reference is never the worst."""
        return divide(self._own(values), values[self.references()])

    def references(self) -> Array:
        """A rate that has no reference refers to itself."""
        events = self.rates.events
        chosen = np.flatnonzero([key.group == self.groups[key.view] for key in self.rates.keys])
        of_event = np.full(self.rates.n_events, -1)
        of_event[events[chosen]] = chosen
        return np.where(of_event[events] >= 0, of_event[events], np.arange(len(events)))


@dataclass(frozen=True, eq=False)
class Bound(Limit):
    """Each rate lies between `low` and `high`, whatever the tolerance. None leaves an end open."""

    low: float | None = None
    high: float | None = None
    is_overall: bool = False  # its rates are over all rows, and not those of groups
    leeway: Array | float = 0.0  # added at both ends, for each rate

    def sides(self, tolerance: float) -> tuple[Side, Side]:
        upper = OPEN if self.high is None else Side(own=1.0, allowance=self.high + self.leeway)
        lower = OPEN if self.low is None else Side(own=-1.0, allowance=self.leeway - self.low)
        return upper, lower

    @property
    def width(self) -> float:
        return (1.0 if self.high is None else self.high) - (self.low or 0.0)

    @property
    def takes_margins(self) -> bool:
        return self.width > 0

    def margins(self, values: Array, level: float) -> Array:
        """Only the noise of rates that meet the bound matters."""
        return super().margins(values.clip(self.low or 0.0, 1.0 if self.high is None else self.high), level)

    def reduced(self, multipliers: Array) -> Array:
        if self.low is None or self.high is None or self.low > self.high:
            return multipliers
        return _as_sides(multipliers[0] - multipliers[1])

    def room(self, tolerance: float, typical_rate: float) -> float:
        n_ends = 1 if self.low is None or self.high is None else 2
        return typical_rate * self.width / n_ends


class LossBound(Limit):
    """Each mean loss is at most the tolerance."""

    def sides(self, tolerance: float) -> tuple[Side, Side]:
        never_reached = Side(own=-1.0, allowance=1.0)  # no loss is negative
        return Side(own=1.0, allowance=tolerance), never_reached


def _as_sides(net: Array) -> Array:
    """Upper less lower multipliers (m,) as the smallest multipliers (2, m) with that difference."""
    return np.maximum([net, -net], 0.0)
