"""The passes of a booster that is trained under limits.

A row is selected if its margin, the log-odds less any cut-off, is above 0. `codes` holds each row's cell, and
`weights` may be None. Each kernel returns how many rows it refused, or -1 if the shapes do not fit.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel, simd_kernel

SELECTED = 0
RAMPED = 1
ON_RAMP = 2
IN_BAND = 3
N_SUMS = 4

_LEAST_CURVATURE = 1e-16  # XGBoost's own floor
_HALVINGS = 50  # of a bracket, which leave it at rounding size


@kernel
def boundary_sums(
    codes: Array, margins: Array, weights: Array | None, cutoff: float, ramp: float, band: float, out: Array
) -> int:
    """Add to `out` (n_cells, N_SUMS) the weight above the cut-off, the same under a linear ramp, and that near it.

    `ramp` and `band` are full widths, centred on the cut-off.
    """
    n = len(codes)
    if len(margins) != n or out.shape[1] != N_SUMS or (weights is not None and len(weights) != n):
        return -1
    refused = 0
    steepness = 1.0 / ramp
    for i in range(n):
        cell = codes[i]
        if cell < 0 or cell >= len(out):
            refused += 1
            continue
        weight = 1.0 if weights is None else weights[i]
        distance = margins[i] - cutoff
        out[cell, SELECTED] += weight * (distance > 0)
        out[cell, RAMPED] += weight * min(max(0.5 + distance * steepness, 0.0), 1.0)
        out[cell, ON_RAMP] += weight * (2 * abs(distance) < ramp)
        out[cell, IN_BAND] += weight * (2 * abs(distance) < band)
    return refused


@kernel
def priced_gradients(
    codes: Array,
    chances: Array,
    weights: Array | None,
    costs: Array,
    plain_costs: Array,
    longest_step: float,
    gradients: Array,
    curvatures: Array,
) -> int:
    """The derivatives of a log-loss in which a cell's cost gives its label (1 if negative) and its weight.

    The curvature is raised where the change from `plain_costs` alone would ask for more than `longest_step`.
    """
    n = len(codes)
    if len(chances) != n or len(gradients) != n or len(curvatures) != n or len(plain_costs) != len(costs):
        return -1
    if weights is not None and len(weights) != n:
        return -1
    refused = 0
    per_step = 1.0 / longest_step
    for i in range(n):
        cell = codes[i]
        if cell < 0 or cell >= len(costs):
            refused += 1
            continue
        weight = 1.0 if weights is None else weights[i]
        priced = abs(costs[cell]), min(costs[cell], 0.0)
        plain = abs(plain_costs[cell]), min(plain_costs[cell], 0.0)
        gradient, curvature = _derivatives(chances[i], priced, plain, per_step)
        gradients[i] = weight * gradient
        curvatures[i] = weight * curvature
    return refused


@simd_kernel
def spread_gradients(
    shares: Array,
    chances: Array,
    weights: Array | None,
    costs: Array,
    plain_costs: Array,
    longest_step: float,
    gradients: Array,
    curvatures: Array,
) -> int:
    """As `priced_gradients`, for rows that lie in every cell by their `shares` (n, n_cells)."""
    n, n_cells = shares.shape
    if len(chances) != n or len(gradients) != n or len(curvatures) != n:
        return -1
    if len(costs) != n_cells or len(plain_costs) != n_cells or (weights is not None and len(weights) != n):
        return -1
    per_step = 1.0 / longest_step
    for i in range(n):
        size = gain = plain_size = plain_gain = 0.0
        for cell in range(n_cells):
            size += shares[i, cell] * abs(costs[cell])
            gain += shares[i, cell] * min(costs[cell], 0.0)
            plain_size += shares[i, cell] * abs(plain_costs[cell])
            plain_gain += shares[i, cell] * min(plain_costs[cell], 0.0)
        weight = 1.0 if weights is None else weights[i]
        gradient, curvature = _derivatives(chances[i], (size, gain), (plain_size, plain_gain), per_step)
        gradients[i] = weight * gradient
        curvatures[i] = weight * curvature
    return 0


@inner
def _derivatives(
    chance: float, priced: tuple[float, float], plain: tuple[float, float], per_step: float
) -> tuple[float, float]:
    """Each pair is a row's weight in the loss, and minus the part of it that is on the label 1."""
    gradient = priced[0] * chance + priced[1]
    plain_gradient = plain[0] * chance + plain[1]
    curvature = max(priced[0], plain[0]) * chance * (1 - chance)
    return gradient, max(curvature, abs(gradient - plain_gradient) * per_step, _LEAST_CURVATURE)


@kernel
def balance_sides(wanted: Array, gains: Array, pairs: Array, out: Array) -> int:
    """The multipliers (2, m) nearest to `wanted` that are not negative and whose paired sides have equal totals.

    Each run of equal `pairs` (m,) that is not negative is one event. Its upper sides fall, and its lower ones rise,
    by one level times their `gains` (m,), which must be positive.
    """
    m = len(pairs)
    if wanted.shape != (2, m) or out.shape != (2, m) or len(gains) != m:
        return -1
    start = 0
    while start < m:
        stop = start + 1
        while stop < m and pairs[stop] == pairs[start]:
            stop += 1
        level = _balancing_level(wanted, gains, start, stop) if pairs[start] >= 0 else 0.0
        for j in range(start, stop):
            out[0, j] = max(wanted[0, j] - level * gains[j], 0.0)
            out[1, j] = max(wanted[1, j] + level * gains[j], 0.0)
        start = stop
    return 0


@inner
def _balancing_level(wanted: Array, gains: Array, start: int, stop: int) -> float:
    high = -np.inf  # from here up no upper side is priced
    low = np.inf  # from here down no lower side is
    for j in range(start, stop):
        high = max(high, wanted[0, j] / gains[j])
        low = min(low, -wanted[1, j] / gains[j])
    if high <= low:
        return (low + high) / 2
    for _ in range(_HALVINGS):
        level = (low + high) / 2
        surplus = 0.0
        for j in range(start, stop):
            surplus += max(wanted[0, j] - level * gains[j], 0.0) - max(wanted[1, j] + level * gains[j], 0.0)
        if surplus > 0:
            low = level
        else:
            high = level
    return (low + high) / 2


@kernel
def crossing_sums(codes: Array, margins: Array, weights: Array, moves: Array, steps: Array, out: Array) -> int:
    """Add to `out` (k, s, n_cells) the selected weight that is gained at each of the ascending `steps` (s,).

    Along direction d the margins are `margins + step * moves[d]`. A row counts at the first step that changes it.
    """
    n = len(codes)
    if len(margins) != n or len(weights) != n or moves.shape[1] != n or len(steps) == 0:
        return -1
    if out.shape[0] != len(moves) or out.shape[1] != len(steps):
        return -1
    refused = 0
    for i in range(n):
        refused += codes[i] < 0 or codes[i] >= out.shape[2]
    if refused:
        return refused
    last = len(steps) - 1
    for d in range(len(moves)):
        for i in range(n):
            is_selected = margins[i] > 0
            if (margins[i] + steps[last] * moves[d, i] > 0) == is_selected:
                continue
            first = last
            while first > 0 and (margins[i] + steps[first - 1] * moves[d, i] > 0) != is_selected:
                first -= 1
            out[d, first, codes[i]] += -weights[i] if is_selected else weights[i]
    return 0
