"""The cells of rows that lie in Dask partitions."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.cells import Cells, read_cells
from fairkernel.core.groups import Layout
from fairkernel.core.labels import check_vocabulary
from fairkernel.core.partitions import Partitions


@dataclass(frozen=True)
class Census:
    """What is known of all partitions together."""

    layout: Layout
    totals: Array
    squares: Array
    labels_seen: set[Any]


def partition_cells(arguments: dict[str, Any], pos_label: Any) -> Cells:
    return read_cells(**arguments, pos_label=pos_label, partial=True)


def _summary(cells: Cells) -> tuple[Layout, Array, set[Any]] | None:
    if not cells.layout.groups:  # no row has weight
        return None
    return cells.layout, np.stack([cells.totals, cells.squares], axis=-1), cells.labels_seen


def take_census(cells: Partitions, pos_label: Any) -> Census:
    layouts, tables, vocabularies = zip(*cells.map(_summary).compute(), strict=True)
    layout = reduce(Layout.union, layouts)
    seen = set().union(*vocabularies)
    check_vocabulary(seen, pos_label, "y")
    sums = np.zeros((len(layout.strata) * len(layout.groups), 2, 2))
    for own, table in zip(layouts, tables, strict=True):
        sums[own.slots_in(layout)] += table.reshape(-1, 2, 2)
    totals, squares = np.moveaxis(sums.reshape(*layout.shape, 2, 2), -1, 0)
    return Census(layout, totals, squares, seen)
