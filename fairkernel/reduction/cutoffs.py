"""The cut-offs that are tried on one fit's scores. They rest on sums alone, so row order cannot change them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells

Measure = Callable[..., Array]

_TABLE_ENTRIES = 1 << 14  # cut-offs times cells in one answer, which keeps the pool small
_FEWEST_CUTOFFS = 16
_MOST_CUTOFFS = 192  # neighbours then differ by about 1% of the rows, which the mixture interpolates
_OFF_ROUND = 1.0137  # keeps the grid off the round scores that trees give
_OFF_NATURAL = 1e-4  # of a step: tied rows can score exactly the natural cut-off, give or take rounding
_SPREADS = 3.0  # how far the grid reaches to each side, in standard deviations or in reaches of the bulk
_BULK = 0.75  # the share of the weight that outliers cannot be
_WORTH_ZOOMING = 0.4  # a narrower grid is measured only if it is under this share of the width
_MOST_ZOOMS = 40  # each narrows the grid up to 30 times, so they get past the largest float32


class Grid(NamedTuple):
    cutoffs: Array
    sums: Array  # for each cut-off, the weight above it in each cell


def _moments(cells: Cells, scores: Array) -> Array:
    weighted = scores if cells.weights is None else scores * cells.weights
    return np.array([cells.totals.sum(), weighted.sum(), np.einsum("i,i", weighted, scores)])


def measure_grid(measure: Measure, natural: float, bounded: bool, n_cells: int) -> Grid:
    """An even grid through the `natural` cut-off. Scores that are `bounded` lie between 0 and 1."""
    weight, total, squares = measure(_moments)
    mean = total / weight - natural
    spread = np.sqrt(max(squares / weight - (total / weight) ** 2, 1e-24))
    low = min(mean - _SPREADS * spread, -spread / 2)
    high = max(mean + _SPREADS * spread, spread / 2)
    if bounded:
        low = max(low, -0.5)
        high = min(high, 0.5)
    n_cutoffs = np.clip(_TABLE_ENTRIES // n_cells, _FEWEST_CUTOFFS, _MOST_CUTOFFS)
    for _ in range(_MOST_ZOOMS):
        step = _OFF_ROUND * (high - low) / n_cutoffs
        offsets = step * (np.arange(np.ceil(low / step), np.floor(high / step) + 1) + _OFF_NATURAL)
        grid = Grid(natural + offsets, measure(Cells.sums_above, natural + offsets))
        # A few huge scores stretch the spread until nearly all rows lie between two cut-offs.
        reach = _SPREADS * _reach_of_bulk(offsets, grid.sums, weight)
        if min(high, reach) - max(low, -reach) > _WORTH_ZOOMING * (high - low):
            break
        low = max(low, -reach)
        high = min(high, reach)
    return grid


def _reach_of_bulk(offsets: Array, sums: Array, weight: float) -> float:
    """The distance from the natural cut-off within which the bulk of the weight is known to lie."""
    above = sums.reshape(len(offsets), -1).sum(axis=1)
    distances = np.sort(np.abs(offsets))
    inside = np.interp(-distances, offsets, above) - np.interp(distances, offsets, above)
    return float(distances[inside >= _BULK * weight].min(initial=np.inf))
