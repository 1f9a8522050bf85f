"""Rows put in order of their slots, and the scores of given ranks in each slot."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels import cell_counts
from fairkernel.kernels.quantiles import bin_scores, gather_by_slot, keep_marked
from fairkernel.support.errors import checked
from fairkernel.support.threads import fill_blocks, map_blocks, row_blocks, sum_blocks

Result = TypeVar("Result")

_THREADED_SLOT_ROWS = 16_384  # on average. With fewer, threads only wait for the interpreter
_BINS = 16_384  # per slot: about a tenth of them then hold a wanted rank
_ROWS_PER_BIN = 4  # with fewer, going through the bins costs more than the sorting that it saves
_SAMPLED_ROWS = 1009  # place the bins. A prime, so that the stride seldom matches a period in the rows
_OUTER_SHARE = 0.01  # of those lie beyond the bins at each end, so that no outlier stretches them
_CROWDED_SHARE = 0.25  # if more of them share a bin with a neighbour, most rows would still need sorting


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


class SlotOrder(NamedTuple):
    slots: Array  # (n,) int32
    counts: Array  # (n_slots,)

    @classmethod
    def of(cls, slots: Array, n_slots: int) -> "SlotOrder":
        return cls(frozen(slots), sum_blocks(cell_counts, (frozen(slots),), shape=(n_slots,), dtype=np.int64)[0])

    @property
    def starts(self) -> Array:
        return np.asarray(self.counts.cumsum() - self.counts)

    def gather(self, column: Array) -> Array:
        """A copy with each slot's rows together."""
        out = np.empty(len(column))
        checked(-gather_by_slot(frozen(column), self.slots, self.starts, out))
        return out

    def for_each(self, work: Callable[[slice], Result]) -> dict[int, Result]:
        """`work(its rows in a gathered column)` for each slot that has rows."""
        used = np.flatnonzero(self.counts)
        starts = self.starts[used]
        spans = list(map(slice, starts.tolist(), (starts + self.counts[used]).tolist()))
        is_large = len(self.slots) > _THREADED_SLOT_ROWS * len(used)
        return dict(zip(used.tolist(), map_blocks(work, spans) if is_large else map(work, spans), strict=True))

    def scores_at(self, scores: Array, positions: Array) -> Array:
        """The scores at `positions` among all rows, were they sorted by slot and then by score."""
        order = self
        if len(scores) >= _ROWS_PER_BIN * _BINS * len(self.counts) and (grid := _grid_for(scores)):
            order, scores, positions = self._narrowed(scores, positions, grid)
        gathered = order.gather(scores)
        order.for_each(lambda rows: gathered[rows].sort())
        return np.asarray(gathered[positions])

    def _narrowed(self, scores: Array, positions: Array, grid: _Grid) -> tuple["SlotOrder", Array, Array]:
        """The same question about only the rows that share a bin of scores with a wanted one.

        The answer is exact wherever the bins lie. Badly placed bins only leave more rows to sort.
        """
        bins = np.empty(len(scores), np.int32)

        def bin_rows(own_scores: Array, own_slots: Array, out: Array) -> int:
            return bin_scores(own_scores, own_slots, grid.low, grid.width, _BINS, out)

        checked(-fill_blocks(bin_rows, frozen(scores), self.slots, bins))
        counts = SlotOrder.of(bins, _BINS * len(self.counts)).counts
        wanted = counts.cumsum().searchsorted(positions, "right")
        is_wanted = np.zeros(len(counts), bool)
        is_wanted[wanted] = True

        def keep(rows: slice) -> tuple[Array, Array]:
            kept = np.empty(rows.stop - rows.start, np.int32)
            kept = kept[: checked(keep_marked(bins[rows], is_wanted, kept))]
            return scores[rows].take(kept), self.slots[rows].take(kept)

        kept_scores, kept_slots = map(np.concatenate, zip(*map_blocks(keep, row_blocks(len(scores))), strict=True))
        dropped_before = np.where(is_wanted, 0, counts).cumsum()
        return SlotOrder.of(kept_slots, len(self.counts)), kept_scores, positions - dropped_before[wanted]
