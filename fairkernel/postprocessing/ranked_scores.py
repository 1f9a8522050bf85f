"""The scores at given ranks or levels in each slot, found without sorting most rows.

The rows are put into bins of scores, and only the bins that matter are sorted. The answer is exact wherever the bins
lie. Badly placed bins only leave more rows to sort.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.slot_order import SlotOrder
from fairkernel.kernels import cell_sums
from fairkernel.kernels.quantiles import bin_scores, blend_ranks, keep_marked
from fairkernel.support.errors import checked
from fairkernel.support.threads import fill_blocks, map_blocks, row_blocks, sum_blocks

_BINS = 16_384  # per slot: about a tenth of them then hold a wanted rank
_ROWS_PER_BIN = 4  # with fewer, going through the bins costs more than the sorting that it saves
_SAMPLED_ROWS = 1009  # place the bins. A prime, so that the stride seldom matches a period in the rows
_OUTER_SHARE = 0.01  # of those lie beyond the bins at each end, so that no outlier stretches them
_CROWDED_SHARE = 0.25  # if more of them share a bin with a neighbour, most rows would still need sorting
_NEAR_LEVEL = 1.01  # times the heaviest weight: half for the unseen row, half for a neighbour, and some for rounding


class _Grid(NamedTuple):
    low: float
    width: float  # of one bin


def _grid_for(scores: Array) -> _Grid | None:
    """Bins of one width for the scores, or None if ties or skew would crowd most rows into a few."""
    sample = np.sort(scores[:: len(scores) // _SAMPLED_ROWS])
    outer = int(_OUTER_SHARE * len(sample))
    low = float(sample[outer])
    width = (float(sample[-1 - outer]) - low) / _BINS
    is_crowded = (sample[1:] <= sample[:-1] + width).mean() > _CROWDED_SHARE
    return None if is_crowded else _Grid(low, width)


def _binned(order: SlotOrder, scores: Array) -> SlotOrder | None:
    """The rows with each bin of each slot as a slot, or None if sorting them all is as quick."""
    if len(scores) < _ROWS_PER_BIN * _BINS * len(order.counts) or not (grid := _grid_for(scores)):
        return None
    bins = np.empty(len(scores), np.int32)

    def bin_rows(own_scores: Array, own_slots: Array, out: Array) -> int:
        return bin_scores(own_scores, own_slots, grid.low, grid.width, _BINS, out)

    checked(-fill_blocks(bin_rows, frozen(scores), order.slots, bins))
    return SlotOrder.of(bins, _BINS * len(order.counts))


def _rows_in(bins: SlotOrder, is_wanted: Array) -> Array:
    def keep(rows: slice) -> Array:
        kept = np.empty(rows.stop - rows.start, np.int32)
        return kept[: checked(keep_marked(bins.slots[rows], is_wanted, kept))] + np.int64(rows.start)

    return np.concatenate(map_blocks(keep, row_blocks(len(bins.slots))))


def scores_at(order: SlotOrder, scores: Array, ranks: Array) -> Array:
    """The scores at `ranks` (slots with rows, k), which they overwrite. Ranks count from 0 and may be fractions."""
    starts = order.starts[order.counts > 0, None]
    if (bins := _binned(order, scores)) is not None:
        neighbours = starts + np.array([np.floor(ranks), np.ceil(ranks)], np.int64)
        wanted = bins.counts.cumsum().searchsorted(neighbours, "right")
        is_wanted = np.zeros(len(bins.counts), bool)
        is_wanted[wanted] = True
        kept = _rows_in(bins, is_wanted)
        order, scores = SlotOrder.of(order.slots.take(kept), len(order.counts)), scores.take(kept)
        starts = starts - np.where(is_wanted, 0, bins.counts).cumsum()[wanted[0]]
    checked(blend_ranks(order.ranked(scores)[0], starts, ranks))
    return ranks


class Summarised(NamedTuple):
    """Entries (m,) that each stand for one or more rows of a slot."""

    order: SlotOrder
    scores: Array
    weights: Array
    counts: Array


def near_levels(order: SlotOrder, scores: Array, weights: Array, levels: Array) -> Summarised:
    """The rows at each of the `levels` of their slot's weight and their neighbours, and an entry for each other bin."""
    if (bins := _binned(order, scores)) is None:
        return Summarised(order, scores, weights, np.ones(len(scores)))
    sums = sum_blocks(cell_sums, (bins.slots, None, frozen(weights)), shape=bins.counts.shape)[0]
    margin = _NEAR_LEVEL * weights.max()
    n_near = []
    for reached in sums.reshape(-1, _BINS).cumsum(axis=1):
        firsts = reached.searchsorted(levels * reached[-1] - margin)
        ends = reached.searchsorted(levels * reached[-1] + margin, "right") + 1
        n_near.append((np.bincount(firsts, minlength=_BINS) - np.bincount(ends, minlength=_BINS)[:_BINS]).cumsum())
    is_wanted = np.concatenate(n_near) > 0
    kept = _rows_in(bins, is_wanted)
    others = np.flatnonzero(~is_wanted & (bins.counts > 0))
    any_score = np.empty(len(sums))
    any_score[bins.slots] = scores
    return Summarised(
        SlotOrder.of(np.append(order.slots.take(kept), others // _BINS), len(order.counts)),
        np.append(scores.take(kept), any_score[others]),
        np.append(weights.take(kept), sums[others]),
        np.append(np.ones(len(kept)), bins.counts[others]),
    )
