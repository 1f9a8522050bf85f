"""People dealt into folds. The split follows their rows' content, so neither order nor any name changes it."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.data.hashing import row_hashes, uniforms
from fairkernel.data.selection import nearest_rows


class _Deck(NamedTuple):
    """One entry per person."""

    turns: Array  # their cell's place in an order that rests on content. Those without weight come last
    draws: Array  # in [0, 1)


def _shuffled(X: Any, cells: Cells, seed: int) -> _Deck:
    codes = cells.codes
    if cells.weights is not None:  # rows without weight go to one more cell, so they do not move the others
        codes = np.where(cells.weights > 0, codes, np.int32(cells.size))
    hashes = row_hashes(X)
    signatures = np.zeros(cells.size + 1, np.uint64)  # they stand in for the cells' names
    np.add.at(signatures, codes, hashes)
    hashes += signatures.take(codes)
    turns = _turns(signatures[:-1], cells.layout.n_classes).take(codes)
    if cells.people is not None:
        n_people = int(cells.people.max()) + 1
        first_turns = np.full(n_people, cells.size, np.int32)
        np.minimum.at(first_turns, cells.people, turns)
        summed = np.zeros(n_people, np.uint64)
        np.add.at(summed, cells.people, hashes * (codes < cells.size))
        turns = first_turns
        hashes = summed
    return _Deck(turns, uniforms(hashes, ~seed % 2**64))


def _turns(signatures: Array, n_classes: int) -> Array:
    """The cells of one label follow each other, so that each label is dealt out evenly too."""
    by_label = signatures.reshape(-1, n_classes)
    order = np.lexsort((signatures, np.tile(by_label.sum(axis=0), len(by_label))))
    return np.append(np.argsort(order), len(signatures)).astype(np.int32)


def _for_rows(per_person: Array, cells: Cells) -> Array:
    return per_person if cells.people is None else per_person.take(cells.people)


def row_draws(X: Any, cells: Cells, seed: int) -> Array:
    """A number in [0, 1) for each row. Equal rows of a cell spread out evenly, unless they are one person."""
    return _for_rows(_shuffled(X, cells, seed).draws, cells)


def held_out_rows(X: Any, cells: Cells, fraction: float, seed: int) -> Array:
    """A mask of that fraction of each cell's people."""
    turns, draws = _shuffled(X, cells, seed)
    counts = np.bincount(turns, minlength=cells.size + 1)
    quotas = np.rint(fraction * counts).astype(np.int64)
    quotas[-1] = 0
    return _for_rows(nearest_rows(frozen(turns), frozen(draws), counts, quotas).view(bool), cells)


def fold_numbers(X: Any, cells: Cells, n_folds: int, seed: int) -> Array:
    """Each row's fold, with every cell's people dealt out evenly."""
    turns, draws = _shuffled(X, cells, seed)
    order = np.argsort(turns + draws)
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % n_folds
    return _for_rows(folds, cells)
