"""Which shuffles lie behind a Dask collection.

A disk shuffle, Dask's default without a cluster, leaves rows in another order each time it runs. Two columns therefore
match only if they come out of the very same run. The other methods ("tasks" and "p2p") keep a fixed order.
"""

from collections.abc import Iterable
from typing import Any

# Dask has no public way to ask, so shuffles are known by the names of their tasks and expressions.
_DISK_STORE = "zpartd-"  # one for each run of a disk shuffle
_DISK = (_DISK_STORE, "diskshuffle-")
_ORDERED = ("simpleshuffle-", "taskshuffle-", "p2pshuffle-", "hashjoinp2p-")
LOOKED_UP = "fairkernel-shared-"  # starts the names of our values that every partition reads, which order no rows

Shuffles = frozenset[str]


def shuffles_in_graph(graph: Any) -> Shuffles:
    """The shuffles among the tasks of a graph."""
    # Layers that Dask has not yet spelled out as tasks are blockwise, and would be slow to list.
    layers = (
        [layer for layer in graph.layers.values() if layer.is_materialized()] if hasattr(graph, "layers") else [graph]
    )
    names = {key[0] if isinstance(key, tuple) else key for layer in layers for key in layer}
    return frozenset(name for name in map(str, names) if name.startswith((_DISK_STORE, *_ORDERED)))


def shuffles_in_plan(plan: Any) -> Shuffles:
    """The shuffles that set the order of the rows of a lowered dataframe expression."""
    found: set[str] = set()
    graphs = {}  # those that came from arrays or delayed values, by identity: many steps can hold the same one
    visited = set()
    waiting = [plan]
    while waiting:
        step = waiting.pop()
        if step._name in visited:
            continue
        visited.add(step._name)
        if step._name.startswith((*_DISK, *_ORDERED)):
            found.add(step._name)
        if (graph := _wrapped_graph(step)) is not None:
            graphs[id(graph)] = graph
        waiting.extend(_row_sources(step))
    return frozenset(found).union(*map(shuffles_in_graph, graphs.values()))


def _wrapped_graph(step: Any) -> Any:
    kind = type(step).__name__
    if kind == "FromGraph":
        return step.operand("layer")
    return step.obj.dask if kind == "_DelayedExpr" and not str(step.obj.key).startswith(LOOKED_UP) else None


def _row_sources(step: Any) -> list[Any]:
    """A step's inputs, less those that are only looked up, such as a mean or the table given to `map`."""
    from dask.dataframe.dask_expr._expr import Elemwise

    inputs = list(step.dependencies())
    if not isinstance(step, Elemwise) or len(inputs) == 1:
        return inputs
    return [source for source in inputs if source.ndim > 0 and source.npartitions == step.npartitions]


def require_shared_disk_shuffles(columns: Iterable[tuple[str, Shuffles]]) -> None:
    """Refuse named columns whose rows would come in unrelated orders."""
    on_disk = [(title, {name for name in shuffles if name.startswith(_DISK)}) for title, shuffles in columns]
    first_title, first_shuffles = on_disk[0]
    for title, shuffles in on_disk[1:]:
        if shuffles != first_shuffles:
            raise unshared_shuffle(first_title, title)


def unshared_shuffle(first: str, second: str) -> ValueError:
    return ValueError(
        f"The rows of {first} and {second} would not match: they do not come out of the same run of a Dask shuffle "
        "(merge, sort_values, set_index, shuffle), and each run can order the rows differently. Pass columns of one "
        "Dask dataframe, or call .persist() on the dataframe before taking arrays from it."
    )
