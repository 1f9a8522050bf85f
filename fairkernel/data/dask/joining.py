"""Dask series and dataframes joined into one collection.

Dask optimises each collection by itself. Two columns of one dataframe can then get a shuffle each, or read their files
in different batches, and their rows no longer match. Joined, they are optimised together.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fairkernel.data.dask.shuffles import require_shared_disk_shuffles, shuffles_in_plan


class _OnPartitions:
    """Calls a function on one partition of each frame, with the columns in the order that the frames declare."""

    def __init__(self, function: Callable[..., Any], frames: dict[str, Any]) -> None:
        self.function = function
        self.declared = {title: list(frame.columns) if frame.ndim == 2 else None for title, frame in frames.items()}

    def columns(self, partitions: Sequence[Any]) -> list[Any]:
        pairs = zip(partitions, self.declared.items(), strict=False)  # any further partitions are anchors
        return [_by_name(partition, title, names) for partition, (title, names) in pairs]

    def __call__(self, *partitions: Any) -> Any:
        return self.function(self.columns(partitions))


class _OnNumberedPartitions(_OnPartitions):
    """Also passes the partition's number, and the values that all partitions share. Those come last."""

    def __init__(self, function: Callable[..., Any], frames: dict[str, Any], n_shared: int) -> None:
        super().__init__(function, frames)
        self.n_shared = n_shared

    def __call__(self, *partitions: Any, partition_info: Any = None) -> Any:
        return self.function(self.columns(partitions), partition_info["number"], *partitions[-self.n_shared :])


def _by_name(partition: Any, title: str, names: list[Any] | None) -> Any:
    if names is None or not len(partition) or list(partition.columns) == names:
        return partition
    if missing := [name for name in names if name not in partition.columns]:
        raise ValueError(f"A partition of {title} lacks the columns {missing}, which its Dask dataframe declares.")
    return partition[names]


def map_together(
    function: Callable[..., Any],
    frames: dict[str, Any],
    meta: Any,
    anchors: Sequence[Any] = (),
    shared: Sequence[Any] = (),
) -> Any:
    """A Dask series whose partitions are `function([one partition of each frame])`.

    With `shared`, which are delayed values, they are `function([...], the partition's number, *shared)`.
    """
    import dask.dataframe

    if len({frame.npartitions for frame in frames.values()}) > 1:
        counts = ", ".join(f"{title} has {frame.npartitions}" for title, frame in frames.items())
        raise ValueError(
            f"Dask series and dataframes must have the same length and partitions: {counts}. "
            "Take them from one dataframe."
        )
    return dask.dataframe.map_partitions(
        _OnNumberedPartitions(function, frames, len(shared)) if shared else _OnPartitions(function, frames),
        *frames.values(),
        *anchors,
        *shared,
        meta=meta,
        enforce_metadata=False,
        align_dataframes=False,
        token="joined",
    )


def anchors_of(frames: dict[str, Any]) -> list[Any]:
    """Empty dataframes that ask for every column of the dataframes that these were taken from.

    Dask gives a result that needs few columns a narrower shuffle of its own, even when the whole dataframe is computed
    in the same call. A result that also depends on these anchors keeps the whole dataframe's shuffle.
    """
    from dask.dataframe.dask_expr import new_collection
    from dask.dataframe.dask_expr._expr import Blockwise

    origins = {}
    for frame in frames.values():
        step = frame.expr
        while isinstance(step, Blockwise) and (inputs := [one for one in step.dependencies() if one.ndim > 0]):
            step = inputs[0]
        if step.ndim == 2 and step.npartitions == frame.npartitions:
            origins[step._name] = new_collection(step)
    return [origin.map_partitions(_no_rows, meta=origin._meta, enforce_metadata=False) for origin in origins.values()]


def _no_rows(partition: Any) -> Any:
    return partition.iloc[:0]


def is_shuffled(frame: Any) -> bool:
    return bool(shuffles_in_plan(frame.expr.lower_completely()))


def join(frames: dict[str, Any], *, keep_partitions: bool) -> tuple[list[Any], bool]:
    """A delayed tuple for each partition, with an entry for each frame; and whether the rows are shuffled.

    Unless `keep_partitions` is set, Dask may read several small files as one partition.
    """
    from dask.dataframe.dask_expr import new_collection

    joined = map_together(tuple, frames, meta=(None, object))
    for plan in _plans(joined, keep_partitions):
        columns = plan.args
        shuffles = [shuffles_in_plan(column) for column in columns]
        counts = {column.npartitions for column in columns}
        if keep_partitions:
            counts.add(joined.npartitions)
        if len(counts) == 1 and len(set(shuffles)) == 1:
            break
    # If no plan passed, this is the last one: what still differs there is the user's doing, not the optimiser's.
    require_shared_disk_shuffles(zip(frames, shuffles, strict=True))
    if not keep_partitions:
        # Kept partitions can end up in an array. Dask fuses its tasks again, which breaks some that are fused already.
        plan = plan.fuse()
    return new_collection(plan).to_delayed(optimize_graph=False), any(shuffles)


def _plans(joined: Any, keep_partitions: bool) -> Iterator[Any]:
    """Ways to compute a collection, from the fastest to the most literal. Even joined columns can be pulled apart."""
    if not keep_partitions:
        yield joined.optimize(fuse=False).expr
    yield joined.expr.simplify().lower_completely().simplify()  # the same, without batching the files
    yield joined.expr.lower_completely()
