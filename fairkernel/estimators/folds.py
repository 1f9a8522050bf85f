"""Which rows a learner is trained on, and which it is measured on."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.arguments import number, whole_number
from fairkernel.core.cells import Cells
from fairkernel.core.features import take_rows
from fairkernel.core.splits import fold_numbers, held_out_rows

Fold = tuple[Array, Array]
Fitter = TypeVar("Fitter")

MIN_ROWS_TO_SPLIT = 200
_AUTO_FOLDS = 4


def k_folds(cv: Any, X: Any, cells: Cells, seed: int, name: str = "cv") -> list[Fold]:
    """From a number of folds, a scikit-learn splitter or a list of (train, test) row numbers."""
    if isinstance(cv, Integral):
        numbers = fold_numbers(X, cells, n_folds := min(whole_number(name, cv, 2), len(cells)), seed)
        return [(np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)) for fold in range(n_folds)]
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, list | tuple)):
        raise ValueError(f"{name}={cv!r} is not a way to split rows; see the documentation of {name}.")
    rows, splits = np.arange(len(cells)), cv.split(X, cells.labels) if hasattr(cv, "split") else cv
    folds = [(rows[train], rows[test]) for train, test in splits]
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise ValueError(f"{name} must give at least one split, each with training and test rows.")
    return folds


def holdout(fraction: float, X: Any, cells: Cells, seed: int, name: str) -> Array:
    """A mask of the held-out rows."""
    held = held_out_rows(X, cells, number(name, fraction, 0, 1, "()"), seed)
    if held.all() or not held.any():
        raise ValueError(f"{name}={fraction} leaves no rows on one side: there are only {len(cells)} samples.")
    return held


class Plan(NamedTuple, Generic[Fitter]):
    fitters: list[Fitter]
    measured: Cells
    measured_on: str
    spares: Sequence[Fitter] = ()  # fitted to decide, and of no further use


def plan_validation(
    validation: Any,
    X: Any,
    cells: Cells,
    seed: int,
    prepare: Callable[[Array | None, Array | None], Fitter],
    is_flattered: Callable[[Fitter, Array, Array], bool] | None,
    folds_needed: Callable[[int], int],
) -> Plan[Fitter]:
    """With "auto", one trial fit decides. If it shows flattery it is also the search's first fit."""
    fitters, spares, folds = [], [], []
    if isinstance(validation, str) and validation == "auto":
        if is_flattered is not None and len(cells) >= MIN_ROWS_TO_SPLIT:
            folds = k_folds(_AUTO_FOLDS, X, cells, seed)
            fitters = [prepare(*folds[0])]
            if is_flattered(fitters[0], *folds[0]):
                folds = folds[: folds_needed(_AUTO_FOLDS)]
            else:
                fitters, spares, folds = [], fitters, []
    elif isinstance(validation, Real) and not isinstance(validation, Integral):
        held = holdout(float(validation), X, cells, seed, "validation")
        folds = [(np.flatnonzero(~held), np.flatnonzero(held))]
    elif validation is not None:
        folds = k_folds(validation, X, cells, seed, "validation")
    if not folds:
        return Plan([prepare(None, None)], cells, "training", spares)
    fitters += [prepare(*fold) for fold in folds[len(fitters) :]]
    measured = cells.take(np.concatenate([test for _, test in folds]))
    return Plan(fitters, measured, "holdout" if len(folds) == 1 else "cross-validation")


def optimism(losses: Array, cells: Cells, train: Array, held: Array) -> tuple[float, float, float]:
    """The mean loss on training and on held-out rows, with the labels weighted equally, and the latter's noise."""
    weights, labels = np.ones(len(cells)) if cells.weights is None else cells.weights, cells.labels
    figures = []
    for rows in (train, held):
        totals = np.bincount(labels[rows], weights[rows], 2)
        shares = weights[rows] / np.maximum(totals, 1e-300)[labels[rows]] / max(int(np.count_nonzero(totals)), 1)
        figures.append(float(np.sum(shares * losses[rows])))
    return figures[0], figures[1], float(np.sqrt(np.sum((shares * (losses[held] - figures[1])) ** 2)))


def out_of_fold(cv: Any, X: Any, cells: Cells, seed: int, fit: Callable[[Array], Callable[[Any], Array]]) -> Array:
    """Each row's prediction by a model that was not trained on it. `fit(rows)` returns the predicting function."""
    folds = k_folds(cv, X, cells, seed)
    order = np.concatenate([test for _, test in folds])
    if not (np.bincount(order, minlength=len(cells)) == 1).all():
        raise ValueError("cv must hold out every row exactly once.")
    stacked = np.concatenate([fit(train)(take_rows(X, test)) for train, test in folds])
    result = np.empty_like(stacked)
    result[order] = stacked
    return result
