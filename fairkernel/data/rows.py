"""The rows of a fit: X, the target and the cells, in one shard or in many."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells, Target, read_cells
from fairkernel.data.columns import check_rows, numbers, one_column
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.features import take_rows
from fairkernel.data.groups import Layout
from fairkernel.data.labels import outcomes
from fairkernel.data.people import Lookalikes
from fairkernel.data.reading import labels_of_all, read_shards
from fairkernel.data.shards import InMemory, Shards
from fairkernel.support.sizes import Sized


class RowArguments(NamedTuple):
    """The arguments of a `fit` that have an entry per row, in the user's own containers."""

    X: Any = None
    y: Any = None
    sensitive_features: Any = None
    control_features: Any = None
    sample_weight: Any = None
    row_ids: Any = None


@dataclass(frozen=True)
class Reading:
    """How the row arguments are to be read."""

    pos_label: Any = None
    weights_are: str = "auto"
    target: Target = Target.YES_OR_NO
    as_matrix: Callable[[Any], Any] | None = None  # without it, X stays as it is for the user's learner
    takes_dask: bool = False  # if not, a Dask collection is refused before it is loaded
    missing_groups: str = "error"
    # Vectors are kept per row between passes, so the rows' order must hold. X itself is kept only if there is room.
    for_per_row: bool = False


@dataclass(frozen=True)
class Shard(Sized):
    """Rows that lie together in one process."""

    X: Any
    cells: Cells
    target: Array | None = None  # a regression's. A classification's labels are in the cells
    ids: Any = None
    is_whole: bool = True  # there is no other shard
    n_later: Array | None = None  # of each label, the rows that are not their person's first among all shards

    def take(self, positions: Array) -> "Shard | None":
        if not len(positions):
            return None
        target = None if self.target is None else self.target[positions]
        return Shard(take_rows(self.X, positions), self.cells.take(positions), target, None, self.is_whole)


@dataclass(frozen=True)
class Rows:
    """Every shard's cells have the same layout."""

    shards: Shards[Shard]
    columns: FeatureColumns
    outcomes: Array | None = None  # the labels along the class axis, as the user spells them
    has_ids: bool = False
    lookalikes: Lookalikes | None = None  # once they have been looked for
    knows_people: bool = False  # a thorough search for them is done

    @cached_property
    def table(self) -> CellTable:
        table: CellTable = self.total(_table)
        return table

    @property
    def layout(self) -> Layout:
        return self.table.layout

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum over the shards of `function(shard, *arguments)`."""
        return self.shards.total(function, *arguments)

    def map(self, function: Callable[..., Shard | None], *arguments: Any) -> "Rows":
        """The rows that `function(shard, *arguments)` makes of each shard."""
        return replace(self, shards=self.shards.map(function, *arguments).keep_unless_streamed())

    def take(self, positions: Shards[Array]) -> "Rows":
        """`positions` count from the start of each shard."""
        return self.map(Shard.take, positions)

    def whole(self) -> Shard:
        """All the rows at once, for work that cannot be done shard by shard."""
        return self.shards.only()

    def with_features(self, X: Any) -> "Rows":
        """The same rows with other columns, such as a Pipeline's first steps give."""
        return replace(self, shards=InMemory(replace(self.whole(), X=X)), columns=FeatureColumns.of(X))


class _Read(NamedTuple):
    """One shard in its own layout, and what its containers said."""

    shard: Shard
    columns: FeatureColumns
    first_label: Any  # a slice of y, which tells its type


def read_rows(arguments: RowArguments, reading: Reading) -> Rows:
    """Check the arguments, and place the rows of all shards in the cells of one layout."""
    columns = arguments._asdict()
    read: Shards[_Read]
    is_regression = reading.target is Target.AMOUNTS
    if reading.takes_dask:
        all_labels = None if is_regression else labels_of_all(arguments.y, reading.pos_label)
        read = read_shards(_read, columns, reading, all_labels, for_per_row=reading.for_per_row)
        if reading.for_per_row and read.is_shuffled:
            raise TypeError(
                "These Dask collections come from a shuffle, which can order the rows differently on each run, so "
                "results per row would not line up with them. Call .persist() on the dataframe first."
            )
        read = (read.streamed_if_large() if reading.for_per_row else read).keep_unless_streamed()
    else:
        read = InMemory(_read(columns, True, reading))
    tables, described, first_labels = zip(*read.map(_summary).collect(), strict=True)
    table = sum(tables[1:], tables[0])
    table.warn_of_measurements()
    layout = table.layout
    labels = None if is_regression else outcomes(first_labels[0], layout.classes, reading.pos_label)
    placed = read.map(_placed_in, layout).keep_unless_streamed()
    return Rows(placed, described[0], labels, arguments.row_ids is not None)


def _read(columns: Mapping[str, Any], is_whole: bool, reading: Reading, all_labels: set[Any] | None = None) -> _Read:
    given = RowArguments(**columns)
    cells = read_cells(
        given.y,
        given.sensitive_features,
        given.control_features,
        given.sample_weight,
        reading.pos_label,
        partial=not is_whole,
        weights_are=reading.weights_are,
        target=reading.target,
        all_labels=all_labels,
        missing_groups=reading.missing_groups,
        X=given.X,
        row_ids=given.row_ids,
    )
    check_rows(X=given.X)
    target = numbers(given.y, "y") if reading.target is Target.AMOUNTS else None
    X = given.X if reading.as_matrix is None else reading.as_matrix(given.X)
    shard = Shard(X, cells, target, given.row_ids, is_whole)
    return _Read(shard, FeatureColumns.of(given.X), one_column(given.y, "y")[:1])


def _summary(read: _Read) -> tuple[CellTable, FeatureColumns, Any] | None:
    has_weight = bool(read.shard.cells.layout.groups)
    return (read.shard.cells.table, read.columns, read.first_label) if has_weight else None


def _placed_in(read: _Read, layout: Layout) -> Shard:
    return replace(read.shard, cells=read.shard.cells.placed_in(layout))


def _table(shard: Shard) -> CellTable:
    return shard.cells.table
