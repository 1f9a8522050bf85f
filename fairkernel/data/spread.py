"""The cells of rows that lie in Dask partitions."""

from typing import Any

from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells, read_cells
from fairkernel.data.dask.partitions import Partitions


def partition_cells(arguments: dict[str, Any], pos_label: Any) -> Cells:
    return read_cells(**arguments, pos_label=pos_label, partial=True)


def _table(cells: Cells) -> CellTable | None:
    return cells.table if cells.layout.groups else None


def take_census(cells: Partitions, pos_label: Any) -> CellTable:
    first, *others = cells.map(_table).compute()
    table: CellTable = sum(others, first)
    return table
