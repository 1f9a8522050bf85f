"""Limits that cannot hold together, named in their user's words.

Comparisons alone can always be met, if only by a coin. So nothing here applies unless there are bounds.
"""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.cell_objective import CellObjective
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.limits import Bound, Comparison, Limit
from fairkernel.lp.highs import Entries, InfeasibleError
from fairkernel.lp.mixture import MixtureLP

_ROUNDING = 1e-7  # an excess this small is the LP's own rounding
# Each class may have limits of its own, so the subsets are too many to try them all.
_MOST_COMBINED = 4
_MOST_SUBSETS = 200


class Reach(NamedTuple):
    """The cell means that can be had: each part of the cells takes any mixture of its own members."""

    members: Entries  # a row per cell and a column per member
    parts: Array  # each member's

    @classmethod
    def of_any_classifier(cls, objective: CellObjective) -> "Reach":
        """Each cell is a part. Its members choose one class each, or select its rows and leave them."""
        n_means = objective.totals.size
        means = np.arange(n_means)
        parts = means % objective.totals[0].size if objective.chooses_a_class else np.tile(means, 2)
        return cls(Entries(means, means, np.ones(n_means)), parts)

    @classmethod
    def of_mixtures(cls, means: Array) -> "Reach":
        """Of the classifiers with these cell means, (k, n_cells)."""
        return cls(Entries.of_columns(means), np.zeros(len(means), np.int64))

    def can_meet(self, constraints: Constraints) -> bool:
        no_costs = np.zeros(constraints.totals.size)
        lp = MixtureLP(no_costs, constraints.lp_rows(), bound=1.0, n_parts=int(self.parts.max()) + 1)
        lp.add_members(self.members, self.parts)
        return lp.solve().slack <= _ROUNDING


def require_possible(constraints: Constraints) -> None:
    """Raise InfeasibleError if no classifier at all could meet the limits, even one that knew the labels."""
    if not constraints.bounds:
        return
    if conflict := _smallest_conflict(constraints, Reach.of_any_classifier(constraints.objective)):
        raise InfeasibleError(
            f"No classifier can meet {_named(conflict, constraints)} on these rows, not even one that knew every "
            "label. Loosen or drop one of them."
        )


def require_met(constraints: Constraints, means: Array, reach: Reach | None = None) -> None:
    """Raise InfeasibleError if a finished fit has bounds, and misses one or cannot meet all limits together.

    A fit that meets its bounds and misses only a criterion that is within reach is left to its status.

    Parameters
    ----------
    constraints : Constraints
    means : (n_cells,) array
        Of the model that the fit ended with.
    reach : Reach, optional
        What else the learner offered. With it the error names a smallest set of limits that conflict; without it,
        those that are missed and what they were asked for beside.
    """
    if not constraints.bounds or not (missed := _missed(constraints, means)):
        return
    conflict = [] if reach is None else _smallest_conflict(constraints, reach)
    if conflict:
        raise InfeasibleError(
            f"This learner or score cannot meet {_named(conflict, constraints)}. "
            f"The nearest it came: {_figures(conflict, constraints, means)}. "
            "Loosen or drop one of them, or use a better model."
        )
    if any(isinstance(limit, Bound) for limit in missed):
        others = [limit for limit, _ in constraints.spans if limit not in missed]
        beside = f", beside {' and '.join(_wording(limit, constraints) for limit in others)}" if others else ""
        raise InfeasibleError(
            f"No model was found that meets {_named(missed, constraints)}{beside}. "
            f"The nearest it came: {_figures(missed, constraints, means)}. "
            "Loosen a limit, or use a randomized ExponentiatedGradient with its default bound."
        )


def missed_bounds(constraints: Constraints, means: Array) -> str:
    """A sentence to add to a warning, or nothing if every bound is met."""
    missed = [limit for limit in _missed(constraints, means) if isinstance(limit, Bound)] if constraints.bounds else []
    return f" It misses {_named(missed, constraints)}: {_figures(missed, constraints, means)}." if missed else ""


def meets_bounds(constraints: Constraints, means: Array) -> bool:
    return not constraints.bounds or bool(constraints.only(constraints.bounds).worst_excess(means) <= _ROUNDING)


def _missed(constraints: Constraints, means: Array) -> list[Limit]:
    return [limit for limit, _ in constraints.spans if constraints.only([limit]).worst_excess(means) > _ROUNDING]


def _smallest_conflict(constraints: Constraints, reach: Reach) -> list[Limit]:
    """Empty if all the limits can hold."""
    if reach.can_meet(constraints):
        return []
    limits = [limit for limit, _ in constraints.spans]
    for size in range(1, min(len(limits), _MOST_COMBINED + 1)):
        for subset in islice(combinations(limits, size), _MOST_SUBSETS):
            if not reach.can_meet(constraints.only(subset)):
                return list(subset)
    return limits


def _named(limits: Sequence[Limit], constraints: Constraints) -> str:
    names = " and ".join(_wording(limit, constraints) for limit in limits)
    together = " together" if len(limits) > 1 else ""
    margins = ", with the margins that confidence needs" if np.any(constraints.only(limits).margins) else ""
    return names + together + margins


def _wording(limit: Limit, constraints: Constraints) -> str:
    wording = limit.wording or type(limit).__name__
    if not isinstance(limit, Comparison):
        return wording
    allowed = f"tolerance={constraints.tolerance:g}" if limit.ratio == 1 else f"ratio={limit.ratio:g}"
    return f"{wording} at {allowed}"


def _figures(limits: Sequence[Limit], constraints: Constraints, means: Array) -> str:
    return ", ".join(_figure(limit, constraints, means) for limit in limits)


def _figure(limit: Limit, constraints: Constraints, means: Array) -> str:
    alone = constraints.only([limit])
    if not isinstance(limit, Bound):
        return f"a violation of {alone.violation(means):.4f} between groups"
    worst = int(alone.excesses(means).max(axis=0).argmax())
    where = "" if limit.is_overall else " in the worst group"
    return f"{limit.rates.keys[worst].kind.name} {alone.rates(means)[worst]:.4f}{where}"
