"""Exponentiated-gradient updates. Each kernel returns a negative number if it refuses its input.

A constraint has m rates. Arrays of shape (2, m) hold each rate's upper side, then its lower side. `events` (m,)
numbers from 0 the sets of rates that are compared pairwise; it is empty if each side stands alone. Pairs never
appear one by one: the multiplier of a pair is the product of one factor from each side.

`step_multipliers` and `pool_multipliers` do the work of the two public kernels. They also take `ALONE` as an event,
so that paired rates and lone ones can be mixed.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel, simd_inner, simd_kernel

ALONE = -1  # the event of a rate whose sides stand alone
WORK_ROWS = 4  # of each scratch array

_MOST_NEWTON_STEPS = 50  # the imbalance is piecewise linear in the level, so a few steps mostly end on its root
_SETTLED_LEVEL = 1e-12  # a smaller move is rounding
_FIRST_STEP = 10.0  # Lagrangians a tenth apart then change their members' odds by a factor of e
_SHRINK = 0.25  # of a refused step: far more than it grows, so that refusals are rare
_GROW = 1.5
_SUFFICIENT_FALL = 0.5  # of the promised fall; demanding it keeps clear of step sizes that would amplify rounding
_VALUE_ROUNDING = 1e-15
_LEAST_LOGIT = -25.0  # a member with a share under 1e-11 is not worth a pass over its excesses
_CLOSED_GAP = 1e-5  # a hundredth of the search's default precision
_SPARE_STEPS = 8  # kept for refusals, so that the last step is one that was accepted


@inner
def _events_fit(events: Array, m: int, work: Array) -> bool:
    for event in events:
        if event < ALONE or event >= work.shape[1]:
            return False
    return (len(events) == 0 or len(events) == m) and len(work) == WORK_ROWS


@inner
def _any_alone(events: Array) -> bool:
    n_alone = 0
    for event in events:
        n_alone += event == ALONE
    return n_alone > 0


@kernel
def expgrad_step(
    theta: Array, excess: Array, learning_rate: float, bound: float, events: Array, work: Array, out: Array
) -> int:
    """Add `learning_rate * excess` to `theta`, and write `bound * exp(theta) / (1 + sum(exp(theta)))`.

    theta, excess, out: (2, m) float64. work: (4, n_events) float64 scratch. With events, the sum runs over
    pairs, and each side receives the total of the pairs that it is in.
    """
    if _any_alone(events):
        return -1
    return step_multipliers(theta, excess, learning_rate, bound, events, work, out)


@kernel
def step_multipliers(
    theta: Array, excess: Array, learning_rate: float, bound: float, events: Array, work: Array, out: Array
) -> int:
    """`expgrad_step`, where an event may be `ALONE`."""
    m = theta.shape[1]
    if len(theta) != 2 or excess.shape != theta.shape or out.shape != theta.shape or not _events_fit(events, m, work):
        return -1
    tops = work[:2]  # each side's largest theta in each event
    sums = work[2:]  # and its sum of exp(theta), relative to that
    for side in range(2):
        for event in range(work.shape[1]):
            tops[side, event] = -np.inf
            sums[side, event] = 0.0
    shift = 0.0  # taken off before exp, so that no step size overflows
    for side in range(2):
        for a in range(m):
            theta[side, a] += learning_rate * excess[side, a]
            if len(events) and events[a] != ALONE:
                tops[side, events[a]] = max(tops[side, events[a]], theta[side, a])
            else:
                shift = max(shift, theta[side, a])
    for side in range(2):
        for a in range(len(events)):
            if events[a] != ALONE:
                sums[side, events[a]] += np.exp(theta[side, a] - tops[side, events[a]])
                shift = max(shift, tops[0, events[a]] + tops[1, events[a]])
    total = np.exp(-shift)
    for side in range(2):
        other = 1 - side
        for a in range(m):
            if len(events) and events[a] != ALONE:
                out[side, a] = np.exp(theta[side, a] + tops[other, events[a]] - shift) * sums[other, events[a]]
                total += 0.5 * out[side, a]  # each pair shows up on both sides
            else:
                out[side, a] = np.exp(theta[side, a] - shift)
                total += out[side, a]
    for side in range(2):
        for a in range(m):
            out[side, a] *= bound / total
    return 0


@simd_inner
def _respond(excess: Array, centre: Array, reach: Array, events: Array, work: Array, out: Array) -> float:
    """Write the multipliers that best punish `excess`, less a quadratic cost for leaving `centre`.

    Returns that net punishment. Within an event the two sides must have equal totals: a level, kept in
    work[0] from call to call, moves by Newton steps until they do.
    """
    m = len(reach)
    levels = work[0]
    imbalances = work[1]
    slopes = work[2]
    for _ in range(_MOST_NEWTON_STEPS):
        for event in range(len(levels)):
            imbalances[event] = 0.0
            slopes[event] = 0.0
        for a in range(m):
            is_paired = len(events) > 0 and events[a] != ALONE
            level = levels[events[a]] if is_paired else 0.0
            out[0, a] = max(centre[0, a] + reach[a] * (excess[a] - level), 0.0)
            out[1, a] = max(centre[1, a] + reach[a] * (excess[m + a] + level), 0.0)
            if is_paired:
                imbalances[events[a]] += out[0, a] - out[1, a]
                slopes[events[a]] += reach[a] * (np.int64(out[0, a] > 0) + np.int64(out[1, a] > 0))
        moved = 0.0
        for event in range(len(levels)):
            if slopes[event] > 0:
                move = imbalances[event] / slopes[event]
                levels[event] += move
                moved += abs(move)
        if moved < _SETTLED_LEVEL:
            break
    value = 0.0
    for side in range(2):
        for a in range(m):
            distance = out[side, a] - centre[side, a]
            value += out[side, a] * excess[side * m + a] - 0.5 * (distance * distance) / reach[a]
    return value


@simd_kernel
def expgrad_pool(
    errors: Array,
    excesses: Array,
    centre: Array,
    reach: Array,
    events: Array,
    n_steps: int,
    state: Array,
    work: Array,
    out: Array,
) -> int:
    """Find multipliers near `centre` that raise a pool's least Lagrangian most, and write them to `out`.

    The pool's mixture takes exponentiated-gradient steps, and the multipliers answer each one; moving a
    multiplier by x costs `x**2 / (2 * reach)`. The step size grows while the value falls and shrinks when not.
    errors: (k,). excesses: (k, 2 m). centre, out: (2, m). reach: (m,) positive. state: (4, max(k, 2 m)) and
    work: (4, n_events), float64 scratch. Returns the number of steps taken.
    """
    if _any_alone(events):
        return -1
    return pool_multipliers(errors, excesses, centre, reach, events, n_steps, state, work, out)


@simd_kernel
def pool_multipliers(
    errors: Array,
    excesses: Array,
    centre: Array,
    reach: Array,
    events: Array,
    n_steps: int,
    state: Array,
    work: Array,
    out: Array,
) -> int:
    """`expgrad_pool`, where an event may be `ALONE`."""
    k = len(errors)
    m = len(reach)
    if k == 0 or excesses.shape != (k, 2 * m) or centre.shape != (2, m) or out.shape != (2, m):
        return -1
    if len(state) != WORK_ROWS or state.shape[1] < max(k, 2 * m) or not _events_fit(events, m, work):
        return -1
    logits = state[0]
    lagrangians = state[1]
    shares = state[2]
    excess = state[3]  # the mixture's
    for member in range(k):
        logits[member] = 0.0
        lagrangians[member] = 0.0
    for event in range(work.shape[1]):
        work[0, event] = 0.0
    step = _FIRST_STEP
    best = np.inf
    mean = 0.0  # the mixture's Lagrangian
    for taken in range(n_steps):
        top = -np.inf
        for member in range(k):
            top = max(top, logits[member] - step * lagrangians[member])
        total = 0.0
        for member in range(k):
            logit = logits[member] - step * lagrangians[member] - top
            shares[member] = np.exp(logit) if logit > _LEAST_LOGIT else 0.0
            total += shares[member]
        error = 0.0
        promised = -mean
        for row in range(2 * m):
            excess[row] = 0.0
        for member in range(k):
            if shares[member]:
                share = shares[member] / total
                error += share * errors[member]
                promised += share * lagrangians[member]
                for row in range(2 * m):
                    excess[row] += share * excesses[member, row]
        value = error + _respond(excess, centre, reach, events, work, out)
        if not value <= best + _SUFFICIENT_FALL * promised + _VALUE_ROUNDING:
            step *= _SHRINK
            continue
        mean = 0.0
        least = np.inf
        for member in range(k):
            logits[member] -= step * lagrangians[member] + top
            lagrangian = errors[member]
            for side in range(2):
                for a in range(m):
                    lagrangian += out[side, a] * excesses[member, side * m + a]
            lagrangians[member] = lagrangian
            mean += lagrangian * shares[member] / total
            least = min(least, lagrangian)
        step *= _GROW
        best = value
        if mean - least < _CLOSED_GAP or taken >= n_steps - _SPARE_STEPS:
            return taken + 1
    return n_steps
