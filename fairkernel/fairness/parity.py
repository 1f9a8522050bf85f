"""A user's fairness settings, applied to their groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.groups import Layout
from fairkernel.fairness.cell_objective import CellObjective
from fairkernel.fairness.constraints import Constraints, checked_totals
from fairkernel.fairness.criteria import Rate, rates_of
from fairkernel.fairness.error_costs import read_error_costs
from fairkernel.fairness.limits import AgainstGroup, Bound, Comparison
from fairkernel.fairness.ranges import Range, read_ranges
from fairkernel.fairness.rates import RateBuilder, RateKey
from fairkernel.fairness.screening import (
    name_absent_reference,
    name_skipped,
    name_thin_groups,
    name_thin_rates,
    rates_of_few_rows,
)
from fairkernel.fairness.views import View, reference_positions, views_of
from fairkernel.support.arguments import flag, number

_FINEST_PRECISION = 1e-5  # of the mean cost; the mixture's LP tells no finer gains apart
_SHARE_OF_CONSTANT = 0.02  # of a constant classifier's error, which is small when one label is rare
_TYPICAL_RATE = 0.25  # turns the room under a ratio into a gap, before any rate is known


def constant_error(constraints: Constraints) -> float:
    """The least error of deciding the same for everyone."""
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
    limits: Any = None
    group_limits: Any = None
    reference: Any = None
    cost_matrix: Any = None  # the setting `error_costs`
    classes: tuple[Any, ...] | None = None  # set by `ClassParity`
    skippable: frozenset[Rate] = frozenset()  # the kinds of rate that are not limited where only a few rows have them
    skipped: frozenset[RateKey] = frozenset()  # set by `without_few_rows`
    compares_few_rows: bool = False  # the same, if nothing would be left to compare without such rates

    @property
    def error_costs(self) -> Array:
        """Of a mistake on a negative and on a positive row."""
        given = {"false_positive_cost": self.false_positive_cost, "false_negative_cost": self.false_negative_cost}
        costs = np.array([1.0 if cost is None else number(name, cost, 0) for name, cost in given.items()])
        if not costs.any():
            raise ValueError("false_positive_cost and false_negative_cost cannot both be zero.")
        return costs

    @property
    def stated_costs(self) -> Any:
        """`error_costs` as an estimator reports them."""
        return tuple(self.error_costs.tolist())

    def priced(self, class_weights: Array, table: CellTable) -> "Parity":
        """With the learner's class weights (n_classes,) as the costs, unless the user gave some."""
        is_given = self.false_positive_cost is not None or self.false_negative_cost is not None
        costs = self.error_costs if is_given else class_weights
        scale = self._mean_cost(costs, table)
        return replace(self, false_positive_cost=float(costs[0]), false_negative_cost=float(costs[1]), cost_scale=scale)

    @staticmethod
    def _mean_cost(class_costs: Array, table: CellTable) -> float:
        class_totals = table.class_totals
        return float(class_costs @ class_totals / class_totals.sum()) or float(class_costs.mean())

    def with_pair_of_costs(self, outcomes: Array, in_order: Array) -> "Parity":
        """With a matrix of costs as the two settings. `outcomes` are no and yes, and `in_order` the same sorted."""
        if self.cost_matrix is None:
            return self
        if self.false_positive_cost is not None or self.false_negative_cost is not None:
            raise ValueError("Pass error_costs, or false_positive_cost and false_negative_cost, but not both.")
        classes = in_order.tolist()
        costs = read_error_costs(self.cost_matrix, classes)
        no, yes = map(classes.index, outcomes.tolist())
        return replace(self, false_positive_cost=costs[no, yes], false_negative_cost=costs[yes, no], cost_matrix=None)

    def solver_precision(self, precision: float, constraints: Constraints) -> float:
        """`precision` is in the units of the user's costs. It is tightened where every error is small."""
        scaled = max(precision / self.cost_scale, min(precision, _FINEST_PRECISION))
        return min(scaled, max(_SHARE_OF_CONSTANT * constant_error(constraints), _FINEST_PRECISION))

    @property
    def _compared_rates(self) -> list[Rate]:
        if self.constraint is None and not (self._overall_ranges or self._group_ranges):
            raise ValueError("constraint must be a criterion's name unless there are limits or group_limits; got None.")
        return [] if self.constraint is None else rates_of(self.constraint)

    @property
    def _screened_rates(self) -> list[Rate]:
        return self._compared_rates

    @property
    def _overall_ranges(self) -> list[Range]:
        return read_ranges("limits", self.limits, self.classes)

    @property
    def _group_ranges(self) -> list[Range]:
        return read_ranges("group_limits", self.group_limits, self.classes)

    @property
    def of_scores(self) -> bool:
        """It may be asked before the classes are known, and so before the limits can be read."""
        return self.constraint is not None and any(rate.of_scores for rate in self._compared_rates)

    def _views(self, layout: Layout) -> list[View]:
        return views_of(layout, flag("intersectional", self.intersectional))

    def constraints(self, table: CellTable) -> Constraints:
        """The problem on these cells, with errors in units of `cost_scale`."""
        # The checks, the choice of folds and the solver ask in turn, mostly about one table.
        for known, constraints in self._built:
            if known is table:
                return constraints
        constraints = self._constraints(table)
        self._built.append((table, constraints))
        return constraints

    @cached_property
    def _built(self) -> list[tuple[CellTable, Constraints]]:
        return []

    def _constraints(self, table: CellTable) -> Constraints:
        tolerance = number("tolerance", self.tolerance, 0)
        checked_confidence(self.confidence)
        error_costs = self.error_costs / self.cost_scale
        views = self._views(table.layout)
        if self._compared_rates:
            criterion = self._criterion(table, views, tolerance, error_costs)
        elif self.reference is not None or self.ratio is not None:
            raise ValueError("reference and ratio say how groups are compared, so they need a constraint.")
        else:
            criterion = Constraints(CellObjective.of_costs(checked_totals(table.totals), error_costs), (), tolerance)
        constraints = criterion.with_limits(*self._bounds(table, views, criterion.outputs))
        constraints.require_solvable()
        return constraints

    def _criterion(self, table: CellTable, views: list[View], tolerance: float, error_costs: Array) -> Constraints:
        constraints = Constraints.parity(
            table.totals,
            self.constraint,
            tolerance,
            ratio=self.ratio,
            compare=self.compare,
            error_costs=error_costs,
            views=[view.positions for view in views],
            squares=table.squares,
            classes=self.classes,
        )
        (comparison,) = constraints.limits
        assert isinstance(comparison, Comparison)
        if self.skipped:
            kinds = list(dict.fromkeys(key.kind for key in comparison.rates.keys))
            rates = self._builder(table, constraints.outputs).by_group(kinds, [view.positions for view in views])
            comparison = replace(comparison, rates=rates)
        wording = f"constraint={self.constraint!r}"
        if self.reference is not None:
            if self.compare != "pairwise":
                raise ValueError(f"Groups are compared with the reference alone, so drop compare={self.compare!r}.")
            groups = reference_positions(self.reference, table.layout, views)
            comparison = AgainstGroup(comparison.rates, comparison.ratio, groups=groups)
            wording += f" against reference={self.reference!r}"
        return replace(constraints, limits=(replace(comparison, wording=wording),))

    def _bounds(self, table: CellTable, views: list[View], outputs: tuple[str, ...]) -> list[Bound]:
        builder = self._builder(table, outputs)
        positions = [view.positions for view in views]
        bounds = [each.on(builder.overall([each.kind]), is_overall=True) for each in self._overall_ranges]
        for each in self._group_ranges:
            bounds.append(each.on(builder.by_group([each.kind], positions, compared=False), is_overall=False))
        return bounds

    def _builder(self, table: CellTable, outputs: tuple[str, ...]) -> RateBuilder:
        return RateBuilder(table.totals, table.squares, outputs, self.skipped)

    def without_few_rows(self, table: CellTable) -> "Parity":
        """Without the rates of a few rows, whose noise would decide for everyone. Every limit must keep some rate."""
        limits = self.constraints(table).limits
        by_group = [limit.rates for limit in limits if not (isinstance(limit, Bound) and limit.is_overall)]
        keys = [key for rates in by_group for key in rates_of_few_rows(rates) if key.kind.family in self.skippable]
        if not keys:
            return self
        eased = replace(self, skipped=frozenset(keys))
        left = eased.constraints(table)
        if self.constraint is not None and len(limits[0].rates) and not len(left.limits[0].rates):
            return replace(self, compares_few_rows=True)
        if len(left.spans) < len(self.constraints(table).spans):
            return self
        name_skipped([view.layout for view in self._views(table.layout)], keys)
        return eased

    def rate_sizes(self, table: CellTable) -> Array:
        """The effective rows behind each constrained rate."""
        return self.constraints(table).sizes

    def screen(self, table: CellTable) -> None:
        """Warn of groups that the limits cannot serve."""
        room = self.tolerance if self.ratio is None else _TYPICAL_RATE * (1 - self.ratio)
        compared = self._screened_rates
        bounded = [each.kind for each in self._group_ranges if each.kind not in compared]
        has_bounds = bool(self.limits or self.group_limits)
        views = self._views(table.layout)
        references = () if self.reference is None else reference_positions(self.reference, table.layout, views)
        for at, view in enumerate(views):
            totals = view.merged(table.totals)
            squares = view.merged(table.squares)
            if compared:
                name_thin_groups(view.layout, totals, squares, compared, room, has_bounds=has_bounds)
            name_thin_rates(view.layout, totals, squares, bounded, room)
            if references:
                name_absent_reference(view.layout, totals, compared, references[at])
