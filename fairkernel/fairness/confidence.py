"""Limits tightened by the sampling noise of the rates, so that they hold on the population with a stated chance."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import ERROR
from fairkernel.fairness.uncertainty import joint_margins

_HEADROOM = 1.05  # margins this much wider than needed usually still serve the rates of the next solve
_MOST_ROUNDS = 6  # margins only grow, and by less each round
_TAIL_RESAMPLES = 200  # beyond the quantile that sizes the margins
_MOST_RESAMPLES = 200_000
_USEFUL_EXCESS = 1.1  # a classifier may cost this much of a constant's error before the constant takes its place


class HasMeans(Protocol):
    @property
    def means(self) -> Array: ...


Result = TypeVar("Result", bound=HasMeans)


def solve_with_margins(
    constraints: Constraints,
    margins: Array,
    margins_for: Callable[[Result], Array],
    solve: Callable[[Constraints], Result],
) -> tuple[Result, Constraints]:
    """Solve, and again with wider margins until they cover the noise of the result itself."""
    for _ in range(_MOST_ROUNDS):
        tightened = replace(constraints, margins=margins)
        result = solve(tightened)
        needed = margins_for(result)
        if (needed <= margins).all():
            break
        margins = np.maximum(margins, _HEADROOM * needed)
    return result, tightened


def solve_confidently(
    constraints: Constraints,
    level: float | None,
    plain_means: Callable[[], Array],
    solve: Callable[[Constraints], Result],
) -> tuple[Result, Constraints]:
    """The result and the constraints that it meets. Fair rates lie near the plain model's rate over everyone."""
    if level is None or not len(constraints):
        return solve(constraints), constraints
    overall = constraints.rates(plain_means())[len(constraints) :]
    pilot = _rate_margins(constraints, overall[constraints.events], level)

    def margins_for(result: Result) -> Array:
        return _rate_margins(constraints, constraints.rates(result.means)[: len(constraints)], level)

    return solve_with_margins(constraints, pilot * min(_HEADROOM, _room_over(constraints, pilot)), margins_for, solve)


def _noise(constraints: Constraints, margins: Array) -> float:
    """How much of the allowed gap the margins take up in the worst comparison."""
    bare = replace(constraints, tolerance=0.0, ratio=1.0, margins=margins, offsets=0 * constraints.offsets)
    return float(bare.worst_excess(np.zeros(constraints.totals.size)))


def _room(constraints: Constraints) -> float:
    """The gap that is allowed when the rates are as high as they can be."""
    return constraints.tolerance + 1 - constraints.ratio


def _room_over(constraints: Constraints, margins: Array) -> float:
    return _room(constraints) / _noise(constraints, margins)


def _rate_margins(constraints: Constraints, rates: Array, level: float) -> Array:
    n_resamples = min(int(_TAIL_RESAMPLES / (1 - level)), _MOST_RESAMPLES)
    margins = joint_margins(
        rates.clip(0, 1),
        constraints.sizes,
        constraints.shares,
        constraints.events,
        constraints.compare,
        level,
        n_resamples,
        0,
    )
    room = _room(constraints)
    if (noise := _noise(constraints, margins)) > room:
        more = f"about {(noise / room) ** 2:.1f} times as many" if room else "a tolerance"
        raise ValueError(
            f"There are too few rows for confidence={level:g}: sampling noise alone can reach {noise:.3f}, "
            f"and the constraint allows {room:g}. It needs {more}; or loosen it, or merge small groups. "
            'If the weights count rows, say weights_are="frequencies".'
        )
    return margins


def better_constant(tightened: Constraints, means: Array) -> int | None:
    """0 to select nobody or 1 for everybody, if the margins have made this result clearly worse than that.

    A constant has the same rates on any rows, so it needs no margin. Only its error rates differ between groups.
    """
    if not np.any(tightened.margins) or any(key[0] == ERROR for key in tightened.keys):
        return None
    errors = tightened.errors(tightened.constant_means())
    return int(errors.argmin()) if tightened.errors(means) > _USEFUL_EXCESS * errors.min() else None
