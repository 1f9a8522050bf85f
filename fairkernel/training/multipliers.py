"""The multipliers and the cut-off of a booster, moved between its rounds."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import ERROR
from fairkernel.fairness.limits import Bound
from fairkernel.kernels.boosting import balance_sides
from fairkernel.training.operating_point import bound_sides
from fairkernel.training.room import room_within_margins

# Excesses are turned into the shift of log-odds that would remove them. Scores answer with a lag, so the running sum
# alone would oscillate, and the term in the present excess damps it.
_SUM_GAIN = 0.3
_PRESENT_GAIN = 4.0
_THIN_ROWS = 30  # a rate of this many rows moves in jumps, and gets half the gains
_LARGEST_SHIFT = 8.0  # limits that cannot hold must not drown the labels
_LARGEST_HELD_OUT_SHIFT = 3.0  # part of a held-out gap is noise, which no multiplier can teach the trees
_SLOPE_RANGE = 0.03, 0.5  # of a rate per unit of log-odds; outside it the estimate is noise, or about to change
_INSET_SHARE = 0.2  # of its room: how far inside a limit to aim, so that the last round's noise seldom breaks it
_LARGEST_INSET = 0.002  # a wide limit is no noisier than a narrow one
_DEPTH_FROM_RISKS = 3.5  # on a comparison's inset. Thin rates err by more than their room, so its middle is safest
_LONGEST_CUTOFF_STEP = 0.5  # in log-odds; the slopes say little about scores further off
_LARGEST_CUTOFF = 12.0  # a chance of 6e-6: only a bound that cannot hold leads further
_LEAST_COST = 1e-3  # of the larger cost; a mistake that is free would leave its multipliers no unit
_TINY = 1e-12


class Reading(NamedTuple):
    """The measured rows at the present cut-off. Each array is (n_cells,)."""

    means: Array
    smoothed: Array  # the means if the decision were a ramp
    ramp_slopes: Array  # of `smoothed`, per unit of log-odds
    slopes: Array  # of the means, over a wider band


def insets(constraints: Constraints) -> Array:
    """(m,): how far inside each side to aim. The two sides of a pair share theirs."""
    room = room_within_margins(constraints)
    inset = np.minimum(_INSET_SHARE * room, _LARGEST_INSET)
    return np.asarray(np.where(constraints.sides.is_paired, inset / 2, inset))


def _pools(constraints: Constraints) -> Array:
    """(p, m): for each bounded kind of rate, the weights of its mean over all rows, which must obey the bound too."""
    pools = []
    for limit, span in constraints.spans:
        kinds = [key.kind for key in limit.rates.keys] if isinstance(limit, Bound) else []
        for kind in dict.fromkeys(kinds):
            if kind != ERROR:  # which has no one direction in the cut-off
                pool = np.zeros(len(constraints))
                pool[span] = limit.rates.masses * [other == kind for other in kinds]
                pools.append(pool / pool.sum())
    return np.reshape(pools, (len(pools), len(constraints)))


def _moved_masses(constraints: Constraints) -> Array:
    """(m,): the share of the weight that a rate's multiplier acts on. A small reference group lowers it."""
    rates = constraints.rate_set
    sides = constraints.sides
    refers_to_group = sides.reference.any(axis=0) & (sides.references < len(rates))
    references = sides.references[refers_to_group]
    inverses = 1 / rates.masses
    inverses[refers_to_group] += np.bincount(references)[references] / rates.masses[references]
    return np.asarray(1 / inverses)


