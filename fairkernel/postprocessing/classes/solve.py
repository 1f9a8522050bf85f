"""The least-cost rule for several classes under the limits: calibrate, find prices, and finish exactly."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.scored import ScoredRows
from fairkernel.fairness.confidence import better_constant, solve_confidently
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import SELECTION
from fairkernel.fairness.feasibility import require_met
from fairkernel.postprocessing.classes.bands import Bands, cheapest, keys_of
from fairkernel.postprocessing.classes.calibration import calibrated, fit_scalings
from fairkernel.postprocessing.classes.finish import best_shares, reach_of
from fairkernel.postprocessing.classes.measured import Placed, PlacedRows, as_tables
from fairkernel.postprocessing.classes.prices import CAREFUL, QUICK, fair_prices
from fairkernel.postprocessing.classes.rate_limits import RateLimits
from fairkernel.postprocessing.classes.rule import CostRule
from fairkernel.postprocessing.classes.smooth_dual import SmoothDual
from fairkernel.postprocessing.known_slots import without_groups
from fairkernel.reduction.search import ROUNDING
from fairkernel.support.threads import serial_blas

_TIE_BREAK = 1e-8  # added to the cost of each class over the one before, so that rounding never settles a tie
_ROWS_AGAINST_NOISE = 12  # in a band at least, where the LP could otherwise pick out single rows by their true cells
_NARROWEST_SHARE = 2e-4  # of a part's rows: narrower bands save no lottery worth having, and need more columns


class Solution(NamedTuple):
    rule: CostRule
    status: str
    means: Array
    plain_means: Array


class _Attempt(NamedTuple):
    rule: CostRule
    means: Array
    bands: Bands


def best_rule(logits: ScoredRows, constraints: Constraints, confidence: float | None) -> Solution:
    """`logits` has a column for each class, or without groups at prediction for each cell."""
    placed = PlacedRows.of(logits)
    with serial_blas():
        scalings = fit_scalings(placed)
        chances = placed.with_values(calibrated, scalings)
        plain = _plain_means(chances, constraints)
        solve = partial(_attempt, scalings, chances)
        best, tightened = solve_confidently(constraints, confidence, lambda: plain, solve)
    if (constant := better_constant(tightened, best.means)) is not None:
        tables = np.ones(best.rule.tables.shape)
        tables[:, constant] = 0.0
        return Solution(
            CostRule.without_bands(scalings, tables), "converged", constraints.constant_means()[constant], plain
        )
    if tightened.worst_excess(best.means) <= ROUNDING:
        return Solution(best.rule, "converged", best.means, plain)
    require_met(tightened, best.means, reach_of(best.bands, constraints.totals))
    return Solution(best.rule, "infeasible", best.means, plain)


def pooled_rule(logits: ScoredRows, constraints: Constraints) -> CostRule:
    """The least-cost rule for all of a stratum's rows together, with a part for each stratum."""
    scalings = fit_scalings(PlacedRows.of(without_groups(logits)))
    return CostRule.without_bands(scalings, _without_ties(as_tables(constraints.unit_costs[:, :, 0], len(scalings))))


def _attempt(scalings: Array, chances: PlacedRows, constraints: Constraints) -> _Attempt:
    limits = RateLimits.of(constraints)
    dual = SmoothDual(chances, constraints.unit_costs, limits)
    is_label_free = _is_label_free(chances, constraints)
    tables = _without_ties(dual.tables(fair_prices(dual, limits, QUICK if is_label_free else CAREFUL)))
    bands = Bands.of(chances, tables, _narrowest_band(chances, is_label_free))
    costs = bands.costs(as_tables(constraints.unit_costs, chances.n_parts))
    shares = best_shares(bands, costs, bands.costs(tables), limits)
    is_changed = shares[np.arange(len(shares)), cheapest(bands.edges[:, 0], shares.shape[1])] < 1
    rule = CostRule(scalings, tables, bands.edges[is_changed], shares[is_changed])
    return _Attempt(rule, _as_means((bands.true.T @ shares).T, constraints), bands)


def _without_ties(tables: Array) -> Array:
    return np.asarray(tables + _TIE_BREAK * np.arange(tables.shape[1])[:, None])


def _is_label_free(placed: PlacedRows, constraints: Constraints) -> bool:
    """A class's share of a known group is the same whatever the rows' labels, so there is no noise to follow."""
    knows_slots = placed.n_parts * len(constraints.outputs) == constraints.totals[0].size
    return knows_slots and all(key.kind.family == SELECTION for key in constraints.keys)


def _narrowest_band(placed: PlacedRows, is_label_free: bool) -> int:
    return max(1 if is_label_free else _ROWS_AGAINST_NOISE, int(_NARROWEST_SHARE * placed.n_rows / placed.n_parts))


def _plain_means(chances: PlacedRows, constraints: Constraints) -> Array:
    tables = _without_ties(as_tables(constraints.unit_costs, chances.n_parts))
    return _as_means(chances.total(_cheapest_sums, tables), constraints)


def _cheapest_sums(chances: Array, placed: Placed, tables: Array) -> Array:
    """The weight in each cell whose cheapest class is each one."""
    chosen = cheapest(keys_of(chances, placed.parts, tables), tables.shape[1])
    return np.bincount(chosen * tables[:, 0].size + placed.codes, placed.weights, tables.size)


def _as_means(sums: Array, constraints: Constraints) -> Array:
    """From the weight that each class gets in each cell to its share of the cell."""
    sums = sums.reshape(len(constraints.outputs), -1)
    totals = sums.sum(axis=0)
    return np.asarray(sums / np.where(totals > 0, totals, 1.0)).ravel()
