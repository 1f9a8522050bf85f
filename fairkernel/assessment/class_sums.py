"""Confusion matrices of several classes as questions of yes or no, which every metric of decisions can read.

Each function takes a table that ends with the axes (true, predicted), and ends its result with the same two for yes
and no. They only add, since a difference would leave rounding error where no row lies.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.sums import Sums
from fairkernel.data.columns import frozen
from fairkernel.fairness.class_rates import OF_ALL_CLASSES

WITHOUT_CLASS_AXIS = ("count", *(rate.name for rate in OF_ALL_CLASSES))  # one figure, whatever the number of classes


def each_sum(question: Callable[[Array], Array], sums: Sums) -> Sums:
    """Ask it of all sums. Without weights most of them are one array, which is asked once."""
    distinct = {id(table): table for table in sums.values()}
    answers = {key: question(table) for key, table in distinct.items()}
    return {name: answers[id(table)] for name, table in sums.items()}


def right_or_wrong(table: Array) -> Array:
    """(..., 2, 2): every row is a positive of its own class, and is selected if that class was chosen."""
    right = np.trace(table, axis1=-2, axis2=-1)
    wrong = (table * _others(table.shape[-1])).sum(axis=(-2, -1))
    return _two_by_two(0.0, 0.0, wrong, right)


def against_rest(table: Array) -> Array:
    """(..., class, 2, 2): each class against all others."""
    others = _others(table.shape[-1])
    passed_over = table @ others  # [true, class]: the rows for which that class was not chosen
    return _two_by_two(
        (passed_over * others).sum(axis=-2),
        (table * others).sum(axis=-2),
        np.diagonal(passed_over, axis1=-2, axis2=-1),
        np.diagonal(table, axis1=-2, axis2=-1),
    )


def by_entry(table: Array) -> Array:
    """(..., true, chosen, 2, 2): the true-positive rate is the share of the true class that got the chosen one."""
    others = _others(table.shape[-1])
    outside = table.sum(axis=-1) @ others
    return _two_by_two(outside[..., None], 0.0, table @ others, table)


@cache
def _others(n_classes: int) -> Array:
    return frozen(1 - np.eye(n_classes))


def _two_by_two(*cells: Array | float) -> Array:
    """From (TN, FP, FN, TP)."""
    shape = np.broadcast(*cells).shape
    stacked = np.empty((*shape, len(cells)))
    for position, cell in enumerate(cells):
        stacked[..., position] = cell
    return stacked.reshape(*shape, 2, 2)
