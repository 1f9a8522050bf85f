"""One file per method. Each has `cases(options)`; an adapter joins in by having a function of the file's name.

A file that only selects another's cases names that one as `SELECTS_FROM`.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import problems
from bench.problems import Problem, Rows
from fairkernel.bench.judge import Fitted as Fitted
from fairkernel.bench.judge import error
from fairkernel.bench.judge import gap as gap
from fairkernel.bench.report import Record


@dataclass(frozen=True)
class Options:
    quick: bool
    data: Path | None
    skipped: dict[str, str] = field(default_factory=dict)
    only_problems: Collection[str] = ()  # empty for all
    only_learners: Collection[str] = ()
    release: Path | None = None  # a checkout of an earlier fairkernel, to compare with

    def wants_problem(self, *names: str) -> bool:
        """Whether the problem that goes by these names was asked for."""
        return not self.only_problems or any(name in self.only_problems for name in names)

    def wants_learner(self, name: str) -> bool:
        return not self.only_learners or name in self.only_learners

    def problems(self, *names: str) -> Iterator[tuple[str, Problem]]:
        for name in filter(self.wants_problem, names):
            try:
                yield name, problems.load(name, self.data)
            except FileNotFoundError as missing:
                self.skipped[name] = str(missing)


class Tuning(NamedTuple):
    """The setting at which an implementation is fastest."""

    threads: int | None  # for BLAS and OpenMP; None for all
    inputs: dict[str, Any]  # in place of the case's own
    labels: Record


@dataclass(frozen=True)
class Case:
    labels: Record
    inputs: dict[str, Any]  # for the adapter, which returns the call to time
    quality: Callable[[Any], Record]  # of that call's result
    family: Any = None  # cases of one family share their tuning
    leave_out: tuple[str, ...] = ()
    tune: Callable[[str], Tuning | None] = lambda adapter: None  # None has whole runs choose the threads


def judge(criterion: str, train: Rows, test: Rows, compare: str = "pairwise") -> Callable[[Fitted], Record]:
    def quality(fitted: Fitted) -> Record:
        figures: Record = {} if fitted.n_fits is None else {"fits": fitted.n_fits}
        for name, rows in (("train", train), ("test", test)):
            chances = np.asarray(fitted.chances(rows), float)
            figures |= {f"{name} error": error(rows, chances), f"{name} gap": gap(criterion, rows, chances, compare)}
        return figures

    return quality


def random_rows(n_rows: int, n_groups: int, seed: int = 0) -> Rows:
    """Labels whose rate rises with the group, and in place of X a score between 0 and 1."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=n_rows)
    scores = rng.beta(2 + 2 * groups / n_groups, 4)
    return Rows(scores, (rng.random(n_rows) < scores).astype(np.int64), groups)
