"""A user's fairness settings, applied to their groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.groups import Layout, in_order
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import rates_of
from fairkernel.fairness.screening import name_thin_groups
from fairkernel.support.arguments import flag, number

_FINEST_PRECISION = 1e-5  # of the mean cost; the mixture's LP tells no finer gains apart
_SHARE_OF_CONSTANT = 0.02  # of a constant classifier's error, which is small when one label is rare


def constant_error(constraints: Constraints) -> float:
    """The error of selecting nobody or everybody, whichever is less."""
    return float(constraints.errors(constraints.constant_means()).min())


def checked_confidence(confidence: Any) -> float | None:
    return None if confidence is None else number("confidence", confidence, 0.5, 1, "[)")


@dataclass(frozen=True)
class Parity:
    constraint: Any
    tolerance: float
    ratio: float | None
    compare: str
    intersectional: bool
    false_positive_cost: float | None
    false_negative_cost: float | None
    confidence: float | None
    ratio_slack: float = 0.0  # a ratio takes the place of the tolerance, except in Fairlearn's constraints
    cost_scale: float = 1.0  # the mean cost of a mistake. The solver works in this unit

    @property
    def error_costs(self) -> Array:
        """Of a mistake on a negative and on a positive row."""
        given = {"false_positive_cost": self.false_positive_cost, "false_negative_cost": self.false_negative_cost}
        costs = np.array([1.0 if cost is None else number(name, cost, 0) for name, cost in given.items()])
        if not costs.any():
            raise ValueError("false_positive_cost and false_negative_cost cannot both be zero.")
        return costs

    def priced(self, class_weights: Array, totals: Array) -> "Parity":
        """With the learner's class weights as the costs, unless the user gave some. `totals` are the cells'."""
        is_given = self.false_positive_cost is not None or self.false_negative_cost is not None
        costs = self.error_costs if is_given else class_weights
        label_totals = totals.reshape(-1, 2).sum(axis=0)
        scale = float(costs @ label_totals / label_totals.sum()) or float(costs.mean())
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

    def constraints(self, layout: Layout, totals: Array, squares: Array) -> Constraints:
        tolerance = number("tolerance", self.tolerance, 0)
        checked_confidence(self.confidence)
        false_positive, false_negative = self.error_costs / self.cost_scale
        return Constraints.parity(
            totals,
            self.constraint,
            tolerance if self.ratio is None else self.ratio_slack,
            ratio=self.ratio,
            compare=self.compare,
            error_costs=(false_positive, false_negative),
            views=[positions for _, positions in self._views(layout)],
            squares=squares,
        )

    def rate_sizes(self, cells: Cells) -> Array:
        """The effective rows behind each constrained rate."""
        return self.constraints(cells.layout, cells.totals, cells.squares).sizes

    def screen(self, layout: Layout, totals: Array, squares: Array) -> None:
        room = self.tolerance if self.ratio is None else (1 - self.ratio) / 4
        for view, positions in self._views(layout):
            tables = np.zeros((len(view.groups), 2, len(view.strata), 2))
            np.add.at(tables, positions, np.moveaxis(np.array([totals, squares]), 2, 0))
            tables = np.moveaxis(tables, 0, 2)
            name_thin_groups(view, tables[0], tables[1], rates_of(self.constraint), room)
