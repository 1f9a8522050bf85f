"""Kamiran and Calders's weights."""

from collections.abc import Iterator

import numpy as np

from bench.methods import Case, Options, random_rows


def cases(options: Options) -> Iterator[Case]:
    rows = random_rows(10**5 if options.quick else 10**6, 2)

    def quality(weights: np.ndarray) -> dict[str, float]:
        weights = np.asarray(weights, float)
        return {
            "label gap": float(np.ptp(np.bincount(rows.groups, weights * rows.y) / np.bincount(rows.groups, weights)))
        }

    yield Case({"rows": len(rows.y), "groups": 2}, {"rows": rows}, quality)
