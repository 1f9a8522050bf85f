"""One file per data set. Each has `load(folder) -> Problem`."""

from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairkernel.bench.judge import Rows as Rows


@dataclass(frozen=True)
class Problem:
    X: Any
    y: np.ndarray
    groupings: dict[int, np.ndarray]  # integer codes, by number of groups
    is_train: np.ndarray

    def split(self, n_groups: int) -> tuple[Rows, Rows]:
        groups = self.groupings[n_groups]
        train, test = (Rows(self.X[rows], self.y[rows], groups[rows]) for rows in (self.is_train, ~self.is_train))
        return train, test

    def reshuffled(self, seed: int) -> "Problem":
        return replace(self, is_train=random_split(len(self.y), seed))


def load(name: str, folder: Path | None) -> Problem:
    return import_module(f"bench.problems.{name}").load(folder)


def read(folder: Path | None, name: str) -> pd.DataFrame:
    if folder is None:
        raise FileNotFoundError(f"needs --data, a folder with {name}.csv.gz")
    return pd.read_csv(folder / f"{name}.csv.gz")


def encode(frame: pd.DataFrame) -> np.ndarray:
    """Numeric columns standardised, the others one-hot."""
    numeric = frame.select_dtypes("number")
    one_hot = pd.get_dummies(frame.drop(columns=numeric.columns))
    return np.ascontiguousarray(np.hstack([(numeric - numeric.mean()) / numeric.std(), one_hot]), dtype=float)


def standardised(problem: Problem) -> Problem:
    """With each column's mean 0 and spread 1 on the training rows."""
    train = problem.X[problem.is_train]
    spread = train.std(axis=0)
    return replace(problem, X=(problem.X - train.mean(axis=0)) / np.where(spread > 0, spread, 1))


def codes(*columns: Any) -> np.ndarray:
    return pd.MultiIndex.from_arrays(columns).factorize(sort=True)[0]


def random_split(n_rows: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).permutation(n_rows) < 0.75 * n_rows
