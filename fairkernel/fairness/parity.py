"""A user's fairness settings, applied to their groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.groups import Layout, in_order
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import rates_of
from fairkernel.fairness.screening import name_thin_groups
from fairkernel.support.arguments import flag, number

_FINEST_PRECISION = 1e-5  # of the mean cost; the mixture's LP tells no finer gains apart
_SHARE_OF_CONSTANT = 0.02  # of a constant classifier's error, which is small when one label is rare
_TYPICAL_RATE = 0.25  # turns the room under a ratio into a gap, before any rate is known


def constant_error(constraints: Constraints) -> float:
    """The error of selecting nobody or everybody, whichever is less."""
    return float(constraints.errors(constraints.constant_means()).min())


def checked_confidence(confidence: Any) -> float | None:
    return None if confidence is None else number("confidence", confidence, 0.5, 1, "[)")


@dataclass(frozen=True)
class Parity:
    """The settings as the user gave them. Each is checked where it is first used.

    The limit is `ratio * higher rate - lower rate <= tolerance`.
    """

    constraint: Any
    tolerance: float
    ratio: float | None
    compare: str
    intersectional: bool
    false_positive_cost: float | None
    false_negative_cost: float | None
    confidence: float | None
    cost_scale: float = 1.0  # the mean cost of a mistake. The solver works in this unit

    @property
    def error_costs(self) -> Array:
        """Of a mistake on a negative and on a positive row."""
        given = {"false_positive_cost": self.false_positive_cost, "false_negative_cost": self.false_negative_cost}
        costs = np.array([1.0 if cost is None else number(name, cost, 0) for name, cost in given.items()])
        if not costs.any():
            raise ValueError("false_positive_cost and false_negative_cost cannot both be zero.")
        return costs

    def priced(self, class_weights: Array, table: CellTable) -> "Parity":
        """With the learner's class weights (n_classes,) as the costs, unless the user gave some."""
        is_given = self.false_positive_cost is not None or self.false_negative_cost is not None
        costs = self.error_costs if is_given else class_weights
        class_totals = table.class_totals
        scale = float(costs @ class_totals / class_totals.sum()) or float(costs.mean())
        return replace(self, false_positive_cost=float(costs[0]), false_negative_cost=float(costs[1]), cost_scale=scale)

    def solver_precision(self, precision: float, constraints: Constraints) -> float:
        """`precision` is in the units of the user's costs. It is tightened where every error is small."""
        scaled = max(precision / self.cost_scale, min(precision, _FINEST_PRECISION))
        return min(scaled, max(_SHARE_OF_CONSTANT * constant_error(constraints), _FINEST_PRECISION))

    @property
    def of_scores(self) -> bool:
        return any(rate.of_scores for rate in rates_of(self.constraint))

    def _views(self, layout: Layout) -> list[tuple[Layout, Array]]:
        """The groupings that are constrained, each with every group's position in it."""
        if flag("intersectional", self.intersectional) or not isinstance(layout.groups[0], tuple):
            return [(layout, np.arange(len(layout.groups)))]
        views = []
        for values in zip(*layout.groups, strict=True):
            position = {value: at for at, value in enumerate(in_order(set(values), "sensitive_features"))}
            views.append((Layout(layout.strata, list(position)), np.array([position[value] for value in values])))
        return views

    def constraints(self, table: CellTable) -> Constraints:
        """The problem on these cells, with errors in units of `cost_scale`."""
        tolerance = number("tolerance", self.tolerance, 0)
        checked_confidence(self.confidence)
        false_positive, false_negative = self.error_costs / self.cost_scale
        return Constraints.parity(
            table.totals,
            self.constraint,
            tolerance,
            ratio=self.ratio,
            compare=self.compare,
            error_costs=(false_positive, false_negative),
            views=[positions for _, positions in self._views(table.layout)],
            squares=table.squares,
        )

    def rate_sizes(self, table: CellTable) -> Array:
        """The effective rows behind each constrained rate."""
        return self.constraints(table).sizes

    def screen(self, table: CellTable) -> None:
        """Warn of groups that the constraint cannot serve."""
        room = self.tolerance if self.ratio is None else _TYPICAL_RATE * (1 - self.ratio)
        for view, positions in self._views(table.layout):
            totals = _merged(table.totals, positions, len(view.groups))
            squares = _merged(table.squares, positions, len(view.groups))
            name_thin_groups(view, totals, squares, rates_of(self.constraint), room)


def _merged(sums: Array, positions: Array, n_groups: int) -> Array:
    """Sums (stratum, group, class), with each group added to the one at its position."""
    n_strata, _, n_classes = sums.shape
    merged = np.zeros((n_groups, n_strata, n_classes))
    np.add.at(merged, positions, sums.swapaxes(0, 1))
    return merged.swapaxes(0, 1)
