"""The groupings that limits apply to, and the reference group in each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.groups import Layout, in_order
from fairkernel.data.values import match_key, parts
from fairkernel.support.errors import listing

LEFT_OUT = -1
_MOST_LISTED = 30  # groups in a message: enough for the intersections of two usual attributes


class View(NamedTuple):
    layout: Layout  # its groups are all compared
    positions: Array  # the place in it of each group of the whole table, or LEFT_OUT

    def merged(self, sums: Array) -> Array:
        """Sums (stratum, group, class) of the whole table, over this view's groups."""
        n_strata, _, n_classes = sums.shape
        kept = self.positions != LEFT_OUT
        merged = np.zeros((len(self.layout.groups), n_strata, n_classes))
        np.add.at(merged, self.positions[kept], sums.swapaxes(0, 1)[kept])
        return merged.swapaxes(0, 1)


def views_of(layout: Layout, intersectional: bool) -> list[View]:
    """The groups as they are, or one view for each of their columns."""
    groups = layout.compared_groups
    if not groups:
        raise ValueError("sensitive_features is missing in every row, which leaves no groups.")
    left_out = [LEFT_OUT] * (len(layout.groups) - len(groups))
    if intersectional or not isinstance(groups[0], tuple):
        return [View(Layout(layout.strata, groups), np.array([*range(len(groups)), *left_out]))]
    views = []
    for values in zip(*groups, strict=True):
        position = {value: at for at, value in enumerate(in_order(set(values), "sensitive_features"))}
        positions = np.array([position[value] for value in values] + left_out)
        views.append(View(Layout(layout.strata, list(position)), positions))
    return views


def reference_positions(reference: Any, layout: Layout, views: list[View]) -> tuple[int, ...]:
    """The reference group's position in each view."""
    values = _value_per_column(reference, layout)
    labels = [values] if len(views) < len(values) else values
    return tuple(_position(label, view.layout.groups) for label, view in zip(labels, views, strict=True))


def _value_per_column(reference: Any, layout: Layout) -> tuple[Any, ...]:
    n_columns = len(parts(layout.groups[0]))
    if isinstance(reference, Mapping):
        values = _in_column_order(reference, layout, n_columns)
    else:
        values = tuple(reference) if isinstance(reference, list | np.ndarray) else parts(reference)
    if len(values) != n_columns:
        raise ValueError(
            f"reference must have one value for each of the {n_columns} columns of sensitive_features; "
            f"got {reference!r}. {_the_groups(layout.compared_groups)}"
        )
    return values


def _in_column_order(reference: Mapping[Any, Any], layout: Layout, n_columns: int) -> tuple[Any, ...]:
    names = layout.group_columns
    if names is None and n_columns == 1:  # a bare series, whose name is not kept
        return tuple(reference.values())
    if names is None:
        raise ValueError("reference is a dict, but the columns of sensitive_features have no names. Give a tuple.")
    if set(reference) != set(names):
        raise ValueError(
            f"reference must name each column of sensitive_features, {list(names)}; got {list(reference)}."
        )
    return tuple(reference[name] for name in names)


def _position(label: Any, groups: list[Any]) -> int:
    wanted = match_key(label)
    for position, group in enumerate(groups):
        if match_key(group) == wanted:
            return position
    raise ValueError(f"The reference {label!r} is not among the groups. {_the_groups(groups)}")


def _the_groups(groups: list[Any]) -> str:
    return f"The groups are {listing(list(map(repr, groups)), _MOST_LISTED)}."
