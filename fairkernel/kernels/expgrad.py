"""Exponentiated-gradient updates. Each kernel returns a negative number if it refuses its input.

A constraint has m rates. Arrays of shape (2, m) hold each rate's upper side, then its lower side. `events` (m,)
numbers from 0 the sets of rates that are compared pairwise; it is empty if each side stands alone. Pairs never
appear one by one: the multiplier of a pair is the product of one factor from each side.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel, simd_kernel


@kernel
def _events_fit(events: Array, m: int, totals: Array) -> bool:
    for event in events:
        if event < 0 or event >= totals.shape[1]:
            return False
    return len(events) in (0, m) and len(totals) == 4


@kernel
def expgrad_step(
    theta: Array, excess: Array, learning_rate: float, bound: float, events: Array, work: Array, out: Array
) -> int:
    """Add `learning_rate * excess` to `theta`, and write `bound * exp(theta) / (1 + sum(exp(theta)))`.

    theta, excess, out: (2, m) float64. work: (4, n_events) float64 scratch. With events, the sum runs over
    pairs, and each side receives the total of the pairs that it is in.
    """
    m = theta.shape[1]
    if len(theta) != 2 or excess.shape != theta.shape or out.shape != theta.shape or not _events_fit(events, m, work):
        return -1
    for side in range(2):
        for event in range(work.shape[1]):
            work[side, event], work[2 + side, event] = (-np.inf, 0.0)  # the largest theta; the sum relative to it
    shift = 0.0  # taken off before exp, so that no step size overflows
    for side in range(2):
        for a in range(m):
            theta[side, a] += learning_rate * excess[side, a]
            if len(events):
                work[side, events[a]] = max(work[side, events[a]], theta[side, a])
            else:
                shift = max(shift, theta[side, a])
    for side in range(2):
        for a in range(len(events)):
            work[2 + side, events[a]] += np.exp(theta[side, a] - work[side, events[a]])
            shift = max(shift, work[0, events[a]] + work[1, events[a]])
    total = np.exp(-shift)
    for side in range(2):
        for a in range(m):
            if len(events):
                out[side, a] = np.exp(theta[side, a] + work[1 - side, events[a]] - shift) * work[3 - side, events[a]]
                total += 0.5 * out[side, a]
            else:
                out[side, a] = np.exp(theta[side, a] - shift)
                total += out[side, a]
    for side in range(2):
        for a in range(m):
            out[side, a] *= bound / total
    return 0


@simd_kernel
def _respond(excess: Array, centre: Array, reach: Array, events: Array, work: Array, out: Array) -> float:
    """Write the multipliers that best punish `excess`, less a quadratic cost for leaving `centre`.

    Returns that net punishment. Within an event the two sides must have equal totals: a level, kept in
    work[0] from call to call, moves by Newton steps until they do.
    """
    m = len(reach)
    for _ in range(50):
        for event in range(work.shape[1]):
            work[1, event] = work[2, event] = 0.0
        for a in range(m):
            level = work[0, events[a]] if len(events) else 0.0
            out[0, a] = max(centre[0, a] + reach[a] * (excess[a] - level), 0.0)
            out[1, a] = max(centre[1, a] + reach[a] * (excess[m + a] + level), 0.0)
            if len(events):
                work[1, events[a]] += out[0, a] - out[1, a]
                work[2, events[a]] += reach[a] * (int(out[0, a] > 0) + int(out[1, a] > 0))
        moved = 0.0
        for event in range(work.shape[1]):
            if work[2, event] > 0:
                work[0, event] += work[1, event] / work[2, event]
                moved += abs(work[1, event] / work[2, event])
        if moved < 1e-12:
            break
    value = 0.0
    for side in range(2):
        for a in range(m):
            value += out[side, a] * excess[side * m + a] - 0.5 * (out[side, a] - centre[side, a]) ** 2 / reach[a]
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
    k, m = len(errors), len(reach)
    if k == 0 or excesses.shape != (k, 2 * m) or centre.shape != (2, m) or out.shape != (2, m):
        return -1
    if len(state) != 4 or state.shape[1] < max(k, 2 * m) or not _events_fit(events, m, work):
        return -1
    logits, lagrangians, shares, excess = state[0], state[1], state[2], state[3]
    for member in range(k):
        logits[member] = lagrangians[member] = 0.0
    for event in range(work.shape[1]):
        work[0, event] = 0.0
    step, best, mean = 10.0, np.inf, 0.0
    for taken in range(n_steps):
        top = -np.inf
        for member in range(k):
            top = max(top, logits[member] - step * lagrangians[member])
        total = 0.0
        for member in range(k):
            logit = logits[member] - step * lagrangians[member] - top
            shares[member] = np.exp(logit) if logit > -25.0 else 0.0
            total += shares[member]
        error, promised = 0.0, -mean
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
        # Demanding half the promised fall keeps clear of step sizes that would amplify rounding.
        if not value <= best + 0.5 * promised + 1e-15:
            step *= 0.25
            continue
        mean, least = 0.0, np.inf
        for member in range(k):
            logits[member] -= step * lagrangians[member] + top
            lagrangian = errors[member]
            for side in range(2):
                for a in range(m):
                    lagrangian += out[side, a] * excesses[member, side * m + a]
            lagrangians[member] = lagrangian
            mean, least = mean + lagrangian * shares[member] / total, min(least, lagrangian)
        step, best = step * 1.5, value
        if mean - least < 1e-5 or taken >= n_steps - 8:  # so the last step is one that was accepted
            return taken + 1
    return n_steps
