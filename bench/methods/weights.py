"""The instance-weight LP on heavy-tailed scores."""

from collections.abc import Iterator

import numpy as np

from bench.methods import Case, Options


def cases(options: Options) -> Iterator[Case]:
    for n, k, share in [(100_000, 2, 0.2)] if options.quick else [(10**6, 2, 0.02), (10**6, 2, 0.2), (10**6, 4, 0.1)]:
        influence = np.random.default_rng(0).standard_t(4, (k, n))
        inputs = {"influence": influence, "limits": share * np.minimum(influence, 0).sum(axis=1)}
        yield Case(
            {"columns": n, "limits": k, "share asked": share},
            inputs,
            lambda weights: {"removed": f"{(1 - weights).sum():.6f}"},
        )
