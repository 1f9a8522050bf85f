"""Limits for a user's own metric, by seeded resampling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.functions import OwnMetric, Sample, rebuilt
from fairkernel.fairness.estimates import NORMAL

_FURTHEST_MULTIPLE = 2.0  # some hundred draws cannot show a further quantile, so limits beyond it are scaled from it
_FINE_ROWS = 2000  # so many rows hold any drawn shares to three decimals
_FEWEST_OF_A_LABEL = 30  # with fewer rows, the bootstrap's limits are too narrow to quote
_BOOTSTRAP_ALLOWANCE = (
    10  # the bootstrap misses tails, so its margins grow by this many parts in the rarer label's rows
)


class Draws(NamedTuple):
    """Values that the metric may have in the population: a set that leans low and one that leans high."""

    low: Array
    high: Array

    def limits(self, value: float, multiple: float) -> tuple[float, float]:
        if not (np.isfinite(self.low).any() and np.isfinite(self.high).any()):
            return -np.inf, np.inf
        reached = min(multiple, _FURTHEST_MULTIPLE)
        down = value - np.nanquantile(self.low, NORMAL.cdf(-reached), method="lower")
        up = np.nanquantile(self.high, NORMAL.cdf(reached), method="higher") - value
        return value - max(down, 0) * multiple / reached, value + max(up, 0) * multiple / reached


NO_DRAWS = Draws(np.empty(0), np.empty(0))


def _of_shares(metric: OwnMetric, weight: Array, value: float, is_weighted: bool) -> Callable[[Array], float]:
    """The metric as a function of the four cells' shares, by the cheapest rows that give its known value."""
    total = weight.sum()
    if is_weighted or (metric.takes_weights and np.isclose(metric(rebuilt(weight > 0, weight)), value, atol=0)):
        return lambda shares: metric(rebuilt(shares > 0, shares * total))
    ignores_size = total < _FINE_ROWS and np.isclose(metric(rebuilt(2 * weight)), value, atol=0) and value != 0
    n_rows = _FINE_ROWS if ignores_size else total
    return lambda shares: metric(rebuilt(np.rint(shares * n_rows)))


def cell_draws(
    metric: OwnMetric, weight: Array, squares: Array, value: float, is_weighted: bool, n_draws: int, seed: int
) -> Draws:
    """Dirichlet draws of the four cells, with one more row in the cell that lowers, or raises, the metric most.

    For a rate these give Clopper and Pearson's limits, so an empty cell does not look certain.
    """
    rng = np.random.default_rng(seed)
    evaluate = _of_shares(metric, weight, value, is_weighted)
    row_weights = np.divide(squares, weight, out=np.full(4, squares.sum() / weight.sum()), where=weight > 0)
    extra_rows = np.diag(row_weights)
    nudged = np.array([evaluate(cells / cells.sum()) for cells in weight + extra_rows])
    if np.isnan(nudged).all():
        return NO_DRAWS
    sides = []
    for cell in (np.nanargmin(nudged), np.nanargmax(nudged)):
        drawn = rng.gamma((weight + extra_rows[cell]) / row_weights, row_weights, size=(n_draws // 2, 4))
        sides.append(np.array([evaluate(cells / cells.sum()) for cells in drawn]))
    return Draws(*sides)


def row_draws(
    metric: OwnMetric, rows: Sample, value: float, frequencies: bool, design_effect: float, n_draws: int, seed: int
) -> Draws:
    """The bootstrap of rows. Each draw is also mirrored about the value, which allows for a biased metric.

    `design_effect` is the factor by which people with several rows raise the variance.
    """
    rng = np.random.default_rng(seed)
    weights = np.ones(len(rows.truth)) if rows.weights is None else rows.weights
    counts = weights if frequencies else np.ones(len(weights))
    fewest = np.bincount(rows.truth, counts, minlength=2).min() / design_effect
    if fewest < _FEWEST_OF_A_LABEL:
        return NO_DRAWS
    values = np.empty(n_draws)
    for draw in range(n_draws):
        times = rng.multinomial(round(counts.sum()), counts / counts.sum())
        taken = np.repeat(np.arange(len(times)), times) if rows.weights is None else np.flatnonzero(times)
        drawn_weights = None if rows.weights is None else (times * weights / counts)[taken]
        values[draw] = metric(Sample(rows.truth[taken], rows.outputs[taken], drawn_weights))
    offsets = (values - value) * np.sqrt(design_effect) * (1 + _BOOTSTRAP_ALLOWANCE / fewest)
    both = value + np.concatenate([offsets, -offsets])
    return Draws(both, both)
