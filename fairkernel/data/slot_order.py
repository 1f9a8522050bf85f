"""Rows put in order of their slots or cells, and of their scores."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels import cell_counts
from fairkernel.kernels.quantiles import gather_by_slot
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, sum_blocks

Result = TypeVar("Result")

_THREADED_SLOT_ROWS = 16_384  # on average. With fewer, threads only wait for the interpreter


class SlotOrder(NamedTuple):
    slots: Array  # (n,) int32
    counts: Array  # (n_slots,)

    @classmethod
    def of(cls, slots: Array, n_slots: int) -> "SlotOrder":
        codes = frozen(slots.astype(np.int32, copy=False))
        return cls(codes, sum_blocks(cell_counts, (codes,), shape=(n_slots,), dtype=np.int64)[0])

    @property
    def starts(self) -> Array:
        return np.asarray(self.counts.cumsum() - self.counts)

    def gather(self, column: Array) -> Array:
        """A copy with each slot's rows together."""
        out = np.empty(len(column))
        checked(-gather_by_slot(frozen(column.astype(float, copy=False)), self.slots, self.starts, out))
        return out

    def for_each(self, work: Callable[[slice], Result]) -> dict[int, Result]:
        """`work(its rows in a gathered column)` for each slot that has rows."""
        used = np.flatnonzero(self.counts)
        starts = self.starts[used]
        spans = list(map(slice, starts.tolist(), (starts + self.counts[used]).tolist()))
        is_large = len(self.slots) > _THREADED_SLOT_ROWS * len(used)
        return dict(zip(used.tolist(), map_blocks(work, spans) if is_large else map(work, spans), strict=True))

    def ranked(self, scores: Array, weights: Array | None = None) -> tuple[Array, Array | None]:
        """Copies of both, by slot and then by ascending score."""
        own_scores = self.gather(scores)
        if weights is None:
            self.for_each(lambda rows: own_scores[rows].sort())
            return own_scores, None
        own_weights = self.gather(weights)

        def rank(rows: slice) -> None:
            order = own_scores[rows].argsort()
            own_scores[rows] = own_scores[rows].take(order)
            own_weights[rows] = own_weights[rows].take(order)

        self.for_each(rank)
        return own_scores, own_weights
