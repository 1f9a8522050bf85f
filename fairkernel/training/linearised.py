"""The limits as rows of a step's quadratic program."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.training.dual_qp import solve_step
from fairkernel.training.operating_point import bound_sides
from fairkernel.training.room import room_within_margins

_DEEPEST_INSET = 0.4  # of the room. The two sides of a pair then still leave a fifth of it
_LEAST_INSET = 1e-4  # per row of depth: on many rows, a rate's curvature outweighs its steps
_LEVEL_FREEDOM = 10.0  # the level between a pair's sides moves this many times more easily than any rate
_USEFUL_SHARE = 0.1  # of the plain model's rarer decision. A model that makes it less often has collapsed
_GUARD_HEADROOM = 1.5  # steps aim this far above that share, so that noise does not take them under it


class Program(NamedTuple):
    """`excesses + rows @ (step, moves of the paired events' levels) <= 0`."""

    rows: Array
    excesses: Array


class LinearisedLimits:
    """The sides of all limits, and two more that keep the model from deciding the same for everyone.

    Attributes
    ----------
    multipliers : (2, m) array
        Of the latest step.
    """

    def __init__(self, constraints: Constraints, plain_means: Array) -> None:
        self.constraints = constraints
        self._sides = constraints.sides
        self._shares = constraints.totals.ravel() / constraints.totals.sum()
        selected = float(self._shares @ plain_means)
        self._least_share = _USEFUL_SHARE * min(selected, 1 - selected) * self._tightest_bound()
        self._masses = np.concatenate([constraints.rate_set.masses, constraints.rate_set.masses, np.ones(2)])
        room = room_within_margins(constraints)
        self._deepest_insets = _DEEPEST_INSET * room
        self._unit_insets = 1 / constraints.sizes + _LEAST_INSET
        self._in_event = (self._sides.pairs[:, None] == np.arange(self._sides.n_paired_events)).astype(float)
        self._all_multipliers = np.zeros(len(self._masses))

    @property
    def multipliers(self) -> Array:
        return self._all_multipliers[:-2].reshape(2, -1)

    def _tightest_bound(self) -> float:
        """The least that a plain bound leaves of a rate's range. Such a bound may ask for very rare decisions."""
        sides = self._sides
        left = sides.allowances - np.minimum(sides.own, 0.0)
        return max(float(left.min(where=bound_sides(sides), initial=1.0)), 0.0)

    def shortfalls(self, means: Array) -> Array:
        """(...): the worst excess of means (..., n_cells), or infinity for a collapsed model."""
        selected = means @ self._shares
        is_useful = np.minimum(selected, 1 - selected) >= self._least_share
        return np.where(is_useful, self.constraints.worst_excess(means), np.inf)

    def linearised(self, means: Array, slopes: Array, depth: float) -> Program:
        """For a step z that moves the means by `slopes @ z`, and aims `depth` rows inside each limit."""
        sides = self._sides
        excesses = self.constraints.excesses(means) + np.minimum(depth * self._unit_insets, self._deepest_insets)
        excesses = self._centred(excesses)
        rate_slopes = self.constraints.rate_set.matrix @ slopes
        n_rates = len(sides.pairs)
        side_slopes = sides.own[..., None] * rate_slopes[:n_rates]
        side_slopes += sides.reference[..., None] * rate_slopes[sides.references]

        n_directions = slopes.shape[1]
        rows = np.zeros((len(self._masses), n_directions + sides.n_paired_events))
        rows[:-2, :n_directions] = side_slopes.reshape(-1, n_directions)
        rows[-2, :n_directions] = self._shares @ slopes
        rows[-1] = -rows[-2]
        level_slope = _LEVEL_FREEDOM * np.sqrt(np.square(rate_slopes).sum(axis=1).max())
        rows[:n_rates, n_directions:] = -level_slope * self._in_event
        rows[n_rates:-2, n_directions:] = level_slope * self._in_event

        selected = self._shares @ means
        least = _GUARD_HEADROOM * self._least_share
        return Program(rows, np.append(excesses, [least - (1 - selected), least - selected]))

    def step(self, program: Program, gradient: Array, softness: float) -> Array:
        """The z that minimises `gradient @ z + |z|^2 / 2`. A unit of price per row leaves an excess of `softness`."""
        padded = np.append(gradient, np.zeros(self._sides.n_paired_events))
        solution = solve_step(padded, *program, softness / self._masses)
        self._all_multipliers = solution.multipliers
        return solution.step[: len(gradient)]

    def _centred(self, excesses: Array) -> Array:
        """Each paired side against a level halfway between its event's worst two sides."""
        worst_lower, worst_upper = self._sides.with_partners(excesses) - excesses
        level = (worst_upper - worst_lower) / 2
        return np.asarray(excesses + np.array([-level, level]))
