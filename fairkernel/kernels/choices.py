"""Choosing among k classes by least expected cost. These serve post-processing and are not public.

Each of n rows lies in one part, and has a chance of being in each of that part's d cells. A part's table (k, d) is the
cost of choosing each class in each cell.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel, simd_kernel

_NEGLIGIBLE = 1e-4  # a smaller chance adds no curvature worth a row of the matrix


@inner
def _all_below(codes: Array, count: int) -> bool:
    n_outside = 0
    for i in range(len(codes)):
        n_outside += (codes[i] < 0) | (codes[i] >= count)
    return n_outside == 0


@kernel
def scaled_logits(logits: Array, parts: Array, scalings: Array, out: Array) -> int:
    """Each row's logits times its part's factor, plus its offsets, less the largest. Return 0, or -1 if refused.

    logits, out: (n, d). parts: (n,). scalings: (n_parts, d + 1), the offsets and then the factor.
    """
    n, d = logits.shape
    if out.shape != logits.shape or len(parts) != n or scalings.shape[1] != d + 1:
        return -1
    if not _all_below(parts, len(scalings)):
        return -1
    for i in range(n):
        part = np.uint64(parts[i])
        largest = -np.inf
        for cell in range(d):
            out[i, cell] = scalings[part, d] * logits[i, cell] + scalings[part, cell]
            largest = max(largest, out[i, cell])
        for cell in range(d):
            out[i, cell] -= largest
    return 0


@simd_kernel
def scaling_sums(
    logits: Array, chances: Array, parts: Array, own: Array, weights: Array, gradients: Array, hessians: Array
) -> int:
    """Add the derivatives of each part's log loss by its scaling. Return 0, or -1 if refused.

    logits, chances: (n, d). parts, own, weights: (n,), where `own` is the true cell. gradients: (n_parts, d + 1).
    hessians: (n_parts, d + 1, d + 1), of which the lower triangle is filled.
    """
    n, d = logits.shape
    n_parts = len(gradients)
    if chances.shape != logits.shape or len(parts) != n or len(own) != n or len(weights) != n:
        return -1
    if gradients.shape[1] != d + 1 or hessians.shape != (n_parts, d + 1, d + 1):
        return -1
    if not (_all_below(parts, n_parts) and _all_below(own, d)):
        return -1
    for i in range(n):
        part = np.uint64(parts[i])
        mean = 0.0
        for cell in range(d):
            mean += chances[i, cell] * logits[i, cell]
        variance = 0.0
        for cell in range(d):
            share = weights[i] * chances[i, cell]
            deviation = logits[i, cell] - mean
            variance += share * deviation * deviation
            gradients[part, cell] += share
            hessians[part, d, cell] += share * deviation
            hessians[part, cell, cell] += share
            if chances[i, cell] > _NEGLIGIBLE:
                for other in range(cell + 1):
                    hessians[part, cell, other] -= share * chances[i, other]
        hessians[part, d, d] += variance
        gradients[part, own[i]] -= weights[i]
        gradients[part, d] += weights[i] * (mean - logits[i, own[i]])
    return 0


@simd_kernel
def rank_classes(chances: Array, parts: Array, tables: Array, keys: Array) -> int:
    """Say in one number which two classes cost a row least, and by how much. Return 0, or -1 if refused.

    chances: (n, d). parts, keys: (n,). tables: (n_parts, k, d). A key's whole part is `(part * k + best) * k + second`,
    and its fraction, which is under a half, rises with the margin between the two.
    """
    n, d = chances.shape
    k = tables.shape[1]
    if len(parts) != n or len(keys) != n or tables.shape[2] != d or k < 2 or not _all_below(parts, len(tables)):
        return -1
    for i in range(n):
        part = np.uint64(parts[i])
        best = second = 0
        least = next_least = np.inf
        for chosen in range(k):
            cost = 0.0
            for cell in range(d):
                cost += chances[i, cell] * tables[part, chosen, cell]
            # Which class is cheapest is as good as random, so these are sums and not branches.
            second += (cost < next_least) * (chosen - second) + (cost < least) * (best - chosen)
            best += (cost < least) * (chosen - best)
            next_least = min(next_least, max(cost, least))
            least = min(least, cost)
        margin = next_least - least
        keys[i] = (parts[i] * k + best) * k + second + 0.5 * margin / (1 + margin)
    return 0


@simd_kernel
def smooth_choices(
    chances: Array, parts: Array, tables: Array, width: float, weights: Array, choices: Array, sums: Array
) -> float:
    """Share each row among the classes whose costs are within `width` of the least (the sparsemax).

    The shares minimise `shares @ costs + width * |shares|^2 / 2`. Return the weighted sum of that, or NaN if refused.
    chances: (n, d). parts, weights: (n,). choices: (n, k), which gets the shares. tables, sums: (n_parts, k, d), where
    `sums` gains the weight that is expected in each cell and given to each class.
    """
    n, d = chances.shape
    k = tables.shape[1]
    if len(parts) != n or len(weights) != n or choices.shape != (n, k) or sums.shape != tables.shape:
        return np.nan
    if tables.shape[2] != d or not width > 0 or not _all_below(parts, len(tables)):
        return np.nan
    value = 0.0
    per_width = 1 / width
    for i in range(n):
        part = np.uint64(parts[i])
        best = second = 0
        least = next_least = third_least = np.inf
        for chosen in range(k):
            cost = 0.0
            for cell in range(d):
                cost += chances[i, cell] * tables[part, chosen, cell]
            choices[i, chosen] = cost
            second += (cost < next_least) * (chosen - second) + (cost < least) * (best - chosen)
            best += (cost < least) * (chosen - best)
            third_least = min(third_least, max(cost, next_least))
            next_least = min(next_least, max(cost, least))
            least = min(least, cost)

        # Most rows go to one class or two, whose shares need no search and no branch.
        margin = min(next_least - least, width)
        if third_least >= least + 0.5 * (width + margin):
            moved = 0.5 * (width - margin) * per_width
            for chosen in range(k):
                choices[i, chosen] = 0.0
            choices[i, np.uint64(second)] = moved
            choices[i, np.uint64(best)] = 1 - moved
            value += weights[i] * (least + width * (0.5 - moved * moved))
            for cell in range(d):
                weight = weights[i] * chances[i, cell]
                sums[part, np.uint64(best), cell] += weight * (1 - moved)
                sums[part, np.uint64(second), cell] += weight * moved
            continue

        # Classes that cost less than the level get a share. It falls until their shares add up to 1.
        level = least + width
        n_before = 1
        for _ in range(k):
            n_under = 0
            total = width
            for chosen in range(k):
                is_under = choices[i, chosen] < level
                n_under += is_under
                total += is_under * choices[i, chosen]
            if n_under in (1, n_before):
                break
            n_before = n_under
            level = total / n_under
        for chosen in range(k):
            cost = choices[i, chosen]
            share = max(level - cost, 0.0) * per_width
            choices[i, chosen] = share
            if share > 0:
                weight = weights[i] * share
                value += weight * (cost + 0.5 * width * share)
                for cell in range(d):
                    sums[part, chosen, cell] += weight * chances[i, cell]
    return value


@simd_kernel
def choice_curvature(
    chances: Array,
    parts: Array,
    choices: Array,
    weights: Array,
    starts: Array,
    rates: Array,
    effects: Array,
    places: Array,
    pulls: Array,
    out: Array,
) -> int:
    """Add how fast the rates fall as their prices rise, times the width of `smooth_choices`. Return 0, or -1.

    chances: (n, d). parts, weights: (n,). choices: (n, k). out: (n_parts, r, r), for each part's own r rates.
    Choosing class c in part p moves those at `rates[starts[p * k + c] : starts[p * k + c + 1]]`, each by its row of
    `effects` (t, d) times the row's chances.
    places (int) and pulls are work space of shape (t,).
    """
    n, d = chances.shape
    k = choices.shape[1]
    n_terms = len(rates)
    if len(parts) != n or len(weights) != n or len(choices) != n or effects.shape != (n_terms, d):
        return -1
    if len(places) != n_terms or len(pulls) != n_terms or out.shape[1] != out.shape[2]:
        return -1
    if len(starts) != len(out) * k + 1 or not (_all_below(parts, len(out)) and _all_below(rates, out.shape[1])):
        return -1
    if not _all_below(starts, n_terms + 1):
        return -1
    for position in range(len(starts) - 1):
        if starts[position] > starts[position + 1]:
            return -1
    for i in range(n):
        n_shared = 0
        for chosen in range(k):
            n_shared += choices[i, chosen] > 0
        if n_shared < 2:
            continue
        part = np.uint64(parts[i])
        across = weights[i] / n_shared
        n_found = 0
        for chosen in range(k):
            if choices[i, chosen] <= 0:
                continue
            first = n_found
            position = parts[i] * k + chosen
            for term in range(starts[position], starts[position + 1]):
                pull = 0.0
                for cell in range(d):
                    pull += chances[i, cell] * effects[np.uint64(term), cell]
                places[n_found] = rates[np.uint64(term)]
                pulls[n_found] = pull
                n_found += 1
            for one in range(first, n_found):
                place = np.uint64(places[one])
                for other in range(first):
                    product = across * pulls[one] * pulls[other]
                    out[part, place, np.uint64(places[other])] -= product
                    out[part, np.uint64(places[other]), place] -= product
                for other in range(first, n_found):
                    out[part, place, np.uint64(places[other])] += (weights[i] - across) * pulls[one] * pulls[other]
    return 0
