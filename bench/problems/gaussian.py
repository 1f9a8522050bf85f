from pathlib import Path

import numpy as np

from bench.problems import Problem
from fairkernel.datasets import make_biased


def load(folder: Path | None) -> Problem:
    data = make_biased(250_000, 50, n_groups=10, bias=2.0)
    group = data.sensitive["group"]
    return Problem(data.X, data.y, {2: group // 5, 10: group}, np.arange(len(data)) < 200_000)
