"""Rows split into folds, in any of the ways that a user can ask for."""

from collections.abc import Callable
from inspect import signature
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import one_column
from fairkernel.data.features import take_rows
from fairkernel.data.people import with_copies, with_ids
from fairkernel.data.splits import fold_numbers, held_out_rows
from fairkernel.support.arguments import number, whole_number


class Fold(NamedTuple):
    train: Array
    test: Array


def with_people(cells: Cells, X: Any, row_ids: Any, target: Array | None = None) -> Cells:
    """The cells, knowing which rows are one person: by `row_ids`, or else because they are copies."""
    return with_copies(cells, X, target) if row_ids is None else with_ids(cells, row_ids)


def needs_groups(cv: Any) -> bool:
    if isinstance(cv, str) or not hasattr(cv, "split"):
        return False
    if hasattr(cv, "get_metadata_routing"):
        return bool(get_routing_for_object(cv).consumes("split", ["groups"]))
    return False


def ids_among(cv: Any, row_ids: Any, fit_params: dict[str, Any], estimator: Any) -> tuple[Any, dict[str, Any]]:
    """The ids and the learner's keywords. For a group splitter, `groups` is scikit-learn's name for the ids."""
    if row_ids is not None or "groups" not in fit_params or not needs_groups(cv):
        return row_ids, fit_params
    learner_splits_too = needs_groups(getattr(estimator, "cv", None))
    kept = {key: value for key, value in fit_params.items() if key != "groups" or learner_splits_too}
    return fit_params["groups"], kept


def split_rows(cv: Any, X: Any, cells: Cells, row_ids: Any, seed: int, name: str) -> list[Fold]:
    """From a share of the rows, a number of folds, a scikit-learn splitter or a list of (train, test) row numbers."""
    if isinstance(cv, Integral):
        numbers = fold_numbers(X, cells, whole_number(name, cv, 2), seed)
        tests = [numbers == fold for fold in range(int(numbers.max()) + 1)]
        folds = [Fold(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
    elif isinstance(cv, Real):
        held = holdout(float(cv), X, cells, seed, name)
        folds = [Fold(np.flatnonzero(~held), np.flatnonzero(held))]
    elif isinstance(cv, list | tuple) or (hasattr(cv, "split") and not isinstance(cv, str)):
        rows = np.arange(len(cells))
        is_listed = isinstance(cv, list | tuple)
        splits = cv if is_listed else _splitter_folds(cv, X, cells, row_ids, name)
        folds = [Fold(rows[train], rows[test]) for train, test in splits]
        if row_ids is not None or not is_listed:  # rows named one by one outweigh our guess at copies
            folds = [_without_leaks(fold, cells) for fold in folds]
    else:
        raise ValueError(f"{name}={cv!r} is not a way to split rows; see the documentation of {name}.")
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise ValueError(f"{name} must give at least one split, each with training and test rows of different people.")
    return folds


def _splitter_folds(cv: Any, X: Any, cells: Cells, row_ids: Any, name: str) -> Any:
    is_foreign = not hasattr(cv, "get_metadata_routing")
    takes_groups = needs_groups(cv) or (is_foreign and "groups" in signature(cv.split).parameters)
    if takes_groups and row_ids is not None:
        return cv.split(X, cells.labels, groups=np.asarray(one_column(row_ids, "row_ids")))
    if needs_groups(cv):
        raise ValueError(f"{name}={cv!r} splits by groups of rows. Pass those to fit as row_ids.")
    return cv.split(X, cells.labels)


def _without_leaks(fold: Fold, cells: Cells) -> Fold:
    """The user's own split keeps its test rows, and trains on nobody who is among them."""
    if cells.people is None:
        return fold
    is_tested = np.isin(cells.people[fold.train], cells.people[fold.test])
    return Fold(fold.train[~is_tested], fold.test)


def holdout(fraction: float, X: Any, cells: Cells, seed: int, name: str) -> Array:
    """A mask of the held-out rows."""
    held = held_out_rows(X, cells, number(name, fraction, 0, 1, "()"), seed)
    if held.all() or not held.any():
        raise ValueError(f"{name}={fraction} leaves no rows on one side: there are only {len(cells)} samples.")
    return held


def out_of_fold(folds: list[Fold], X: Any, n_rows: int, fit: Callable[[Array], Callable[[Any], Array]]) -> Array:
    """Each row's score by a model that was not trained on it. `fit(rows)` returns the scoring function."""
    order = np.concatenate([fold.test for fold in folds])
    if not (np.bincount(order, minlength=n_rows) == 1).all():
        raise ValueError("cv must hold out every row exactly once.")
    scores = np.empty(n_rows)
    scores[order] = np.concatenate([fit(train)(take_rows(X, test)) for train, test in folds])
    return scores
