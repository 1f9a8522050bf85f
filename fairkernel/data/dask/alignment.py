"""Dask arrays, series and dataframes cut into partitions that hold the same rows."""

from dataclasses import dataclass, replace
from math import isnan, nan
from typing import Any

from fairkernel.data.columns import is_dask, row_count
from fairkernel.data.dask.joining import join
from fairkernel.data.dask.shuffles import Shuffles, require_shared_disk_shuffles, shuffles_in_graph, unshared_shuffle


@dataclass(frozen=True)
class Source:
    """Columns whose rows stay together whatever Dask does: one array, or all the series and dataframes."""

    titles: list[str]
    parts: list[Any]  # a delayed value for each partition: the array's block, or a tuple with an entry per title
    lengths: tuple[float, ...]  # NaN where Dask does not know them
    shuffles: Shuffles
    array: Any = None

    @property
    def is_measured(self) -> bool:
        return not any(map(isnan, self.lengths))


def is_dask_frame(value: Any) -> bool:
    """Whether it is a Dask dataframe, series or index."""
    return is_dask(value) and hasattr(value, "divisions") and getattr(value, "ndim", 0) > 0


def read_sources(columns: dict[str, Any], *, keep_partitions: bool) -> list[Source]:
    """The frames come first, since it is the arrays that are cut to fit."""
    frames = {title: value for title, value in columns.items() if is_dask_frame(value)}
    sources = [_array_source(title, value) for title, value in columns.items() if title not in frames]
    if frames:
        # Arrays that go with a frame were most likely cut to its own partitions.
        parts, is_shuffled = join(frames, keep_partitions=keep_partitions or bool(sources))
        shuffles = shuffles_in_graph(parts[0].dask) if is_shuffled else Shuffles()
        sources.insert(0, Source(list(frames), parts, (nan,) * len(parts), shuffles))
    require_shared_disk_shuffles((source.titles[0], source.shuffles) for source in sources)
    return sources


def _array_source(title: str, array: Any) -> Source:
    if not (is_dask(array) and hasattr(array, "chunks") and 0 < array.ndim <= 2):
        raise TypeError(
            f"{title} must be a Dask array, series or dataframe with one entry per row, since another argument is a "
            f"Dask collection; got {type(array).__name__}."
        )
    if array.ndim == 2 and array.numblocks[1] > 1:
        array = array.rechunk({1: -1})
    shuffles = shuffles_in_graph(array.dask)
    # Optimising renames tasks, after which the arrays might no longer share their shuffle.
    parts = list(array.to_delayed(optimize_graph=not shuffles).ravel())
    return Source([title], parts, array.chunks[0], shuffles, array)


def may_match_unmeasured(sources: list[Source]) -> bool:
    """Whether only counting the rows could show that the sources are cut differently."""
    if len(sources) == 1 or all(source.is_measured for source in sources):
        return False
    known_cuts = {source.lengths for source in sources if source.is_measured}
    return len(known_cuts) <= 1 and len({len(source.parts) for source in sources}) == 1


def cut_alike(sources: list[Source]) -> list[Source]:
    """Cut every source as the first is cut. Lengths that Dask does not know take a pass over the rows."""
    if len(sources) == 1:
        return sources
    first, *others = _measured(sources)
    return [first, *(_cut_like(first, other) for other in others)]


def part_length(part: Any) -> int:
    return row_count(part[0] if isinstance(part, tuple) else part, "A partition")


def _measured(sources: list[Source]) -> list[Source]:
    import dask

    count = dask.delayed(part_length)
    lengths = [source.lengths if source.is_measured else list(map(count, source.parts)) for source in sources]
    if not all(source.is_measured for source in sources):
        lengths = dask.compute(*lengths)
    return [replace(source, lengths=tuple(own)) for source, own in zip(sources, lengths, strict=True)]


def _cut_like(model: Source, source: Source) -> Source:
    import dask.array

    if source.lengths == model.lengths:
        return source
    title = source.titles[0]
    if sum(source.lengths) != sum(model.lengths):
        raise ValueError(
            f"Lengths differ: {model.titles[0]} has {sum(model.lengths)} rows, {title} has {sum(source.lengths)} rows."
        )
    if source.shuffles != model.shuffles:  # shuffles that cut the rows differently also order them differently
        raise unshared_shuffle(model.titles[0], title)
    array = source.array
    measured = dask.array.Array(array.dask, array.name, (source.lengths, *array.chunks[1:]), meta=array._meta)
    return _array_source(title, measured.rechunk({0: model.lengths}))
