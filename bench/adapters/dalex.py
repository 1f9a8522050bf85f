from collections.abc import Callable

import numpy as np
from dalex.fairness import resample, reweight

from bench.problems import Rows


def sampling(rows: Rows) -> Callable[[], np.ndarray]:
    names = rows.groups.astype(str)
    return lambda: resample(names, rows.y, type="preferential", probs=rows.X, verbose=False)


def reweighing(rows: Rows) -> Callable[[], np.ndarray]:
    names = rows.groups.astype(str)
    return lambda: reweight(names, rows.y, verbose=False)
