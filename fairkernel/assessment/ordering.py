"""The order in which a report lists ordered categories. Tables stay sorted, whatever the container."""

from enum import Enum
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from fairkernel.data.columns import library
from fairkernel.data.values import match_key, match_keys, parts

# By a column's position, each different list of categories that a batch or chunk has declared for it.
Orders = dict[int, list[list[Any]]]


def declared_orders(columns: list[Any], labels: list[Any]) -> Orders:
    """The orders that the columns' types declare. `labels` are the groups found in them."""
    orders = {}
    example = labels[0] if len(columns) > 1 else labels[:1]
    for position, column in enumerate(columns):
        if type(column) is not np.ndarray and (categories := _categories(column)):
            orders[position] = categories
        elif isinstance(example[position], Enum):
            orders[position] = [list(type(example[position]).__members__.values())]
    return orders


def _categories(column: Any) -> list[list[Any]]:
    source = library(column)
    if source == "polars" and type(column.dtype).__name__ == "Enum":
        return [column.dtype.categories.to_list()]
    if source == "pandas" and getattr(column.dtype, "ordered", False):
        return [column.dtype.categories.tolist()]
    if source == "pandas" and getattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered", False):
        import pyarrow

        return _categories(pyarrow.array(column))
    if source == "pyarrow" and getattr(column.type, "ordered", False):
        return [chunk.dictionary.to_pylist() for chunk in getattr(column, "chunks", [column])]
    return []


def merged_orders(first: Orders, second: Orders, positions: list[int] | None) -> Orders:
    """Both sets of orders. `positions` says where the columns of the first lie in the second, if elsewhere."""
    merged = dict(first)
    for position, lists in second.items():
        column = position if positions is None else positions.index(position)
        known = merged.get(column, [])
        merged[column] = known + [categories for categories in lists if categories not in known]
    return merged


def _ranks(lists: list[list[Any]]) -> dict[Any, int]:
    """One order that agrees with every list. If they contradict each other, the earlier ones decide."""
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    keys = [list(dict.fromkeys(match_keys(categories))) for categories in lists]  # an Enum may have aliases
    first_seen = list(dict.fromkeys(key for chain in keys for key in chain))
    for key in first_seen:
        sorter.add(key)
    for chain in keys:
        for lower, higher in pairwise(chain):
            sorter.add(higher, lower)
    try:
        ordered = list(sorter.static_order())
    except CycleError:
        ordered = first_seen
    return {key: rank for rank, key in enumerate(ordered)}


def _sorted_ranks(values: list[Any]) -> dict[Any, int]:
    distinct = list(dict.fromkeys(match_keys(values)))
    try:
        distinct = sorted(distinct)
    except TypeError:
        distinct.sort(key=lambda value: (isinstance(value, str), str(value)))
    return {key: rank for rank, key in enumerate(distinct)}


def in_declared_order(labels: list[Any], orders: Orders) -> list[Any]:
    """The labels column by column: in the declared order where there is one, and sorted otherwise."""
    if not orders:
        return labels
    columns = zip(*map(parts, labels), strict=True)
    ranks = []
    for position, values in enumerate(columns):
        declared = _ranks(orders.get(position, []))
        fallback = _sorted_ranks(list(values))
        keys = map(match_key, values)
        ranks.append([(declared.get(key, len(declared)), fallback[key]) for key in keys])
    rows = list(zip(*ranks, strict=True))
    return [labels[row] for row in sorted(range(len(labels)), key=rows.__getitem__)]
