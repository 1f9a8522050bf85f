"""One file per method. Each has `cases(options)`; an adapter joins in by having a function of the file's name."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import problems
from bench.problems import Problem, Rows


@dataclass(frozen=True)
class Options:
    quick: bool
    data: Path | None
    skipped: dict[str, str] = field(default_factory=dict)

    def problems(self, *names: str) -> Iterator[tuple[str, Problem]]:
        for name in names:
            try:
                yield name, problems.load(name, self.data)
            except FileNotFoundError as error:
                self.skipped[name] = str(error)


@dataclass(frozen=True)
class Case:
    labels: dict[str, Any]
    inputs: dict[str, Any]  # for the adapter, which returns the call to time
    quality: Callable[[Any], dict[str, Any]]  # of that call's result
    family: Any = None  # cases of one family share the choice of thread setting
    leave_out: tuple[str, ...] = ()


class Fitted(NamedTuple):
    chances: Callable[[Rows], np.ndarray]
    n_fits: int | None = None


def gap(criterion: str, rows: Rows, chances: np.ndarray, compare: str = "pairwise") -> float:
    """In plain NumPy, so that no contestant is its own judge."""
    events = {
        "demographic_parity": [rows.y >= 0],
        "equal_opportunity": [rows.y == 1],
        "equalized_odds": [rows.y == 0, rows.y == 1],
    }
    gaps = []
    for event in events[criterion]:
        rates = np.array([chances[event & (rows.groups == group)].mean() for group in np.unique(rows.groups[event])])
        gaps.append(np.ptp(rates) if compare == "pairwise" else abs(rates - chances[event].mean()).max())
    return float(max(gaps))


def judge(criterion: str, train: Rows, test: Rows, compare: str = "pairwise") -> Callable[[Fitted], dict[str, Any]]:
    def quality(fitted: Fitted) -> dict[str, Any]:
        figures = {} if fitted.n_fits is None else {"fits": fitted.n_fits}
        for name, rows in (("train", train), ("test", test)):
            chances = np.asarray(fitted.chances(rows), float)
            figures |= {
                f"{name} error": float(abs(chances - rows.y).mean()),
                f"{name} gap": gap(criterion, rows, chances, compare),
            }
        return figures

    return quality


def random_rows(n_rows: int, n_groups: int, seed: int = 0) -> Rows:
    """Labels whose rate rises with the group, and in place of X a score between 0 and 1."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=n_rows)
    scores = rng.beta(2 + 2 * groups / n_groups, 4)
    return Rows(scores, (rng.random(n_rows) < scores).astype(np.int64), groups)
