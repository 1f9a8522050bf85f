"""Seeded data with a known bias."""

import numpy as np

from fairkernel.datasets.tabular import Dataset

_PROXY_SHIFT = 3.0  # standard deviations between the first group and the last: a strong proxy, with some overlap
_SIGNAL = 2.0  # the spread of the log-odds that the other features cause, a little above that of the noise
_INTERCEPT = -0.3  # makes positives the smaller class


def make_biased(
    n_rows: int = 10_000, n_features: int = 10, n_groups: int = 2, *, bias: float = 1.0, random_state: int = 0
) -> Dataset:
    """Draw Gaussian features whose labels favour the groups with higher numbers.

    The first feature is a noisy proxy for the group, so a plain model learns the bias without seeing the group.

    Parameters
    ----------
    n_rows, n_features : int
        The shape of `X`. It needs at least two features.
    n_groups : int
        At least 2. The groups are equally likely.
    bias : float
        The difference in log-odds between the last group and the first.
    random_state : int
        Every seed draws from the same population, so another seed gives a test set.

    Returns
    -------
    Dataset
        With the groups in `sensitive["group"]`.
    """
    if n_rows < 1 or n_features < 2 or n_groups < 2:
        raise ValueError("make_biased needs n_rows >= 1, n_features >= 2 and n_groups >= 2.")
    rng = np.random.default_rng(random_state)
    group = rng.integers(n_groups, size=n_rows)
    standing = group / (n_groups - 1) - 0.5
    X = rng.standard_normal((n_rows, n_features))
    X[:, 0] += _PROXY_SHIFT * standing
    effects = np.cos(np.arange(n_features - 1))
    log_odds = X[:, 1:] @ (_SIGNAL * effects / np.linalg.norm(effects)) + bias * standing + _INTERCEPT
    y = (log_odds + rng.logistic(size=n_rows) > 0).astype(np.int64)
    return Dataset(X, y, {"group": group}, [f"x{column}" for column in range(n_features)])
