"""A bounded, seeded sample of the training rows, on which a fitted model's lottery is studied."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.features import stacked_rows, take_rows
from fairkernel.data.rows import Rows, Shard

_SAMPLE_ROWS = 3000  # gives a share of 5% to about half a point
_CANDIDATES = 12_000  # drawn first, so that the time does not grow with the rows
_OWN_STREAM = 0x10771  # rows that were generated or shuffled with the same seed must not steer the sample


class Sampled(NamedTuple):
    """What is known of the sampled rows, apart from their values."""

    codes: Array  # each row's cell
    stands_for: Array  # how many training rows
    weights: Array  # of all the rows that it stands for


class RowSample(NamedTuple):
    X: Any
    slots: Array
    rows: Sampled


def sample_rows(rows: Rows, seed: int) -> RowSample:
    first, *others = samples = rows.shards.map(_sample_shard, seed, rows.table.n_rows).collect()
    if not others:
        return first
    X = stacked_rows([sample.X for sample in samples])
    columns = zip(*(sample.rows for sample in samples), strict=True)
    return RowSample(X, np.concatenate([sample.slots for sample in samples]), Sampled(*map(np.concatenate, columns)))


def _sample_shard(shard: Shard, seed: int, n_rows: int) -> RowSample:
    """Small cells are sampled more densely, since their rates move most."""
    cells = shard.cells
    share = len(cells) / n_rows
    rng = np.random.default_rng([seed, _OWN_STREAM])
    wanted = int(np.ceil(share * _SAMPLE_ROWS))
    n_candidates = min(int(np.ceil(share * _CANDIDATES)), len(cells))
    candidates = rng.choice(len(cells), n_candidates, replace=False, shuffle=False)
    codes = cells.codes.take(candidates).astype(np.intp)
    counts = np.bincount(codes)
    # The rate of a cell is what an even split between the cells gives it, but not much under its plain share.
    rates = np.maximum(wanted / np.count_nonzero(counts) / np.maximum(counts, 1), wanted / n_candidates / 2)
    rates = np.ones(len(counts)) if n_candidates <= wanted else np.minimum(rates, 1.0)
    kept = np.flatnonzero(rng.random(n_candidates) < rates.take(codes))
    rows = candidates.take(kept)
    stands_for = (len(cells) / n_candidates / rates).take(codes.take(kept))
    weights = stands_for if cells.weights is None else stands_for * cells.weights.take(rows)
    own = cells.codes.take(rows)
    return RowSample(take_rows(shard.X, rows), own // cells.layout.n_classes, Sampled(own, stands_for, weights))
