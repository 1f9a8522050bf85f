"""One pass over the rows for the intersection of all attributes, from which any set of them is a sum."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.ordering import Orders, declared_orders
from fairkernel.assessment.scores import ScoredRows
from fairkernel.assessment.table import Table
from fairkernel.assessment.tabulating import Options, RowArguments, tabulate, tabulate_part
from fairkernel.data.codes import Coded, encode, pair
from fairkernel.data.columns import MissingValueError, check_rows, frozen, is_missing, library
from fairkernel.data.group_columns import GroupColumns
from fairkernel.data.groups import encode_slots, read_sensitive
from fairkernel.data.missing import complete_rows
from fairkernel.data.values import parts

_NAME = "sensitive_features"
_UNNAMED = "group"  # what a bare column is called
_MOST_ATTRIBUTES = 6  # each one doubles the tables, and six give 63


@dataclass(frozen=True)
class Joint:
    """The sums of one shard. Here a missing label is a label, so a row keeps the attributes that it does have."""

    table: Table  # its groups are numbers, which `labels` explains
    rows: ScoredRows | None
    labels: dict[Any, list[Any]]  # for each attribute, its label in each of the table's groups
    orders: dict[Any, list[list[Any]]]  # for the attributes that declare an order
    is_named: bool
    # `_groups_of`'s results. A copy with other sums shares them.
    _found: dict[tuple[Any, ...], tuple[Array, list[Any]]] = field(default_factory=dict)

    def summed_to(self, attributes: tuple[Any, ...]) -> Table:
        """The table that these columns alone would have given."""
        positions, groups = self._groups_of(attributes)
        layout = replace(self.table.layout, groups=groups, group_columns=attributes if self.is_named else None)
        sums = {}
        for name, joint in self.table.sums.items():
            sums[name] = np.zeros(layout.shape + joint.shape[2:], joint.dtype)
            np.add.at(sums[name].swapaxes(0, 1), positions, joint.swapaxes(0, 1))
        orders: Orders = {at: self.orders[name] for at, name in enumerate(attributes) if name in self.orders}
        return replace(self.table, layout=layout, sums=sums, group_orders=orders)

    def rows_in(self, attributes: tuple[Any, ...], table: Table) -> ScoredRows | None:
        """The scored rows in the cells of `table`, which is `summed_to(attributes)`."""
        if self.rows is None:
            return None
        positions, _ = self._groups_of(attributes)
        cells = np.arange(np.prod(table.layout.cell_shape), dtype=np.int32).reshape(table.layout.cell_shape)
        codes = cells[:, positions].ravel().take(self.rows.cells.codes)
        return replace(self.rows, cells=replace(self.rows.cells, codes=frozen(codes), layout=table.layout))

    def _groups_of(self, attributes: tuple[Any, ...]) -> tuple[Array, list[Any]]:
        """The joint groups are read as if they were rows, so labels are spelled and ordered as `assess` has them."""
        if attributes not in self._found:
            columns = GroupColumns([self.labels[name] for name in attributes], None)
            positions, layout = encode_slots(columns, None, None, "unknown")
            self._found[attributes] = positions, layout.groups
        return self._found[attributes]


def measure(columns: RowArguments, is_whole: bool, options: Options, keeps_rows: bool = False) -> Joint | None:
    """Check and reduce one shard. None if it has no weight. One of many keeps its scored rows only if told to."""
    check_rows(**columns)
    sensitive = read_sensitive(columns[_NAME], options.missing_groups)
    names = _attribute_names(sensitive, columns[_NAME])
    coded = [_encode_keeping_gaps(column) for column in sensitive.columns]
    if options.missing_groups == "error" and any(map(_has_gaps, coded)):
        tabulate(columns, options, partial=not is_whole)  # for the error that `assess` gives, with its row

    joint = _intersect(coded)
    numbered = {**columns, _NAME: joint.codes}
    if is_whole or keeps_rows:
        measured: tuple[Table | None, ScoredRows | None] | None = tabulate(numbered, options, partial=not is_whole)
    else:
        measured = tabulate_part(numbered, options), None
    if measured is None or measured[0] is None:
        return None
    table, rows = measured[0], measured[1]
    if rows is not None:
        table = replace(table, sums={**table.sums, "scores": rows.sums()})

    labels = {}
    orders = {}
    for position, name in enumerate(names):
        labels[name] = [coded[position].labels[joint.labels[group][position]] for group in table.layout.groups]
        known = [label for label in labels[name] if not _is_gap(label)]
        if known and (declared := declared_orders([sensitive.columns[position]], known)):
            orders[name] = declared[0]
    return Joint(table, rows, labels, orders, is_named=sensitive.names is not None)


def _attribute_names(sensitive: GroupColumns, given: Any) -> tuple[Any, ...]:
    n_columns = len(sensitive.columns)
    if not 0 < n_columns <= _MOST_ATTRIBUTES:
        raise ValueError(
            f"An audit shows every intersection, so {_NAME} must have 1 to {_MOST_ATTRIBUTES} columns, not {n_columns}."
        )
    if sensitive.names is not None:
        return sensitive.names
    if n_columns > 1:
        return tuple(range(n_columns))
    name = getattr(given, "name", None)
    return (name if isinstance(name, str) and name else _UNNAMED,)


def _encode_keeping_gaps(column: Any) -> Coded:
    """Codes that are never negative. A row without a label has the code of a missing one."""
    if library(column) == "pandas" and column.dtype.kind == "O":
        # Categories and text have no range to guess, so this only spares the check that refuses pandas' own -1.
        coded = encode(column, _NAME, guess=True)
        if coded.codes.min() >= 0:
            return coded
        return Coded(frozen(np.add(coded.codes, 1, dtype=np.int32)), [None, *coded.labels])
    try:
        return encode(column, _NAME)
    except MissingValueError:
        complete = complete_rows([column], _NAME)
    (known,) = complete.columns
    codes = np.full(len(complete.mask), len(known.labels), np.int32)
    codes[complete.mask] = known.codes
    return Coded(frozen(codes), [*known.labels, None])


def _is_gap(label: Any) -> bool:
    return any(map(is_missing, parts(label)))


def _has_gaps(coded: Coded) -> bool:
    gaps = [code for code, label in enumerate(coded.labels) if _is_gap(label)]
    return bool(gaps) and bool(np.isin(coded.codes, gaps).any())


def _intersect(columns: list[Coded]) -> Coded:
    """Each label is a tuple of the columns' codes."""
    joint = Coded(columns[0].codes, [(code,) for code in range(len(columns[0].labels))])
    for column in columns[1:]:
        joint = pair(joint, Coded(column.codes, range(len(column.labels))), _NAME)
    return joint
