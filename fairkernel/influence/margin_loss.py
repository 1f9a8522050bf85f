"""The log-loss of given margins, taken as logistic regression on one column.

The compiled loss is several times quicker than NumPy's `exp` and `tanh`. `packed` is as in `Objective.packed`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels import logistic_gradient, row_curvatures
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, row_blocks

_BLOCK_ROWS = 1 << 15  # a block's scratch vectors stay in cache


def _block_loss(margins: Array, packed: Array, scale: float, slopes: Array) -> tuple[float, float]:
    """The summed loss and its derivative by the scale. It writes each row's derivative by its log-odds."""
    sums = np.zeros(3)
    column = (frozen(margins[None, :]), (0, len(margins)))
    checked(-logistic_gradient(column, packed, np.array([scale, 0.0]), np.empty(len(margins)), slopes, sums))
    return sums[-1], sums[0]


def loss_slopes(margins: Array, packed: Array, scale: float = 1.0) -> Array:
    """(n,): the derivative of each row's loss by its log-odds, which are `scale * margins`."""
    slopes = np.empty(len(margins))
    blocks = row_blocks(len(margins), _BLOCK_ROWS)
    map_blocks(lambda rows: _block_loss(margins[rows], packed[rows], scale, slopes[rows]), blocks)
    return slopes


@dataclass(frozen=True, eq=False)
class LossTerms:
    """The first two derivatives of each row's loss by its margin, each (n,) and computed when it is first read."""

    margins: Array
    packed: Array

    @cached_property
    def gradient(self) -> Array:
        return loss_slopes(self.margins, self.packed)

    @cached_property
    def curvature(self) -> Array:
        out = np.empty(len(self.margins))
        row_curvatures(self.packed, self.gradient, 0.0, out)
        return out


def chances(margins: Array, scale: float) -> Array:
    """(n,): the sigmoid of `scale * margins`, which is the slope of a negative row's loss."""
    return loss_slopes(margins, np.full(len(margins), -1.0), scale)


def scale_derivatives(margins: Array, packed: Array, scale: float) -> Array:
    """(3,): the summed loss of the log-odds `scale * margins`, and its first two derivatives by the scale."""

    def of_block(rows: slice) -> tuple[float, float, float]:
        own = margins[rows]
        slopes, curvatures = np.empty((2, len(own)))
        loss, slope = _block_loss(own, packed[rows], scale, slopes)
        row_curvatures(packed[rows], slopes, 0.0, curvatures)
        curvatures *= own
        return loss, slope, np.einsum("i,i", curvatures, own)

    return np.asarray(np.sum(map_blocks(of_block, row_blocks(len(margins), _BLOCK_ROWS)), axis=0))
