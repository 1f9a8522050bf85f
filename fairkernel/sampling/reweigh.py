"""Weights under which group and label are independent (Kamiran and Calders, 2012)."""

from typing import Any

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells, Target, read_cells
from fairkernel.data.groups import Layout
from fairkernel.data.reading import labels_of_all, read_shards
from fairkernel.sampling.targets import expected_sizes, require_rows


def _read(columns: Any, is_whole: bool, pos_label: Any, all_labels: set[Any] | None) -> Cells:
    return read_cells(
        **columns, pos_label=pos_label, partial=not is_whole, target=Target.CLASSES, all_labels=all_labels
    )


def _table(cells: Cells) -> CellTable | None:
    has_weight = bool(cells.layout.groups)
    return cells.table if has_weight else None


def _weights(cells: Cells, layout: Layout, factors: Array) -> Array:
    return cells.placed_in(layout).expand(factors)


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

    Parameters
    ----------
    y : array of shape (n_rows,)
        Two labels, or up to 128 classes.
    sensitive_features : array or frame, of n_rows
        Several columns give their intersections.
    sample_weight : array of shape (n_rows,), optional
        The weights that the rows have already.
    control_features : array or frame, of n_rows, optional
        The strata within which to equalise.
    pos_label : label, optional
        Two labels need it unless they are 0/1, -1/1 or booleans. Of more, it sets one class against the rest.
    strength : float
        The part of the gap to close, from 0 to 1.

    Returns
    -------
    array of shape (n_rows,)
        Dask input gives a lazy Dask array with the same partitions. Columns of a shuffled Dask dataframe (merged,
        sorted or re-indexed) give a lazy Dask series instead, since an array cannot follow the order of their rows.
    """
    columns = {
        "y": y,
        "sensitive_features": sensitive_features,
        "control_features": control_features,
        "sample_weight": sample_weight,
    }
    shards = read_shards(_read, columns, pos_label, labels_of_all(y, pos_label), for_per_row=True)
    table: CellTable = shards.total(_table)
    table.warn_of_measurements()
    expected = expected_sizes(table.totals, strength)
    require_rows(table.totals, expected, table.layout)
    return shards.per_row(_weights, table.layout, table.means(expected))
