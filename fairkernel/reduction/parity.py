"""A user's fairness settings, applied to their groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.arguments import flag, number
from fairkernel.core.criteria import rates_of
from fairkernel.core.groups import Layout, in_order
from fairkernel.core.screening import name_thin_groups
from fairkernel.reduction.constraints import Constraints


@dataclass(frozen=True)
class Parity:
    constraint: Any
    tolerance: float
    ratio: float | None
    compare: str
    intersectional: bool
    false_positive_cost: float
    false_negative_cost: float
    confidence: float | None
    ratio_slack: float = 0.0  # a ratio takes the place of the tolerance, except in Fairlearn's constraints

    @property
    def error_costs(self) -> tuple[float, float]:
        costs = (
            number("false_positive_cost", self.false_positive_cost, 0),
            number("false_negative_cost", self.false_negative_cost, 0),
        )
        if not sum(costs):
            raise ValueError("false_positive_cost and false_negative_cost cannot both be zero.")
        return costs

    @property
    def cost_scale(self) -> float:
        """The solver works with costs that average 1."""
        return sum(self.error_costs) / 2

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
        tolerance, scale = number("tolerance", self.tolerance, 0), self.cost_scale
        constraints = Constraints.parity(
            totals,
            self.constraint,
            tolerance if self.ratio is None else self.ratio_slack,
            ratio=self.ratio,
            compare=self.compare,
            error_costs=(self.false_positive_cost / scale, self.false_negative_cost / scale),
            views=[positions for _, positions in self._views(layout)],
            squares=squares,
        )
        return constraints if self.confidence is None else constraints.with_confidence(self.confidence)

    def screen(self, layout: Layout, totals: Array, squares: Array) -> None:
        room = self.tolerance if self.ratio is None else (1 - self.ratio) / 4
        for view, positions in self._views(layout):
            tables = np.zeros((len(view.groups), 2, len(view.strata), 2))
            np.add.at(tables, positions, np.moveaxis(np.array([totals, squares]), 2, 0))
            tables = np.moveaxis(tables, 0, 2)
            name_thin_groups(view, tables[0], tables[1], rates_of(self.constraint), room)
