"""Rows split into folds, in any of the ways that a user can ask for."""

from inspect import signature
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import one_column
from fairkernel.data.hashing import uniforms
from fairkernel.data.lookalikes import find_lookalikes
from fairkernel.data.people import Lookalikes
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.shards import InMemory, Shards
from fairkernel.data.spans import person_hashes
from fairkernel.data.splits import fold_numbers, held_out_rows, row_draws
from fairkernel.learners.arguments import FitParams
from fairkernel.support.arguments import number, whole_number


class Fold(NamedTuple):
    """Positions within each shard."""

    train: Shards[Array]
    test: Shards[Array]


def _needs_groups(cv: Any) -> bool:
    is_splitter = hasattr(cv, "split") and hasattr(cv, "get_metadata_routing")
    return is_splitter and bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def ids_among(cv: Any, row_ids: Any, fit_params: FitParams, estimator: Any) -> tuple[Any, FitParams]:
    """The ids and the learner's keywords. For a group splitter, `groups` is scikit-learn's name for the ids."""
    if row_ids is not None or "groups" not in fit_params or not _needs_groups(cv):
        return row_ids, fit_params
    learner_splits_too = _needs_groups(getattr(estimator, "cv", None))
    kept = {key: value for key, value in fit_params.items() if key != "groups" or learner_splits_too}
    return fit_params["groups"], kept


def split_rows(cv: Any, rows: Rows, seed: int, name: str) -> list[Fold]:
    """From a share of the rows, a number of folds, a scikit-learn splitter or a list of (train, test) row numbers."""
    if isinstance(cv, Integral):
        n_folds = min(whole_number(name, cv, 2), rows.table.n_rows)
        numbers = dealt_into_folds(rows, n_folds, seed).keep()
        folds = [_fold(numbers, fold) for fold in range(n_folds)]
        folds = [fold for fold in folds if fold.test.total(len)]
    elif isinstance(cv, Real):
        is_held = rows.shards.map(_held_out, number(name, cv, 0, 1, "()"), seed, find_lookalikes(rows)).keep()
        folds = [_fold(is_held, True)]
    elif isinstance(cv, list | tuple) or (hasattr(cv, "split") and not isinstance(cv, str)):
        folds = _users_folds(cv, rows.whole(), name)
    else:
        raise ValueError(f"{name}={cv!r} is not a way to split rows; see the documentation of {name}.")
    if not folds or not all(fold.train.total(len) and fold.test.total(len) for fold in folds):
        raise ValueError(
            f"{name} leaves no rows on one side of a split: there are only {rows.table.n_rows} samples, and "
            "a person's rows stay together."
        )
    return folds


def _fold(numbers: Shards[Array], tested: int) -> Fold:
    return Fold(numbers.map(_positions, tested, False), numbers.map(_positions, tested, True))


def _positions(numbers: Array, tested: int, is_test: bool) -> Array:
    return np.flatnonzero((numbers == tested) == is_test)


def _own_draws(shard: Shard, seed: int, lookalikes: Lookalikes) -> Array:
    """A shard cannot see the others, so each row draws by itself. Copies then agree in whichever shard they lie."""
    hashes = person_hashes(shard)
    draws = uniforms(hashes, ~seed % 2**64, spread=False)
    are_different = lookalikes.among(hashes)
    return np.where(are_different, row_draws(shard.X, shard.cells, seed), draws) if are_different.any() else draws


def dealt_into_folds(rows: Rows, n_folds: int, seed: int) -> Shards[Array]:
    """Each row's fold."""
    return rows.shards.map(_fold_numbers, n_folds, seed, find_lookalikes(rows))


def _fold_numbers(shard: Shard, n_folds: int, seed: int, lookalikes: Lookalikes) -> Array:
    if shard.is_whole:
        return fold_numbers(shard.X, shard.cells, n_folds, seed)
    return (_own_draws(shard, seed, lookalikes) * n_folds).astype(np.int64)


def _held_out(shard: Shard, fraction: float, seed: int, lookalikes: Lookalikes) -> Array:
    if shard.is_whole:
        return held_out_rows(shard.X, shard.cells, fraction, seed)
    return _own_draws(shard, seed, lookalikes) < fraction


def _users_folds(cv: Any, shard: Shard, name: str) -> list[Fold]:
    is_listed = isinstance(cv, list | tuple)
    positions = np.arange(len(shard.cells))
    folds = []
    for train_rows, test_rows in cv if is_listed else _splits_by(cv, shard, name):
        train = positions[train_rows]
        test = positions[test_rows]
        if shard.ids is not None or not is_listed:  # rows named one by one outweigh our guess at copies
            train = _without_leaks(train, test, shard.cells)
        folds.append(Fold(InMemory(train), InMemory(test)))
    return folds


def _splits_by(splitter: Any, shard: Shard, name: str) -> Any:
    is_foreign = not hasattr(splitter, "get_metadata_routing")
    takes_groups = _needs_groups(splitter) or (is_foreign and "groups" in signature(splitter.split).parameters)
    if takes_groups and shard.ids is not None:
        return splitter.split(shard.X, shard.cells.labels, groups=np.asarray(one_column(shard.ids, "row_ids")))
    if _needs_groups(splitter):
        raise ValueError(f"{name}={splitter!r} splits by groups of rows. Pass those to fit as row_ids.")
    return splitter.split(shard.X, shard.cells.labels)


def _without_leaks(train: Array, test: Array, cells: Cells) -> Array:
    """The user's own split keeps its test rows, and trains on nobody who is among them."""
    if cells.people is None:
        return train
    return train[~np.isin(cells.people[train], cells.people[test])]
