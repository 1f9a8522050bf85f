"""What a fit found, in the user's units."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.feasibility import missed_bounds
from fairkernel.reduction.search import Record
from fairkernel.support.errors import warn


class Member(NamedTuple):
    """One model of a mixture. A yes-or-no constant has no model, and only yes or no has a cut-off."""

    model: Any
    weight: float
    cutoff: float = 0.0


class Units(NamedTuple):
    """What one of the solver's units of error and of violation is in the user's."""

    error: float = 1.0
    violation: float = 1.0

    def convert(self, record: Record) -> Record:
        converted = record.copy()
        converted["error"] *= self.error
        converted["optimality_gap"] *= self.error
        converted["violation"] *= self.violation
        return converted


@dataclass(frozen=True)
class FitResult:
    members: list[Member]
    status: str
    error: float
    violation: float
    violation_interval: tuple[float, float]
    optimality_gap: float
    bound: float
    history: list[Record]
    fit_seconds: list[float]  # how long each of the learner's fits took
    was_stopped: bool  # by the user's callback
    constraints: Constraints  # those that the multipliers in the history belong to
    means: Array  # the mixture's, per cell
    plain_means: Array  # those of the least-error member, fair or not

    def warn_unless_converged(self, max_iter: int, advice: str) -> None:
        """`advice` is what to do about a constraint that is out of reach."""
        figures = f"The violation is {self.violation:.4g} and the error {self.error:.4g}"
        missed = missed_bounds(self.constraints, self.means)
        if self.status == "infeasible":
            warn(f"The constraint was not met (infeasible). {figures}.{missed} {advice}")
        elif self.status == "max_iter":
            cause = "The callback stopped the fit" if self.was_stopped else f"The fit reached max_iter={max_iter}"
            shortfall = f"which may be {self.optimality_gap:.3g} above the best"
            warn(f"{cause} before it converged. {figures}, {shortfall}.{missed}")
