"""The heavy-tailed columns after scaling, which is kinder to scikit-learn's solvers."""

from pathlib import Path

from bench.problems import Problem, heavy_tailed, standardised


def generate(n_rows: int, n_columns: int, seed: int = 0) -> Problem:
    return standardised(heavy_tailed.generate(n_rows, n_columns, seed))


def load(folder: Path | None) -> Problem:
    return standardised(heavy_tailed.load(folder))