class Multipliers:
    """An augmented Lagrangian's multipliers, kept as shifts of log-odds so that one set of gains serves all data.

    A bound on everyone only changes the ratio of the two costs, which is the same as moving the cut-off. So the
    cut-off answers for such bounds, at once and however far they are from the plain model.
    """

    def __init__(
        self, constraints: Constraints, pace: float, start: Array | None, *, holds_out: bool, from_risks: bool
    ) -> None:
        self.cutoff = 0.0
        self.values = np.zeros((2, len(constraints)))  # in the units of the constraints
        self.has_acted = False
        self._start = start if start is not None and start.shape == self.values.shape else np.zeros_like(self.values)
        self.shifts = self._start.copy()
        self._pace = pace
        self._pools = _pools(constraints)
        self._is_priced = ~(self._pools == 1).any(axis=0)
        self._trust = constraints.sizes / (constraints.sizes + _THIN_ROWS)
        self._largest_shift = _LARGEST_HELD_OUT_SHIFT if holds_out else _LARGEST_SHIFT
        self._depths = np.where(bound_sides(constraints.sides), 1.0, _DEPTH_FROM_RISKS if from_risks else 1.0)
        self._masses = _moved_masses(constraints)
        self._matrix = constraints.rate_set.matrix[: len(constraints)]
        self._magnitudes = abs(self._matrix)
        self._is_negative = np.arange(constraints.totals.size) % 2 == 0
        self._has_label = self._magnitudes @ np.column_stack([self._is_negative, ~self._is_negative]) > 0
        self.plain_costs = constraints.unit_costs.ravel()
        totals = constraints.totals.ravel()
        self._per_weight = totals.sum() / np.where(totals > 0, totals, np.inf)
        self.aim_at(constraints)

    def aim_at(self, constraints: Constraints) -> None:
        """These differ from the first constraints in their margins alone."""
        self.constraints = constraints
        self._insets = self._depths * insets(constraints)

    def step(self, reading: Reading, *, is_opening: bool) -> None:
        """In the opening rounds the gaps have yet to show, so the multipliers of a warm start are kept up."""
        excesses = self.constraints.excesses(reading.smoothed) + self._insets
        if len(self._pools):
            self._move_cutoff(excesses, np.maximum(reading.ramp_slopes, reading.slopes))
        slopes = np.clip(self._magnitudes @ reading.slopes, *_SLOPE_RANGE)
        units = self._units()
        gains = self._trust * units / slopes
        pushes = gains * np.where(self._is_priced, excesses, -1.0)
        summed = self._balanced(self.shifts * units + self._pace * _SUM_GAIN * pushes, gains, units)
        self.shifts = np.maximum(summed / units, self._start) if is_opening else summed / units
        self.values = self._balanced(summed + _PRESENT_GAIN * pushes, gains, units)
        self.has_acted = self.has_acted or bool(self.values.any())

    def costs(self) -> Array:
        """(n_cells,): the Lagrangian's costs of selecting, reweighted so that the best rule cuts at the cut-off."""
        odds = np.exp(self.cutoff)
        costs = np.where(self._is_negative, odds * self.plain_costs, self.plain_costs)
        costs += self.constraints.multiplier_prices(self.values) * self._per_weight
        return np.where(costs > 0, costs / odds, costs)

    def _units(self) -> Array:
        """(m,): the multiplier that shifts a rate's rows by one unit of log-odds."""
        costs = np.abs(self.plain_costs[:2])
        costs = np.maximum(costs, _LEAST_COST * costs.max())
        costs[0] *= np.exp(self.cutoff)
        return np.asarray(self._masses / (self._has_label @ (1 / costs)))

    def _balanced(self, wanted: Array, gains: Array, units: Array) -> Array:
        balanced = np.empty_like(wanted)
        balance_sides(wanted, gains, self.constraints.sides.pairs, balanced)
        largest = self._largest_shift * units
        if (balanced <= largest).all():
            return balanced
        return self.constraints.sides.balanced(np.minimum(balanced, largest))

    def _move_cutoff(self, excesses: Array, cell_slopes: Array) -> None:
        """A Newton step to the cut-off nearest 0 at which the pooled bounds hold."""
        pooled = excesses @ self._pools.T
        falls = (self.constraints.sides.own * (self._matrix @ (cell_slopes + _TINY))) @ self._pools.T
        roots = self.cutoff + pooled / np.where(falls == 0, 1.0, falls)
        lowest = roots[falls > 0].max(initial=-_LARGEST_CUTOFF)
        highest = roots[falls < 0].min(initial=_LARGEST_CUTOFF)
        wanted = min(max(0.0, lowest), highest) if lowest <= highest else (lowest + highest) / 2
        self.cutoff += min(max(wanted - self.cutoff, -_LONGEST_CUTOFF_STEP), _LONGEST_CUTOFF_STEP)
