"""Group labels in forms that JSON and typed frames can hold."""

import json
from collections import Counter
from datetime import date, datetime, time, timedelta
from itertools import compress
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.render import Summary, label_text
from fairkernel.data.groups import UNKNOWN

_JSON_KEYS = (str, int, float)
_FRAME_TYPES = {str, bytes, bool, int, float, date, time, datetime, timedelta}
_INT64 = range(-(2**63), 2**63)


def _distinct_texts(labels: list[Any], taken: set[str]) -> list[str]:
    """A different text for each label, and none that is `taken`."""
    texts = list(map(label_text, labels))
    uses = Counter([*texts, *taken])
    taken = taken | set(texts)
    for position, label in enumerate(labels):
        if uses[texts[position]] > 1:  # such as ("a / b", "c") beside ("a", "b / c")
            text = repr(label)
            while text in taken:
                text += "'"
            taken.add(text)
            texts[position] = text
    return texts


def json_keys(labels: list[Any]) -> list[Any]:
    """Text and numbers as they are, and any other label as a text of its own."""
    words = {label for label in labels if isinstance(label, str)}
    # JSON spells True as "true", which may be another group's name.
    is_kept = [
        isinstance(label, str) or (isinstance(label, _JSON_KEYS) and json.dumps(label) not in words) for label in labels
    ]
    taken = {label if isinstance(label, str) else json.dumps(label) for label in compress(labels, is_kept)}
    texts = iter(_distinct_texts([label for label, kept in zip(labels, is_kept, strict=True) if not kept], taken))
    return [label if kept else next(texts) for label, kept in zip(labels, is_kept, strict=True)]


def as_dict(summary: Summary, key_of: dict[Any, Any]) -> dict[str, Any]:
    """The summary as plain values. `key_of` has each group, in order, with the key that stands for it."""
    return {
        "by_group": dict(zip(key_of.values(), summary.by_group, strict=True)),
        "overall": summary.overall,
        "gap": summary.gap,
        "ratio": summary.ratio,
        "lowest": None if summary.lowest is None else key_of[summary.lowest],
        "highest": None if summary.highest is None else key_of[summary.highest],
    }


def with_classes(widest: dict[str, Any], by_class: dict[Any, dict[str, Any]], widest_class: Any) -> dict[str, Any]:
    """One entry from those of `as_dict`: the worst figures of any class, and each class's own."""
    comparisons = ("gap", "ratio", "lowest", "highest")
    return {
        "by_group": {
            group: {label: own["by_group"][group] for label, own in by_class.items()} for group in widest["by_group"]
        },
        "overall": {label: own["overall"] for label, own in by_class.items()},
        **{key: widest[key] for key in comparisons},
        "class": widest_class,
        "by_class": {label: {key: own[key] for key in comparisons} for label, own in by_class.items()},
    }


def by_group_and_class(groups: list[Any], classes: list[Any], figures: dict[str, Array]) -> dict[str, Any]:
    """Columns with an entry for each group and class, from figures of shape (group,) or (group, class)."""
    shape = len(groups), len(classes)
    return {
        "group": [group for group in groups for _ in classes],
        "class": classes * len(groups),
        **{name: np.broadcast_to(own.reshape(len(groups), -1), shape).flatten() for name, own in figures.items()},
    }


def typed_column(labels: list[Any]) -> list[Any]:
    """The labels in one type that polars and Arrow both have: their own if possible, and text otherwise."""
    if len(labels) > 1 and labels[-1] is UNKNOWN:
        return [*typed_column(labels[:-1]), None]
    values = list(map(_without_pandas, labels))
    types = set(map(type, values))
    if types == {int, float} and all(float(value) == value for value in values):
        return list(map(float, values))
    zones = {str(getattr(value, "tzinfo", None)) for value in values}
    overflows = types == {int} and not all(value in _INT64 for value in values)
    if len(types) == 1 and types <= _FRAME_TYPES and len(zones) == 1 and not overflows:
        return values
    return _distinct_texts(labels, set())


def _without_pandas(label: Any) -> Any:
    """A pandas time as Python's own, unless that would lose nanoseconds."""
    if hasattr(label, "to_pydatetime") and not label.nanosecond:
        return label.to_pydatetime()
    if hasattr(label, "to_pytimedelta") and not label.nanoseconds:
        return label.to_pytimedelta()
    return label
