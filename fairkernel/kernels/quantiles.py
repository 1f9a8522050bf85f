"""Scores binned and gathered by slot, and moved from their slot's quantiles to a target's. These are not public."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel

NO_SLOT = -1
NO_BLOCK = -1
TILE_ROWS = 128  # searched together, so that the processor overlaps their loads; their state stays in the first cache

_ROUNDING = 2.0**-48  # what another order of summing does to a score, as when a forest's trees vote in parallel
_NEAR = 1e-3  # of the way to the next knot. Farther from a block, a score is no rounded copy of it however close it is


@kernel
def gather_by_slot(values: Array, slots: Array, cursors: Array, out: Array) -> int:
    """Write each value at its slot's cursor, which then moves on. Return the rows refused.

    values: (n,). slots: (n,) integer codes. cursors: (n_slots,) int64 positions in out.
    """
    if len(slots) != len(values):
        return len(values)
    refused = 0
    for i in range(len(values)):
        slot = np.uint64(np.int64(slots[i]))
        place = np.uint64(cursors[slot]) if slot < np.uint64(len(cursors)) else np.uint64(len(out))
        if place >= np.uint64(len(out)):
            refused += 1
            continue
        cursors[slot] = place + np.uint64(1)
        out[place] = values[i]
    return refused


@kernel
def bin_scores(scores: Array, slots: Array, low: float, width: float, n_bins: int, out: Array) -> int:
    """Write `slot * n_bins + bin`. The bins start at `low`, and the outer two take all beyond. All arrays: (n,)."""
    if len(scores) != len(out) or len(slots) != len(out):
        return len(out)
    scale = 1 / width
    last = n_bins - 1.0
    for i in range(len(out)):
        place = (scores[i] - low) * scale
        place = place if place > 0 else 0.0  # also if it is NaN, as at `low` when the width is 0
        out[i] = slots[i] * n_bins + np.int32(place if place < last else last)
    return 0


@kernel
def keep_marked(codes: Array, marks: Array, out: Array) -> int:
    """Write the positions of the codes that are marked. Return how many, or -1 if refused.

    codes, out: (n,) int32. marks: (n_codes,) bool.
    """
    if len(out) != len(codes):
        return -1
    n_kept = 0
    for i in range(len(codes)):
        code = np.uint64(np.int64(codes[i]))
        if code >= np.uint64(len(marks)):
            return -1
        out[np.uint64(n_kept)] = i  # always written and rarely kept: no branch to mispredict
        n_kept += marks[code]
    return n_kept


@inner
def _search_tile(values: Array, knots: Array, n_knots: int, places: Array) -> None:
    """Move each place from the first of `n_knots` ascending knots to the last that is at most its value, if any is."""
    remaining = np.uint64(n_knots)
    while remaining > np.uint64(1):
        half = remaining >> np.uint64(1)
        # One halving to a pass: with two, LLVM compiles the choice to a branch, which takes ten times as long.
        for i in range(len(values)):
            place = places[i]
            places[i] = place + half * np.uint64(knots[place + half] <= values[i])
        remaining -= half


@inner
def _between(low: float, high: float, share: float) -> float:
    """Exactly `low` if the ends are equal, and never past `high`, so that rounding breaks no tie and no order."""
    return min(low + share * (high - low), high)


@kernel
def blend_ranks(ranked: Array, starts: Array, ranks: Array) -> int:
    """Replace each rank with the value there, or with a blend of the two that it lies between. Return 0, or -1.

    ranked: (n,). ranks: (m, k) float64. starts: (m, k) or (m, 1) int64, the position that each rank counts from.
    """
    if len(starts) != len(ranks) or (starts.shape[1] != 1 and starts.shape[1] != ranks.shape[1]):
        return -1
    for line in range(len(ranks)):
        for at in range(ranks.shape[1]):
            rank = ranks[line, at]
            if not 0 <= rank < 2.0**53:
                return -1
            share = rank - int(rank)
            below = np.uint64(starts[line, min(at, starts.shape[1] - 1)] + int(rank))
            above = below + np.uint64(share > 0)
            if max(below, above) >= np.uint64(len(ranked)):
                return -1
            ranks[line, at] = _between(ranked[below], ranked[above], share)
    return 0


@kernel
def find_runs(quantiles: Array, usable: Array, out: Array) -> int:
    """Write the first and the last knot that equals each, kept within its slot's usable knots. Return 0, or -1.

    quantiles: (n_slots, k), ascending. usable: (n_slots, 2) int64, the lowest and highest. out: (n_slots, k, 2) int16.
    """
    n_slots, n_knots = quantiles.shape
    if out.shape != (n_slots, n_knots, 2) or usable.shape != (n_slots, 2):
        return -1
    for slot in range(n_slots):
        knots = quantiles[slot]
        lowest, highest = usable[slot, 0], usable[slot, 1]
        first, last = 0, n_knots - 1
        for up in range(n_knots):
            down = n_knots - 1 - up
            if knots[up] != knots[max(up - 1, 0)]:
                first = up
            if knots[down] != knots[min(down + 1, n_knots - 1)]:
                last = down
            out[slot, up, 0] = min(max(first, lowest), highest)
            out[slot, down, 1] = min(max(last, lowest), highest)
    return 0


@inner
def _beyond(score: float, edge: float, repaired_edge: float, extreme: float) -> float:
    """The repair of a score above its slot's highest, `edge`. `extreme` is the highest of any slot.

    It moves as the edge does. Where that is upwards, the move fades to nothing at the extreme.
    """
    if repaired_edge <= edge:
        return repaired_edge + (score - edge)
    if score >= extreme:
        return score
    return _between(repaired_edge, extreme, (score - edge) / (extreme - edge))


@inner
def _is_rounded_copy(score: float, knot: float, was_float32: bool) -> bool:
    """Whether only rounding parts the two. A block that went unrecognised would stay in one piece, and be unfair."""
    if abs(score - knot) <= _ROUNDING * abs(knot):
        return True
    return bool(np.float32(score) == knot if was_float32 else np.float32(knot) == score)


@inner
def _tables_agree(runs: Array, strata: Array, targets: Array) -> bool:
    n_strata, n_knots = targets.shape
    if not len(strata) or n_knots < 2 or runs.shape != (len(strata), n_knots, 2):
        return False
    n_outside = 0
    for stratum in strata:
        n_outside += not 0 <= stratum < n_strata
    return n_outside == 0


@kernel
def move_scores(
    scores: Array,
    slots: Array,
    quantiles: Array,
    runs: Array,
    strata: Array,
    targets: Array,
    lowest: float,
    highest: float,
    was_float32: bool,
    places: Array,
    out: Array,
    blocks: Array,
) -> int:
    """Move each score from its slot's quantiles to its stratum's targets. Return the rows in blocks, or -1 if refused.

    scores, out: (n,). slots: (n,) integer codes, or `NO_SLOT` for a score that stays.
    quantiles: (n_slots, k), ascending. runs: (n_slots, k, 2), the first and last usable knot that equals each knot.
    strata: (n_slots,). targets: (n_strata, k). lowest, highest: of all quantiles. places: (tile,) uint64 scratch.
    was_float32: float32 holds every score behind the quantiles.
    blocks: (n,) int32, receives `NO_BLOCK`, or for a score that several knots equal the flat position of the first.
    `out` is then the target of that knot.
    """
    if not (len(scores) == len(slots) == len(out) == len(blocks)) or not len(places):
        return -1
    if not _tables_agree(runs, strata, targets) or quantiles.shape != runs.shape[:2]:
        return -1
    n_slots, n_knots = quantiles.shape
    knots = quantiles.reshape(-1)
    n_tied = 0
    for start in range(0, len(scores), len(places)):
        rows = slice(start, start + len(places))
        tile = scores[rows]
        tile_slots = slots[rows]
        tile_out = out[rows]
        tile_blocks = blocks[rows]
        are_valid = True
        for i in range(len(tile)):
            are_valid &= (tile_slots[i] >= NO_SLOT) & (tile_slots[i] < n_slots)
            places[i] = max(tile_slots[i], 0) * n_knots
            tile_blocks[i] = NO_BLOCK
        if not are_valid:
            return -1
        _search_tile(tile, knots, n_knots - 1, places)
        for i in range(len(tile)):
            score = tile[i]
            if tile_slots[i] == NO_SLOT:
                tile_out[i] = score
                continue
            slot = np.uint64(tile_slots[i])
            stratum = np.uint64(strata[slot])
            below = places[i] - slot * np.uint64(n_knots)
            above = below + np.uint64(1)
            low = knots[places[i]]
            high = knots[places[i] + np.uint64(1)]
            share = (score - low) / (high - low)
            tile_out[i] = _between(targets[stratum, below], targets[stratum, above], share)
            if _NEAR < share < 1 - _NEAR:
                continue

            # The score is at a knot, or beyond them all.
            nearest = below if score - low < high - score else above
            knot = quantiles[slot, nearest]
            first = runs[slot, nearest, 0]
            last = runs[slot, nearest, 1]
            if not 0 <= first <= last < n_knots:
                return -1
            if first < last and _is_rounded_copy(score, knot, was_float32):
                tile_out[i] = targets[stratum, first]
                tile_blocks[i] = tile_slots[i] * n_knots + first
                n_tied += 1
            elif score == knot:
                tile_out[i] = targets[stratum, first]
            elif score > high:
                tile_out[i] = _beyond(score, knot, targets[stratum, last], highest)
            elif score < low:
                tile_out[i] = -_beyond(-score, -knot, -targets[stratum, first], -lowest)
    return n_tied


@kernel
def spread_blocks(
    blocks: Array, draws: Array, levels: Array, guide: Array, runs: Array, strata: Array, targets: Array, out: Array
) -> int:
    """Give each row the target at the level that it draws among its block's. Return -1 if refused.

    blocks: (n,) as `move_scores` writes them, without `NO_BLOCK`. draws: (n,) in [0, 1]. out: (n,).
    levels: (k,), strictly ascending within [0, 1]. guide: (m + 1,), the last knot whose level is at most each i / m.
    runs, strata, targets: as in `move_scores`.
    """
    if not (len(blocks) == len(draws) == len(out)) or not len(guide):
        return -1
    if not _tables_agree(runs, strata, targets) or len(levels) != runs.shape[1]:
        return -1
    ends = runs.reshape(-1, 2)
    highest = np.uint64(len(levels) - 1)
    for i in range(len(blocks)):
        block = np.uint64(np.int64(blocks[i]))
        if block >= np.uint64(len(ends)):
            return -1
        first = ends[block, 0]
        last = ends[block, 1]
        if not 0 <= first < last < len(levels):
            return -1
        level = _between(levels[np.uint64(first)], levels[np.uint64(last)], draws[i])
        if not 0 <= level <= 1:
            return -1
        above = min(np.uint64(guide[np.uint64(int(level * (len(guide) - 1)))]), highest - np.uint64(1)) + np.uint64(1)
        while levels[above] <= level and above < highest:
            above += np.uint64(1)
        below = above - np.uint64(1)
        share = (level - levels[below]) / (levels[above] - levels[below])
        stratum = np.uint64(strata[np.uint32(block) // np.uint32(len(levels))])
        out[i] = _between(targets[stratum, below], targets[stratum, above], share)
    return 0
