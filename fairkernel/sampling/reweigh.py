"""Weights under which group and label are independent (Kamiran and Calders, 2012)."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells, read_cells
from fairkernel.data.dask.partitions import Partitions, any_dask, are_shuffled_frames, map_to_series
from fairkernel.data.groups import Layout
from fairkernel.data.spread import partition_cells, take_census
from fairkernel.sampling.targets import expected_sizes, require_rows


def _factors(totals: Array, layout: Layout, strength: float) -> Array:
    expected = expected_sizes(totals, strength)
    require_rows(totals, expected, layout)
    return expected / np.where(totals > 0, totals, 1.0)


def _partition_weights(cells: Cells, layout: Layout, factors: Array) -> Array:
    return cells.placed_in(layout).expand(factors)


def _read_and_weigh(arguments: dict[str, Any], pos_label: Any, layout: Layout, factors: Array) -> Array:
    return _partition_weights(partition_cells(arguments, pos_label), layout, factors)


def reweigh(
    y: Any,
    *,
    sensitive_features: Any,
    sample_weight: Any = None,
    control_features: Any = None,
    pos_label: Any = None,
    strength: float = 1.0,
) -> Any:
    """A weight per row: its cell's expected size over its actual size, times its `sample_weight`.

    `strength` closes that part of the gap, and `control_features` equalises within strata. Dask input gives a
    lazy Dask array with the same partitions. Columns of a shuffled Dask dataframe (merged, sorted or re-indexed)
    give a lazy Dask series instead, since an array cannot follow the order of their rows.
    """
    if not any_dask(y, sensitive_features, sample_weight, control_features):
        cells = read_cells(y, sensitive_features, control_features, sample_weight, pos_label)
        return cells.expand(_factors(cells.totals, cells.layout, strength))
    columns = {
        "y": y,
        "sensitive_features": sensitive_features,
        "control_features": control_features,
        "sample_weight": sample_weight,
    }
    parts = Partitions.read(partition_cells, columns, pos_label, keep_partitions=True)
    census = take_census(parts, pos_label)
    factors = _factors(census.totals, census.layout, strength)
    if are_shuffled_frames(columns):
        return map_to_series(_read_and_weigh, columns, pos_label, census.layout, factors)
    return parts.map(_partition_weights, census.layout, factors).to_array()
