"""What one training run is asked for, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from fairkernel.arrays import Array
from fairkernel.data.scored import ScoredRows
from fairkernel.fairness.constraints import Constraints
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.learner import Part


class Step(TypedDict):
    """One round of a run, on the measured rows and in the units of the constraints."""

    iteration: int
    error: float
    violation: float
    multipliers: Array


def _carry_on(step: Step) -> bool:
    return False


@dataclass(frozen=True)
class Job:
    """The model learns from `part.train`, and must meet the constraints on `part.measured`, which may be the same."""

    learner: BinaryLearner
    part: Part
    constraints: Constraints  # on the cells of the measured rows, without margins
    confidence: float | None = None
    warm_start: Any = None  # from a run on the same part under nearby limits
    report: Callable[[Step], bool] = _carry_on  # gets each step, and stops the run by returning true
    cell_chances: Array | None = None  # (n, n_cells), given X. A booster learns these in place of each row's own cell


class Trained(NamedTuple):
    model: Any  # an ordinary fitted copy of the learner's last step, whose own `predict` is the decision
    measured: ScoredRows  # by that model's log-odds of the positive label. Those above 0 are selected
    constraints: Constraints  # with the margins that the confidence needed
    history: list[Step]
    plain_means: Array | None  # the cell means without any limit, if the run learned them
    warm_start: Any

    @property
    def margins(self) -> Array:
        """The log-odds of measured rows that lie in memory."""
        return self.measured.whole().scores
