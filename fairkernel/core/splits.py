"""Rows dealt into folds. The split follows their content, so neither their order nor any name changes it."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.cells import Cells
from fairkernel.core.columns import frozen
from fairkernel.core.features import row_hashes, uniforms
from fairkernel.core.selection import nearest_rows


def _weighted_codes(cells: Cells) -> Array:
    """Rows without weight go to one more cell, so that the others are split as if they were not there."""
    if cells.weights is None:
        return cells.codes
    return frozen(np.where(cells.weights > 0, cells.codes, np.int32(cells.size)))


def _draws(X: Any, codes: Array, n_cells: int, seed: int) -> tuple[Array, Array]:
    """A number in [0, 1) per row, and a signature per cell, which stands in for its name."""
    hashes = row_hashes(X)
    signatures = np.zeros(n_cells + 1, np.uint64)
    np.add.at(signatures, codes, hashes)
    return uniforms(hashes + signatures.take(codes), ~seed % 2**64), signatures


def held_out_rows(X: Any, cells: Cells, fraction: float, seed: int) -> Array:
    """A mask of that fraction of each cell."""
    codes = _weighted_codes(cells)
    draws, _ = _draws(X, codes, cells.size, seed)
    counts = np.bincount(codes, minlength=cells.size + 1)
    quotas = np.rint(fraction * counts).astype(np.int64)
    quotas[-1] = 0
    # The selection takes the lowest keys of an odd cell and the highest of an even one.
    keys = np.where(codes & 1, draws, -draws)
    return nearest_rows(codes, frozen(keys), counts, quotas).view(bool)


def fold_numbers(X: Any, cells: Cells, n_folds: int, seed: int) -> Array:
    """Each row's fold, with every cell and each label dealt out evenly."""
    codes = _weighted_codes(cells)
    draws, signatures = _draws(X, codes, cells.size, seed)
    by_label = signatures[:-1].reshape(-1, 2)
    label_signatures = np.tile(by_label.sum(axis=0), len(by_label))
    cell_order = np.lexsort((signatures[:-1], label_signatures))
    turns = np.append(np.argsort(cell_order), cells.size)
    order = np.argsort(turns.take(codes) + draws)
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % n_folds
    return folds
