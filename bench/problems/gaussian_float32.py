from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.problems import Problem, gaussian


def load(folder: Path | None) -> Problem:
    problem = gaussian.load(folder)
    return replace(problem, X=problem.X.astype(np.float32))
