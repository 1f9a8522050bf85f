from dataclasses import replace
from pathlib import Path

from scipy.sparse import csr_matrix

from bench.problems import Problem, gaussian


def load(folder: Path | None) -> Problem:
    problem = gaussian.load(folder)
    return replace(problem, X=csr_matrix(problem.X))
