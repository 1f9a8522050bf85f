"""An audit's `reference`, read as one label per attribute."""

from collections.abc import Mapping
from typing import Any

from fairkernel.data.values import match_key
from fairkernel.support.errors import listing


def labels_by_attribute(reference: Any, attributes: tuple[Any, ...]) -> dict[Any, Any]:
    if reference is None:
        return {}
    if isinstance(reference, Mapping):
        if strangers := [repr(name) for name in reference if name not in attributes]:
            raise ValueError(f"reference names {listing(strangers)}, but the attributes are {list(attributes)}.")
        return dict(reference)
    if len(attributes) == 1:
        return {attributes[0]: reference}
    if isinstance(reference, tuple) and len(reference) == len(attributes):
        return dict(zip(attributes, reference, strict=True))
    raise ValueError(
        f"With the attributes {list(attributes)}, reference must be a dict from attribute to label, "
        f"or a tuple with a label for each; got {reference!r}."
    )


def reference_of(labels: dict[Any, Any], attributes: tuple[Any, ...]) -> Any:
    """The reference group of these attributes, or None unless each has a label."""
    if not all(name in labels for name in attributes):
        return None
    return labels[attributes[0]] if len(attributes) == 1 else tuple(labels[name] for name in attributes)


def position_among(reference: Any, groups: list[Any]) -> int | None:
    key = match_key(reference)
    return next((position for position, group in enumerate(groups) if match_key(group) == key), None)
