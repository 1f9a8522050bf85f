"""A fair-learning problem as linear functions of a classifier's mean decision in each cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.fairness.criteria import COMPARISONS, Rate, rates_of
from fairkernel.fairness.rates import assemble, check_rate_count, rate_rows
from fairkernel.fairness.uncertainty import gap_interval
from fairkernel.lp.highs import Entries
from fairkernel.lp.mixture import Limits
from fairkernel.support.arguments import choice, number

MAX_CELLS = 16_384


@dataclass(frozen=True, eq=False)
class Constraints:
    """What `solve_reduction` minimises, and under which limits. Build one with `parity` or `bounded_loss`.

    There are m constrained rates. Each belongs to an event, the set of rates that it is compared with, and has
    an upper and a lower side, so excesses and multipliers have shape (2, m).
    """

    totals: Array  # the weight in each cell, in the shape that the oracle sees
    unit_costs: Array  # the error that one unit of weight adds when it is selected
    total_weight: float
    error_offset: float
    matrix: Any  # (m + n_events, n_cells): cell means to the rates, then to each event's overall rate
    offsets: Array
    events: Array
    masses: Array  # each rate's share of all the weight
    sizes: Array  # each rate's effective number of rows
    keys: list[tuple[Rate, int, int, int]]  # each rate's kind, view, stratum and group within the view
    compare: str  # "pairwise", "overall", or "zero" for losses, which are bounded and not compared
    tolerance: float
    ratio: float = 1.0
    margins: Array | float = 0.0  # taken off the tolerance for each rate

    @classmethod
    def parity(
        cls,
        totals: Any,
        constraint: str | Sequence[str] = "demographic_parity",
        tolerance: float = 0.01,
        *,
        ratio: float | None = None,
        compare: str = "pairwise",
        error_costs: tuple[float, float] = (1.0, 1.0),
        views: Sequence[Array] | None = None,
        squares: Array | None = None,
    ) -> "Constraints":
        """Least error with `ratio * higher rate - lower rate <= tolerance`.

        `totals[group, label]` or `totals[stratum, group, label]` is the weight in each cell, and `squares` the
        summed squared weight if rows have unequal weights. `error_costs` are those of a false positive and a
        false negative. Each of `views` maps the groups to coarser ones, which are then compared in their place.
        With `mean_score_parity` the oracle's tables get a first axis: decisions, then scores.
        """
        totals = _checked_totals(totals)
        if totals.ndim not in (2, 3) or totals.shape[-1] != 2:
            raise ValueError(f"totals must have shape (groups, 2) or (strata, groups, 2); got {totals.shape}.")
        kinds, table = rates_of(constraint), totals.reshape(-1, *totals.shape[-2:])
        views = [np.arange(table.shape[1])] if views is None else views
        parts = [
            rate_rows(kind, view_number, view, table, table if squares is None else squares.reshape(table.shape))
            for kind in kinds
            for view_number, view in enumerate(views)
        ]
        false_positive, false_negative = error_costs
        unit_costs = np.broadcast_to([false_positive, -false_negative], totals.shape).astype(float)
        total_weight, missed = float(totals.sum()), false_negative * float(table[..., 1].sum())
        if any(kind.of_scores for kind in kinds):
            totals, unit_costs = np.stack([totals, totals]), np.stack([unit_costs, 0 * unit_costs])
        return cls(
            totals,
            unit_costs,
            total_weight,
            missed / total_weight,
            *assemble(parts, totals.size, total_weight),
            choice("compare", compare, COMPARISONS),
            number("tolerance", tolerance, 0),
            1.0 if ratio is None else number("ratio", ratio, 0, 1, "(]"),
        )

    @classmethod
    def bounded_loss(cls, totals: Any, max_loss: float) -> "Constraints":
        """Least mean loss with each group's mean loss at most `max_loss`. `totals` is each group's weight.

        The oracle receives a weight per group and returns each group's summed loss.
        """
        totals = _checked_totals(totals)
        present = np.flatnonzero(totals)
        m, weights = len(present), totals.ravel()[present]
        check_rate_count(m)
        matrix = csr_array((np.ones(m), (np.arange(m), present)), shape=(m + 1, totals.size))
        return cls(
            totals,
            np.ones_like(totals),
            float(totals.sum()),
            0.0,
            matrix,
            np.zeros(m + 1),
            np.zeros(m, np.int64),
            weights / weights.sum(),
            weights,
            [],
            "zero",
            number("max_loss", max_loss, 0),
        )

    def __len__(self) -> int:
        return len(self.events)

    @property
    def n_events(self) -> int:
        return len(self.offsets) - len(self)

    @property
    def pairs(self) -> Array:
        """The events as the kernels take them: empty unless rates are compared pairwise."""
        return self.events if self.compare == "pairwise" else self.events[:0]

    @cached_property
    def shares(self) -> Array:
        return self.masses / np.bincount(self.events, self.masses)[self.events]

    @cached_property
    def error_prices(self) -> Array:
        return np.asarray((self.unit_costs * self.totals).ravel() / self.total_weight)

    def errors(self, means: Array) -> Array:
        """`means` is (n_cells,) or (k, n_cells), here and below."""
        return np.asarray(means @ self.error_prices + self.error_offset)

    def rates(self, means: Array) -> Array:
        return np.asarray((self.matrix @ means.T).T + self.offsets)

    @cached_property
    def _allowances(self) -> Array:
        lower = {"pairwise": 0.0, "overall": self.tolerance, "zero": 1.0}[self.compare]
        return np.asarray(np.array([[self.tolerance], [lower]]) - self.margins + np.zeros(len(self)))

    def excesses(self, means: Array) -> Array:
        """How far each side is past its limit. Pairwise, a pair's excess is one upper plus one lower side."""
        rates, m = self.rates(means), len(self)
        own = rates[..., :m]
        overall = rates[..., m + self.events] if self.compare == "overall" else 0.0
        sides = np.concatenate([self.ratio * own - overall, self.ratio * overall - own], axis=-1)
        return np.asarray(sides.reshape(*own.shape[:-1], 2, m) - self._allowances)

    @cached_property
    def _excesses_of_nobody(self) -> Array:
        return self.excesses(np.zeros(self.totals.size))

    def lagrangian_offset(self, multipliers: Array) -> Array:
        """The part of the Lagrangian that no cell mean changes."""
        return np.asarray(self.error_offset + (multipliers * self._excesses_of_nobody).sum(axis=(-2, -1)))

    @cached_property
    def _untolerant(self) -> "Constraints":
        return replace(self, tolerance=0.0, margins=0.0)

    def worst_excess(self, means: Array) -> Array:
        excesses = self.excesses(means)
        if self.compare == "pairwise" and len(self):
            starts = np.flatnonzero(np.diff(self.events, prepend=-1))
            return np.asarray(np.maximum.reduceat(excesses, starts, axis=-1).sum(axis=-2).max(axis=-1))
        return np.asarray(excesses.max(axis=(-2, -1), initial=-np.inf))

    def violation(self, means: Array) -> float:
        """The largest gap, or with a ratio the largest `ratio * higher - lower`, and at least 0."""
        return max(float(self._untolerant.worst_excess(means)), 0.0)

    def violation_interval(self, means: Array, level: float = 0.95) -> tuple[float, float]:
        rates = np.clip(self.rates(means)[: len(self)], 0, 1)
        return gap_interval(rates, self.sizes, self.shares, self.events, self.compare, level, 400, 0, self.ratio)

    def multiplier_prices(self, multipliers: Array) -> Array:
        """What the multipliers add to the Lagrangian per unit of each cell's mean."""
        upper, lower = multipliers
        overall = np.bincount(self.events, self.ratio * lower - upper, self.n_events) * (self.compare == "overall")
        on_rates = np.concatenate([self.ratio * upper - lower, overall])
        return np.asarray(self._transposed @ on_rates)

    @cached_property
    def _transposed(self) -> Any:
        return self.matrix.T

    def cell_costs(self, prices: Array) -> Array:
        """The Lagrangian's cost of selecting one unit of weight in each cell, given the multipliers' prices."""
        added = prices.reshape(self.totals.shape) * self.total_weight / np.where(self.totals > 0, self.totals, np.inf)
        return np.asarray(self.unit_costs + added)

    def multiplier_total(self, multipliers: Array) -> float:
        """The sum that `bound` limits. Pairwise, each pair shows up on both sides."""
        return float(multipliers.sum()) / (2 if self.compare == "pairwise" else 1)

    def within(self, multipliers: Array, bound: float) -> Array:
        total = self.multiplier_total(multipliers)
        return multipliers if total <= bound else multipliers * (bound / total)

    def leanest(self, multipliers: Array) -> Array:
        """The smallest multipliers that give the same cell costs, and so the highest Lagrangian for them."""
        if self.ratio != 1 or self.compare == "zero":
            return multipliers
        net = multipliers[0] - multipliers[1]
        if self.compare == "overall":
            # Adding a multiple of the shares to an event changes no cost. The best is a weighted median.
            shares = self.shares
            order = np.lexsort((net / shares, self.events))
            medians = order[np.searchsorted(np.cumsum(shares[order]), np.arange(self.n_events) + 0.5 - 1e-9)]
            net = net - shares * (net / shares)[medians][self.events]
        return np.maximum([net, -net], 0.0)

    def constant_means(self) -> Array:
        """The classifiers that select nobody and everybody. A loss has no such free members."""
        return np.outer([] if self.compare == "zero" else [0.0, 1.0], np.ones(self.totals.size))

    def limits(self) -> Limits:
        """The sides as LP rows. One helper per event, its lowest or its overall rate, keeps them linear in size."""
        m, n_cells, overall = len(self), self.totals.size, self.compare == "overall"
        rows = np.repeat(np.arange(len(self.offsets)), np.diff(self.matrix.indptr))
        own = rows < m
        cells, values = self.matrix.indices, self.matrix.data
        pieces = [(rows[own], cells[own], self.ratio * values[own]), (m + rows[own], cells[own], -values[own])]
        upper = (self._allowances + np.outer([-self.ratio, 1.0], self.offsets[:m])).ravel()
        lower, relaxed = np.full(2 * m, -np.inf), np.repeat([1.0, overall], m)
        if self.compare != "zero":
            factors = np.repeat([-1.0, self.ratio if overall else 1.0], m)
            pieces.append((np.arange(2 * m), n_cells + np.tile(self.events, 2), factors))
        if overall:
            events = np.arange(self.n_events)
            pieces.append((m + rows[~own], cells[~own], values[~own]))
            pieces.append((2 * m + events, n_cells + events, np.full(len(events), -1.0)))
            lower, upper = (np.concatenate([side, -self.offsets[m:]]) for side in (lower, upper))
        return Limits(Entries(*map(np.concatenate, zip(*pieces, strict=True))), lower, upper, relaxed, self.n_events)


def _checked_totals(totals: Any) -> Array:
    table = np.array(totals, float)
    if not (np.isfinite(table).all() and (table >= 0).all() and table.sum() > 0):
        raise ValueError("totals must be finite, not negative and not all zero.")
    if table.size > MAX_CELLS:
        raise ValueError(
            f"Strata times groups times labels make {table.size:,} cells, past the limit of {MAX_CELLS:,} "
            "for mitigation. Bin sensitive_features or control_features more coarsely."
        )
    return table
