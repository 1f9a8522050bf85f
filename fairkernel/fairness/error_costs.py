"""The setting `error_costs`: what it costs to take each class for each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import library
from fairkernel.support.arguments import number


def costs_by_true_class(class_weights: Array) -> Array:
    """(k, k): any mistake on a row costs its class's weight."""
    return np.asarray(class_weights[:, None] * (1 - np.eye(len(class_weights))))


def read_error_costs(value: Any, classes: Sequence[Any]) -> Array:
    """(k, k), by the true and then the chosen class. A plain matrix must be in the order of `classes`."""
    is_by_pair = isinstance(value, Mapping)
    costs = _from_pairs(value, classes) if is_by_pair else _as_numbers(_in_class_order(value, classes))
    if costs.shape != (len(classes), len(classes)):
        raise ValueError(
            f"error_costs must have a row for each true class and a column for each chosen one, of {list(classes)}; "
            f"got shape {costs.shape}."
        )
    if not (np.isfinite(costs).all() and (costs >= 0).all() and costs.any()):
        raise ValueError("error_costs must be finite, not negative and not all zero.")
    if costs.diagonal().any():
        raise ValueError(
            "error_costs must be 0 for a right decision. Subtract from each row its entry on the diagonal."
        )
    return costs


def _as_numbers(value: Any) -> Array:
    try:
        return np.array(value, float)
    except (TypeError, ValueError):
        raise TypeError(
            f"error_costs must be a matrix of numbers, or a dict by (true, chosen) pairs; got {value!r}."
        ) from None


def _from_pairs(given: Mapping[Any, Any], classes: Sequence[Any]) -> Array:
    """A mistake that is not named costs 1."""
    costs = costs_by_true_class(np.ones(len(classes)))
    for pair, cost in given.items():
        if not (isinstance(pair, tuple) and len(pair) == 2 and all(label in classes for label in pair)):
            raise ValueError(f"The keys of error_costs must be (true, chosen) pairs of {list(classes)}; got {pair!r}.")
        true, chosen = map(classes.index, pair)
        costs[true, chosen] = number(f"error_costs[{pair!r}]", cost, 0)
    return costs


def _in_class_order(value: Any, classes: Sequence[Any]) -> Any:
    """A pandas frame goes by its labels."""
    if library(value) != "pandas" or value.ndim != 2:
        return value
    if set(value.index) != set(classes) or set(value.columns) != set(classes):
        raise ValueError(f"The index and the columns of error_costs must both be the classes, {list(classes)}.")
    return value.reindex(index=list(classes), columns=list(classes))
