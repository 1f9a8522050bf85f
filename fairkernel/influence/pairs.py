"""The pairs of groups that break a pairwise limit most, each of which is a row of the weight LP."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import Rate

GAP_DECIMALS = 12  # rates and gaps that agree to so many are equal but for rounding


class Pair(NamedTuple):
    """The upper side of one rate and the lower side of another, as positions among the constraints' rates."""

    excess: float
    kind: Rate
    upper: int
    lower: int


def widest_pairs(constraints: Constraints, rates: Array, most: int) -> list[Pair]:
    """Up to `most` pairs, by falling excess. Each two rates come once, with the higher on the upper side."""
    upper, lower = constraints.sides.excesses(rates)
    events = constraints.rate_set.events
    order = np.lexsort((upper.round(GAP_DECIMALS), events))
    pairs = []
    for in_event in np.split(order, np.flatnonzero(np.diff(events)) + 1):
        ranked = in_event.tolist()
        # The k-th widest pair is within k places of the two ends together.
        for from_top in range(min(most, len(ranked))):
            high = ranked[-1 - from_top]
            n_partners = min(most // (from_top + 1), len(ranked) - 1 - from_top)
            kind = constraints.keys[high].kind
            pairs += [Pair(float(upper[high] + lower[low]), kind, high, low) for low in ranked[:n_partners]]
    return sorted(pairs, key=lambda pair: -round(pair.excess, GAP_DECIMALS))[:most]


def cell_prices(constraints: Constraints, pair: Pair) -> Array:
    """Shaped like the cells: the rise in the pair's excess per unit of each cell's mean."""
    multipliers = np.zeros_like(constraints.sides.own)
    on_upper, on_lower = multipliers
    on_upper[pair.upper] = 1.0
    on_lower[pair.lower] = 1.0
    return constraints.multiplier_prices(multipliers).reshape(constraints.totals.shape)
