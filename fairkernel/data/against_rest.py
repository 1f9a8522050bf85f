"""One class against the rest, for the work that still needs to know which classes the rest are."""

from collections.abc import Set
from typing import Any

from fairkernel.arrays import Array
from fairkernel.data.groups import Layout
from fairkernel.data.labels import LabelColumn
from fairkernel.data.vocabulary import check_columns, has_several_classes, rest_label
from fairkernel.support.errors import listing


def merged_classes(y: Any, layout: Layout, pos_label: Any, labels: set[Any] | None = None) -> set[Any] | None:
    """All the classes of `y`, if `pos_label` made two of several when it was read into this layout.

    If `y` is one shard of many, `labels` are those of them all.
    """
    negative, positive = layout.classes[0], layout.classes[-1]
    if pos_label is None or not _may_name_the_rest(negative, positive):
        return None
    labels = labels or LabelColumn.read(y, "y", pos_label).labels
    return labels if has_several_classes({"y": labels}) else None


def _may_name_the_rest(negative: Any, positive: Any) -> bool:
    """Spares most pairs of labels a second pass over y."""
    if negative is None:
        return False
    highest = rest_label(set(), positive)
    if isinstance(highest, str):
        return str(negative).startswith(highest)
    return not isinstance(negative, str) and bool(negative <= highest)


def against_rest(y: Any, name: str, classes: Set[Any], pos_label: Any) -> Array:
    """(n,) int8: 1 for `pos_label`, in further rows of an outcome with these classes. They may lack any of them."""
    column = LabelColumn.read(y, name, pos_label, is_whole=False)
    labels = column.labels - {rest_label(set(classes), pos_label)}
    if labels - classes and pos_label not in labels:  # beside the positive class, a new one is only more of the rest
        raise ValueError(
            f"The labels in {name} include {listing(sorted(map(repr, labels - classes)))}, but the classes of the "
            f"training rows are {listing(sorted(map(repr, classes)))}."
        )
    check_columns({f"{name} and the training rows": labels | classes}, pos_label)
    return column.is_label(pos_label)
