"""Quantiles over shards are those of all the rows at once."""

from itertools import pairwise

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairkernel.data import quantiles as module
from fairkernel.data.dask.partitions import Partitions
from fairkernel.data.quantiles import Ranked, quantiles
from tests.helpers import generators

VALUES = {
    "smooth": lambda rng, n: rng.normal(size=n),
    "sorted": lambda rng, n: np.sort(rng.normal(size=n)),
    "tied": lambda rng, n: rng.integers(40, size=n) / 7,
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.3),
    "any size": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-300, 300, n),
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "some zero": lambda rng, n: rng.integers(3, size=n).astype(float),
    "skewed": lambda rng, n: 2.0 ** rng.integers(30, size=n),
}


def in_shards(rows, cuts):
    pieces = [
        Ranked(*(None if own is None else own[a:b] for own in rows)) if b > a else None for a, b in pairwise(cuts)
    ]
    return Partitions([dask.delayed(piece, traverse=False) for piece in pieces], tuple(np.diff(cuts)))


@given(generators, st.sampled_from(list(VALUES)), st.sampled_from(list(WEIGHTS)))
def test_they_are_exact(rng, values, weights):
    n_rows = 600
    rows = Ranked(VALUES[values](rng, n_rows), WEIGHTS[weights](rng, n_rows), rng.integers(2, size=n_rows))
    cuts = [0, *np.sort(rng.integers(n_rows, size=3)), n_rows]
    parts, shares = np.array([0, 0, 1, 1, 1]), np.array([1e-12, 0.5, rng.random(), 0.25, 1.0])
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        patch.setattr(module, "_MOST_POINTS", 8)  # so that it takes several passes
        found = quantiles(in_shards(rows, cuts), parts, shares)
    for part, share, quantile in zip(parts, shares, found, strict=True):
        own = (rows.parts == part) * (1 if rows.weights is None else rows.weights)
        through = (rows.values[:, None] >= rows.values) @ own.astype(float)
        assert quantile.value == rows.values[through >= share * own.sum()].min()
        for number, (a, b) in enumerate(pairwise(cuts)):
            assert quantile.below.get(number, 0) == own[a:b] @ (rows.values[a:b] < quantile.value).astype(int)
            assert quantile.tied.get(number, 0) == own[a:b] @ (rows.values[a:b] == quantile.value).astype(int)


@pytest.mark.parametrize("values", VALUES)
def test_two_passes_do(rng, values):
    passes = []

    def counting(graph, keys, **options):
        passes.append(1)
        return dask.get(graph, keys)

    rows = Ranked(VALUES[values](rng, 400_000))
    with dask.config.set(scheduler=counting):
        (median,) = quantiles(in_shards(rows, range(0, 400_001, 100_000)), np.array([0]), np.array([0.5]))
    assert median.value == np.sort(rows.values)[199_999]
    assert len(passes) <= 2
