"""Standardised counts and skewed amounts with rare positives, as in an insurer's table of claims."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from bench.problems import Problem, standardised

_N_GROUPS = 10
_NEIGHBOURS = 0.7  # the correlation of one column's level with the next one's


def generate(n_rows: int, n_columns: int, seed: int = 0) -> Problem:
    """`n_rows` are for training, and as many again for testing. About one in ten is positive."""
    rng = np.random.default_rng(seed)
    n_all = 2 * n_rows
    group = rng.choice(_N_GROUPS, n_all, p=rng.dirichlet(np.full(_N_GROUPS, 8.0)))
    standing = np.linspace(-0.5, 0.5, _N_GROUPS)[group]
    levels = rng.normal(size=(n_all, n_columns))
    for column in range(1, n_columns):
        levels[:, column] = _NEIGHBOURS * levels[:, column - 1] + np.sqrt(1 - _NEIGHBOURS**2) * levels[:, column]
    activity = rng.gamma(3.0, np.exp(0.6 * standing) / 3)  # it scales all of a row's columns
    rates = activity[:, None] * np.exp(0.7 * levels + rng.uniform(-1.5, 2, n_columns))
    effects = rng.laplace(0.2, 1, n_columns)
    # The groups differ most in the columns that matter, so a plain model is far from fair.
    rates *= np.exp(np.outer(standing, 2 * effects / np.linalg.norm(effects) + rng.normal(0, 0.2, n_columns)))

    X = rng.poisson(rates).astype(float)
    amounts = X[:, 1::2]  # a count times a price, so 0 for many rows
    amounts *= rng.lognormal(0, 0.6, amounts.shape)

    signal = np.sqrt(X / X.mean(axis=0)) @ effects
    log_odds = 2 * (signal - signal.mean()) / signal.std() + standing - rng.uniform(3, 3.8)
    y = (rng.random(n_all) < expit(log_odds)).astype(int)
    groupings = {2: group // 5, 6: group * 6 // _N_GROUPS, _N_GROUPS: group}
    return standardised(Problem(X, y, groupings, np.arange(n_all) < n_rows))


def load(folder: Path | None) -> Problem:
    return generate(40_000, 54)
