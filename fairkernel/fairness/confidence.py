"""Limits tightened by the sampling noise of the rates, so that they hold on the population with a stated chance."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import ACCURACY, ERROR
from fairkernel.fairness.limits import Bound, Limit

_HEADROOM = 1.05  # margins this much wider than needed usually still serve the rates of the next solve
_MOST_ROUNDS = 6  # margins only grow, and by less each round
_ROUNDING = 1e-9  # of a constant's rates, which are sums of shares
_HIGHEST_RATE = 1.0  # at which a ratio allows the widest gap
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
        tightened = constraints.with_margins(margins)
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
    if level is None or not _with_margins(constraints):
        return solve(constraints), constraints
    plain = plain_means()
    pilot = _margins(constraints, level, lambda limit: _levelled(limit, plain))
    spare = min(_room(constraints, limit) / _noise(limit, pilot[span]) for limit, span in _with_margins(constraints))

    def margins_for(result: Result) -> Array:
        return _margins(constraints, level, lambda limit: limit.rates.at(result.means))

    return solve_with_margins(constraints, pilot * min(_HEADROOM, spare), margins_for, solve)


def _with_margins(constraints: Constraints) -> list[tuple[Limit, slice]]:
    return [(limit, span) for limit, span in constraints.spans if limit.takes_margins]


def _levelled(limit: Limit, means: Array) -> Array:
    """The limit's rates and overall rates, if every rate were at its overall one."""
    overall = limit.rates.at(means)[len(limit.rates) :]
    return np.append(overall[limit.rates.events], overall)


def _noise(limit: Limit, margins: Array) -> float:
    """How much of the limit's room the margins take up in its worst comparison."""
    worst = float(limit.side_arrays(0.0).worst(np.array([margins, margins])))
    return max(worst, _ROUNDING)


def _room(constraints: Constraints, limit: Limit) -> float:
    return limit.room(constraints.tolerance, _HIGHEST_RATE)


def _margins(constraints: Constraints, level: float, values_of: Callable[[Limit], Array]) -> Array:
    """(m,): margins that cover the noise of all limits at once."""
    margins = np.zeros(len(constraints))
    for limit, span in _with_margins(constraints):
        margins[span] = limit.margins(values_of(limit), constraints.level_per_limit(level))
        _require_room(_noise(limit, margins[span]), _room(constraints, limit), level, limit)
    return margins


def require_room(limit: Limit, margins: Array, tolerance: float, level: float) -> None:
    """Raise ValueError if the margins alone take up more than the tolerance."""
    _require_room(float(limit.side_arrays(0.0).worst(np.array([margins, margins]))), tolerance, level, limit)


def _require_room(noise: float, room: float, level: float, limit: Limit) -> None:
    if noise > room:
        subject = limit.wording if isinstance(limit, Bound) else "the constraint"
        more = f"about {(noise / room) ** 2:.1f} times as many" if room else "a tolerance"
        raise ValueError(
            f"There are too few rows for confidence={level:g}: sampling noise alone can reach {noise:.3g}, "
            f"and {subject} allows {room:g}. It needs {more}; or loosen it, or merge small groups. "
            'If the weights count rows, say weights_are="frequencies".'
        )


def better_constant(tightened: Constraints, means: Array) -> int | None:
    """The position of a constant classifier, if it meets the limits and the margins made this result clearly worse.

    A constant has the same rates on any rows, so it needs no margin. Only its error rates are noisy.
    """
    if not np.any(tightened.margins) or any(key.kind.family in (ERROR, ACCURACY) for key in tightened.keys):
        return None
    constants = tightened.constant_means()
    meets = tightened.with_margins(0.0).worst_excess(constants) <= _ROUNDING
    errors = np.where(meets, tightened.errors(constants), np.inf)
    is_worse = tightened.errors(means) > _USEFUL_EXCESS * errors.min(initial=np.inf)
    return int(errors.argmin()) if is_worse else None
