"""Score repair, one row at a time."""

import numpy as np


def gather_by_slot(values, slots):
    return [value for slot in sorted(set(slots)) for value, own in zip(values, slots, strict=True) if own == slot]


def bin_of(score, low, width, n_bins):
    return sum(score > low and score >= low + edge * width for edge in range(1, n_bins))


def runs(quantiles):
    return [[(list(row).index(knot), len(row) - 1 - list(row)[::-1].index(knot)) for knot in row] for row in quantiles]


def move_score(score, knots, targets, lowest, highest):
    """The moved score, and the first knot of its block or None."""
    equal = [position for position, knot in enumerate(knots) if knot == score]
    if equal:
        return targets[equal[0]], equal[0] if len(equal) > 1 else None
    if score > knots[-1]:
        move = targets[-1] - knots[-1]
        return score + (move if move <= 0 else np.interp(score, [knots[-1], highest], [move, 0])), None
    if score < knots[0]:
        return -move_score(-score, -knots[::-1], -targets[::-1], -highest, -lowest)[0], None
    below = max(position for position, knot in enumerate(knots) if knot < score)
    return np.interp(score, knots[below : below + 2], targets[below : below + 2]), None


def spread_score(draw, first, last, levels, targets):
    return np.interp(levels[first] + draw * (levels[last] - levels[first]), levels, targets)


def blend_ranks(lines, ranks):
    return [np.interp(own, np.arange(len(line)), line) for line, own in zip(lines, ranks, strict=True)]
