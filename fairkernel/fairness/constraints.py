"""A fair-learning problem: an objective and a list of limits, all linear in a model's mean output in each cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.cell_objective import CellObjective
from fairkernel.fairness.class_rates import ClassRate, class_rates
from fairkernel.fairness.criteria import SELECTION, rates_of
from fairkernel.fairness.error_costs import costs_by_true_class, read_error_costs
from fairkernel.fairness.limits import AgainstEveryone, Bound, Comparison, Limit, LossBound, Pairwise
from fairkernel.fairness.rates import RateBuilder, RateKey, RateSet, mean_losses
from fairkernel.fairness.sides import Sides
from fairkernel.lp.mixture import LimitRows
from fairkernel.support.arguments import choice, number

MAX_CELLS = 16_384  # a pool holds this many means for each of thousands of members
MAX_RATES = 4_096  # every member of the master LP holds two excesses for each

_COMPARISONS: dict[str, type[Comparison]] = {"pairwise": Pairwise, "overall": AgainstEveryone}


@dataclass(frozen=True, eq=False)
class Constraints:
    """What `solve_reduction` minimises, and under which limits. Build one with `parity` or `bounded_loss`.

    The limits cover m rates in all. Each rate has an upper and a lower side, so excesses and multipliers have shape
    (2, m). Arguments named `means` hold the mean output in each cell, as (n_cells,) or (k, n_cells).

    Attributes
    ----------
    objective : CellObjective
    limits : tuple of Limit
        At least one, of any kinds.
    tolerance : float
        The gap that comparisons allow, or the largest loss.
    margins : float or (m,) array
        Taken off the allowance of both sides of each rate.
    """

    objective: CellObjective
    limits: tuple[Limit, ...]
    tolerance: float
    margins: Array | float = 0.0

    @classmethod
    def parity(
        cls,
        totals: Any,
        constraint: str | Sequence[str] = "demographic_parity",
        tolerance: float | None = None,
        *,
        ratio: float | None = None,
        compare: str = "pairwise",
        error_costs: Any = None,
        views: Sequence[Array] | None = None,
        squares: Array | None = None,
        classes: Sequence[Any] | None = None,
    ) -> "Constraints":
        """Least error with `ratio * higher rate - lower rate <= tolerance`.

        Parameters
        ----------
        totals : (n_groups, n_classes) or (n_strata, n_groups, n_classes) array
            The weight in each cell. The last axis is the label. With more than two classes, or a matrix of
            `error_costs`, the oracle's tables get a first axis: the class that is chosen.
        constraint : str or sequence of str
            With "mean_score_parity" the oracle's tables get a first axis: decisions, then scores.
        tolerance : float, optional
            By default 0.01, or 0 with a `ratio`. One that is given with a ratio is a slack on it.
        ratio : float, optional
            None stands for 1.
        compare : {"pairwise", "overall"}
            Whether a group is compared with every other, or with everyone.
        error_costs : (float, float) or (n_classes, n_classes) array, optional
            Of a false positive and a false negative, or by the true and the chosen class. By default each is 1.
        views : sequence of (n_groups,) arrays, optional
            Each maps the groups to coarser ones, which are then compared in their place.
        squares : array like `totals`, optional
            The summed squared weight, if rows have unequal weights.
        classes : sequence, optional
            What messages call the classes. By default, their positions.
        """
        totals = checked_totals(totals)
        if totals.ndim not in (2, 3) or totals.shape[-1] < 2:
            raise ValueError(
                f"totals must have shape (groups, classes) or (strata, groups, classes); got {totals.shape}."
            )
        n_classes = totals.shape[-1]
        costs = _checked_costs(error_costs, n_classes)
        kinds = rates_of(constraint)
        outputs = ("decision", "score") if any(kind.of_scores for kind in kinds) else ("decision",)
        objective = CellObjective.of_costs(totals, costs, outputs)
        if objective.chooses_a_class:
            kinds = class_rates(kinds, range(n_classes) if classes is None else classes)
        table = totals.reshape(-1, *totals.shape[-2:])
        builder = RateBuilder(table, table if squares is None else squares.reshape(table.shape), objective.outputs)
        rates = builder.by_group(kinds, views)
        comparison = _COMPARISONS[choice("compare", compare, _COMPARISONS)]
        tolerance = number("tolerance", default_tolerance(ratio) if tolerance is None else tolerance, 0)
        ratio = 1.0 if ratio is None else number("ratio", ratio, 0, 1, "(]")
        return cls(objective, (comparison(rates, ratio),), tolerance)

    @classmethod
    def bounded_loss(cls, totals: Any, max_loss: float) -> "Constraints":
        """Least mean loss with each group's mean loss at most `max_loss`.

        Parameters
        ----------
        totals : array
            Each group's weight. The oracle receives a weight per group and returns each group's summed loss.
        max_loss : float
        """
        totals = checked_totals(totals)
        return cls(CellObjective.of_losses(totals), (LossBound(mean_losses(totals)),), number("max_loss", max_loss, 0))

    def with_tolerance(self, tolerance: float) -> "Constraints":
        return replace(self, tolerance=tolerance)

    def with_margins(self, margins: Array | float) -> "Constraints":
        """With these margins in place of the present ones."""
        return replace(self, margins=margins)

    def with_limits(self, *added: Limit) -> "Constraints":
        """With more limits after the present ones, and no margins."""
        return Constraints(self.objective, (*self.limits, *added), self.tolerance)

    def only(self, kept: Sequence[Limit]) -> "Constraints":
        """With some of the limits, which keep their margins. At least one of them must have rates."""
        spans = [(limit, span) for limit, span in self.spans if limit in kept]
        margins = np.broadcast_to(self.margins, len(self))
        limits = tuple(limit for limit, _ in spans)
        return replace(self, limits=limits, margins=np.concatenate([margins[span] for _, span in spans]))

    def require_solvable(self) -> None:
        """Raise ValueError for a problem too large to solve. One of any size can be measured."""
        advice = "Bin sensitive_features or control_features more coarsely."
        if self.objective.chooses_a_class:
            advice += " Or merge classes: equalized odds has a rate for every two of them in every group."
        n_cells = self.totals.size // len(self.outputs)
        if n_cells > MAX_CELLS:
            raise ValueError(
                f"Strata times groups times labels make {n_cells:,} cells, past the limit of {MAX_CELLS:,} "
                f"for mitigation. {advice}"
            )
        if len(self) > MAX_RATES:
            raise ValueError(f"The constraint covers {len(self):,} rates, past the limit of {MAX_RATES:,}. {advice}")

    # The objective

    @property
    def outputs(self) -> tuple[str, ...]:
        """What has a mean in each cell: ("decision",), ("decision", "score"), ("loss",) or each class's choice."""
        return self.objective.outputs

    @property
    def totals(self) -> Array:
        """The weight in each cell, in the shape that the oracle sees."""
        return self.objective.totals

    @property
    def unit_costs(self) -> Array:
        """The error that one unit of weight adds when it is selected, shaped like `totals`."""
        return self.objective.unit_costs

    @property
    def error_prices(self) -> Array:
        return self.objective.prices

    def errors(self, means: Array) -> Array:
        return np.asarray(means @ self.objective.prices + self.objective.offset)

    def constant_means(self) -> Array:
        """The classifiers that decide the same for everyone, which need not meet the limits. A loss has none."""
        return self.objective.constant_means()

    # The rates

    @cached_property
    def rate_set(self) -> RateSet:
        return RateSet.joined([limit.rates for limit in self.limits])

    def __len__(self) -> int:
        return len(self.rate_set)

    @property
    def sizes(self) -> Array:
        """(m,): each rate's effective number of rows."""
        return self.rate_set.sizes

    @property
    def keys(self) -> list[RateKey]:
        return self.rate_set.keys

    @property
    def uses_labels(self) -> bool:
        """Whether any rate depends on the rows' labels, as all but the selection rate do."""
        return any(key.kind.family != SELECTION for key in self.keys)

    def rates(self, means: Array) -> Array:
        """(..., m + n_events): the rates, and then each event's overall rate."""
        return self.rate_set.at(means)

    def room(self, typical_rate: float) -> Array:
        """(m,): how far its limit lets each rate stray, if rates are about this large."""
        rooms = [limit.room(self.tolerance, typical_rate) for limit in self.limits]
        return np.repeat(rooms, [len(limit.rates) for limit in self.limits])

    @cached_property
    def spans(self) -> list[tuple[Limit, slice]]:
        """Each limit that has any rates, with their positions among all."""
        spans = []
        first = 0
        for limit in self.limits:
            if len(limit.rates):
                spans.append((limit, slice(first, first + len(limit.rates))))
            first += len(limit.rates)
        return spans

    def overall_rates(self, means: Array) -> dict[str, Any]:
        """The rates over all rows that have a bound: by name, and then by class if each has its own."""
        found: dict[str, Any] = {}
        for bound in filter(attrgetter("is_overall"), self.bounds):
            kind = bound.rates.keys[0].kind
            value = float(bound.rates.at(means)[0].clip(0, 1))
            if isinstance(kind, ClassRate) and kind.chosen is not None:
                found.setdefault(kind.family.name, {})[kind.label] = value
            else:
                found[kind.name] = value
        return found

    # The limits

    @cached_property
    def bounds(self) -> list[Bound]:
        """The limits that hold rates to a fixed range. Unlike comparisons, they may be out of any model's reach."""
        return [limit for limit, _ in self.spans if isinstance(limit, Bound)]

    @cached_property
    def _criterion(self) -> "Constraints | None":
        """The other limits alone, if there are both bounds and others."""
        others = tuple(limit for limit in self.limits if not isinstance(limit, Bound))
        return Constraints(self.objective, others, self.tolerance) if others and self.bounds else None

    @cached_property
    def sides(self) -> Sides:
        sides = self._sides_at(self.tolerance)
        return replace(sides, allowances=sides.allowances - self.margins)

    @cached_property
    def _exact_sides(self) -> Sides:
        return self._sides_at(tolerance=0.0)

    def _sides_at(self, tolerance: float) -> Sides:
        parts = [limit.side_arrays(tolerance) for limit in self.limits]
        return Sides.joined(parts, [limit.rates for limit in self.limits])

    def excesses(self, means: Array) -> Array:
        """(..., 2, m): how far each side is broken. A pair's excess is one upper plus one lower side."""
        if self._excess_slopes is None:
            return self.sides.excesses(self.rates(means))
        shape = (*means.shape[:-1], 2, len(self))
        return np.asarray((means @ self._excess_slopes).reshape(shape) + self._excesses_at_zero)

    @cached_property
    def _excess_slopes(self) -> Array | None:
        """(n_cells, 2 m): the excesses per unit of each cell's mean, if the rates are few enough to be dense."""
        by_cell = self.rate_set.by_cell
        if not isinstance(by_cell, np.ndarray):
            return None
        return replace(self.sides, allowances=np.zeros(1)).excesses(by_cell).reshape(len(by_cell), -1)

    def worst_excess(self, means: Array) -> Array:
        """(...): at most 0 if every limit is met."""
        return self.sides.worst(self.excesses(means))

    def violation(self, means: Array) -> float:
        """The largest gap, `ratio * higher - lower`, or loss; with bounds alone, the distance outside. At least 0."""
        if self._criterion is not None:
            return self._criterion.violation(means)
        sides = self._exact_sides
        return max(float(sides.worst(sides.excesses(self.rates(means)))), 0.0)

    def worst_ratio(self, means: Array) -> float:
        """The smallest ratio of a rate to one that it is compared with. NaN if there is none, or all are 0."""
        ratios = [limit.ratios(limit.rates.at(means)) for limit, _ in self.spans if isinstance(limit, Comparison)]
        return float(np.fmin.reduce(np.concatenate([[np.nan], *ratios])))

    def violation_interval(self, means: Array, level: float = 0.95) -> tuple[float, float]:
        """An interval for the population's `violation`."""
        if self._criterion is not None:
            return self._criterion.violation_interval(means, level)
        own_level = self.level_per_limit(level)
        ends = [limit.violation_interval(limit.rates.at(means), own_level) for limit, _ in self.spans]
        return max((low for low, _ in ends), default=0.0), max((high for _, high in ends), default=0.0)

    def level_per_limit(self, level: float) -> float:
        """The level at which a statement on each limit makes all hold at `level` (Bonferroni)."""
        return level if len(self.spans) <= 1 else 1 - (1 - level) / len(self.spans)

    def lp_rows(self) -> LimitRows:
        return self.sides.lp_rows(self.rate_set)

    # The Lagrangian

    def multiplier_prices(self, multipliers: Array) -> Array:
        """(n_cells,): what the multipliers add to the Lagrangian per unit of each cell's mean."""
        if self._excess_slopes is not None:
            return np.asarray(self._excess_slopes @ multipliers.ravel())
        return np.asarray(self.rate_set.by_cell @ self.sides.rate_prices(multipliers, self.rate_set.n_events))

    def lagrangian_prices(self, multipliers: Array) -> Array:
        """(n_cells,): the Lagrangian per unit of each cell's mean."""
        return np.asarray(self.error_prices + self.multiplier_prices(multipliers))

    def lagrangian_offset(self, multipliers: Array) -> Array:
        """The part of the Lagrangian that no cell mean changes, for multipliers (..., 2, m)."""
        return np.asarray(self.objective.offset + (multipliers * self._excesses_at_zero).sum(axis=(-2, -1)))

    @cached_property
    def _excesses_at_zero(self) -> Array:
        return self.sides.excesses(self.rate_set.offsets)

    def within(self, multipliers: Array, bound: float) -> Array:
        """The multipliers, scaled down if their total is above the bound."""
        total = self.sides.multiplier_total(multipliers)
        return multipliers if total <= bound else multipliers * (bound / total)

    def reduced(self, multipliers: Array) -> Array:
        """Smaller multipliers that give the same prices, and so a higher Lagrangian."""
        reduced = np.empty_like(multipliers)
        for limit, span in self.spans:
            reduced[:, span] = limit.reduced(multipliers[:, span])
        return reduced


def default_tolerance(ratio: float | None) -> float:
    """A ratio is the whole limit, so it gets no slack."""
    return 0.01 if ratio is None else 0.0


def _checked_costs(error_costs: Any, n_classes: int) -> Array:
    if error_costs is None:
        return np.ones(2) if n_classes == 2 else costs_by_true_class(np.ones(n_classes))
    is_pair = n_classes == 2 and np.shape(error_costs) == (2,)
    return np.array(error_costs, float) if is_pair else read_error_costs(error_costs, range(n_classes))


def checked_totals(totals: Any) -> Array:
    table = np.array(totals, float)
    if not (np.isfinite(table).all() and (table >= 0).all() and table.sum() > 0):
        raise ValueError("totals must be finite, not negative and not all zero.")
    return table
