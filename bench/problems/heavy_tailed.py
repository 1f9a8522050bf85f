"""Dense columns that are heavy-tailed, correlated and unscaled, as a lender's raw table is."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from bench.problems import Problem

_N_GROUPS = 10
_N_FACTORS = 5


def generate(n_rows: int, n_columns: int, seed: int = 0, bias: float = 1.0) -> Problem:
    """`n_rows` are for training, and as many again for testing. `bias` is how far the groups lie apart."""
    rng = np.random.default_rng(seed)
    n_all = 2 * n_rows
    shares = rng.dirichlet(np.full(_N_GROUPS, 4.0))
    group = rng.choice(_N_GROUPS, n_all, p=shares)
    standing = np.linspace(-0.5, 0.5, _N_GROUPS)
    factors = rng.normal(size=(n_all, _N_FACTORS))
    factors[:, 0] += 2 * bias * standing[group]
    latent = factors @ rng.normal(0, 0.5, (_N_FACTORS, n_columns)) + rng.standard_t(4, (n_all, n_columns)) * 0.6
    latent += rng.normal(0, 0.2, (_N_GROUPS, n_columns))[group]

    signal = latent @ rng.normal(size=n_columns)
    log_odds = 1.5 * signal / signal.std() + factors[:, 0] + 0.3 * factors[:, 1] * factors[:, 2] - rng.uniform(0, 2)
    y = (rng.random(n_all) < expit(log_odds)).astype(int)

    X = latent.copy()
    X[:, ::3] = np.exp(latent[:, ::3].clip(max=10) * 0.7)
    X[:, 1::7] = latent[:, 1::7] > 1
    X = (X + rng.normal(0, 3, n_columns)) * 10 ** rng.uniform(-1, 4, n_columns)
    groupings = {2: group // 5, 6: group * 6 // _N_GROUPS, _N_GROUPS: group}
    return Problem(X, y, groupings, np.arange(n_all) < n_rows)


def load(folder: Path | None) -> Problem:
    return generate(40_000, 54)
