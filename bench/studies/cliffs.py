"""Time by the number of columns and of groups, on the data that is hardest for the solvers."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench import measure
from fairkernel.bench.report import Record
from fairkernel.datasets import make_biased

# Rows, dense columns, one-hot columns.
SHAPES = [
    (3000, 1024, 0),
    (3000, 1025, 0),
    (3000, 2048, 0),
    (500, 1024, 0),
    (500, 1025, 0),
    (500, 8000, 0),
    (5000, 100, 924),
    (5000, 100, 925),
    (5000, 100, 30_000),
]
ROWS_PER_GROUP = 100


def correlated_rows(n_rows: int, n_dense: int, n_one_hot: int) -> tuple:
    """The dense columns share 30 factors, lie off zero, and differ in scale by up to 10,000."""
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=n_rows)
    factors = rng.normal(size=(n_rows, 30))
    factors[:, 0] += groups
    X = factors @ rng.normal(size=(30, n_dense)) + 0.1 * rng.normal(size=(n_rows, n_dense)) + 3
    X *= 10 ** rng.uniform(-1, 3, n_dense)
    y = factors[:, 0] + factors[:, 1] + rng.logistic(size=n_rows) > 0.5
    if n_one_hot:
        places = np.arange(n_rows), rng.integers(n_one_hot, size=n_rows)
        one_hot = sparse.csr_array((np.ones(n_rows), places), (n_rows, n_one_hot))
        X = sparse.hstack([sparse.csr_array(X), one_hot], "csr")
    return X, y, groups


def timed(model: object, X: object, y: np.ndarray, groups: np.ndarray) -> Record:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fk.FairnessWarning)
        _, seconds, peak = measure.once(partial(model.fit, X, y, sensitive_features=groups))
    return {"method": type(model).__name__, "rows": len(y), "seconds": seconds, "peak MB": peak}


def by_columns(options: Options) -> Iterator[Record]:
    for shape in SHAPES[: 2 if options.quick else None]:
        X, y, groups = correlated_rows(*shape)
        for model in (fk.ExponentiatedGradient(random_state=0), fk.InfluenceReweigher(random_state=0)):
            yield timed(model, X, y, groups) | {"dense columns": shape[1], "one-hot columns": shape[2]}


def by_groups(options: Options) -> Iterator[Record]:
    rates_per_group = {"demographic_parity": 1, "equalized_odds": 2}
    sizes = [256] if options.quick else [256, 1024, 4096]
    for criterion, compare, n_rates in product(rates_per_group, ("pairwise", "overall"), sizes):
        n_groups = n_rates // rates_per_group[criterion]
        data = make_biased(ROWS_PER_GROUP * n_groups, n_groups=n_groups)
        reduction = fk.ExponentiatedGradient(constraint=criterion, compare=compare, random_state=0)
        thresholds = fk.FairPostprocessor("precomputed", constraint=criterion, compare=compare)
        for model, X in ((reduction, data.X), (thresholds, data.X[:, 0] + data.X[:, 1])):
            record = timed(model, X, data.y, data.sensitive["group"])
            yield record | {"groups": n_groups, "criterion": criterion, "compare": compare, "error": model.error_}


def run(options: Options) -> Iterator[Record]:
    fk.warmup()
    yield from by_columns(options)
    yield from by_groups(options)
