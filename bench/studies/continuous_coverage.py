"""How often the 95% intervals of regression metrics and of `score_distribution` cover the truth."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from scipy.stats import norm

import fairkernel as fk
from bench.methods import Options
from fairkernel.arrays import Array
from fairkernel.bench.report import Record

SIZES = (5, 30, 100, 500)
METRICS = ("mean_prediction", "mean_error", "mean_absolute_error", "mean_squared_error")  # the root covers as the last
Shapes = dict[str, Callable[[np.random.Generator, int], Array]]
TUNED: Shapes = {
    "normal": lambda rng, n: rng.normal(size=n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "Student, 5 degrees": lambda rng, n: rng.standard_t(5, n),
    "negative gamma, shape 0.3": lambda rng, n: -rng.gamma(0.3, size=n),
    "a twentieth five times as wide": lambda rng, n: rng.normal(size=n) * np.where(rng.random(n) < 0.05, 5, 1),
}
# The limits were not tuned to these shapes and sizes.
HELD_ASIDE_SIZES = (10, 20, 50, 200)
HELD_ASIDE: Shapes = {
    "Laplace": lambda rng, n: rng.laplace(size=n),
    "Weibull, shape 0.7": lambda rng, n: rng.weibull(0.7, n),
    "Lomax, shape 5": lambda rng, n: rng.pareto(5, n),
    "Student, 4 degrees": lambda rng, n: rng.standard_t(4, n),
    "Gumbel": lambda rng, n: rng.gumbel(size=n),
    "centred negative Wald": lambda rng, n: 1 - rng.wald(1, 1, n),
    "a tenth three times as wide": lambda rng, n: rng.normal(size=n) * np.where(rng.random(n) < 0.1, 3, 1),
    "a fiftieth six times as wide": lambda rng, n: rng.normal(size=n) * np.where(rng.random(n) < 0.02, 6, 1),
    "3% shifted by six": lambda rng, n: rng.normal(size=n) + 6 * (rng.random(n) < 0.03),
}
ERRORS = TUNED | HELD_ASIDE
WEIGHTS = ("none", "lognormal", "heavy on large values")
POPULATION = 1_000_000
# Each group's mean. The first group has 1,000 rows.
SHIFTS = {"equal, 2 groups": [0.0] * 2, "equal, 10 groups": [0.0] * 10, "apart, 3 groups": [0.0, 0.5, 1.0]}


def _sample(rng: np.random.Generator, errors: str, weights: str, n_rows: int) -> tuple[Array, Array | None]:
    """Rows whose weighted distribution is that of `errors`."""
    if weights != "heavy on large values":
        return ERRORS[errors](rng, n_rows), None if weights == "none" else rng.lognormal(size=n_rows)
    values = ERRORS[errors](rng, 2 * n_rows + 100)
    # The largest fifth is sampled a quarter as often.
    is_large = np.abs(values) > np.quantile(np.abs(ERRORS[errors](np.random.default_rng(0), 500)), 0.8)
    kept = np.flatnonzero(~is_large | (rng.random(len(values)) < 0.25))[:n_rows]
    return values[kept], np.where(is_large[kept], 2.0, 0.5)


def _regression(values: Array, weights: Array | None, groups: Array, strata: Array | None = None) -> fk.Report:
    rows = {"sensitive_features": groups, "control_features": strata, "sample_weight": weights}
    return fk.assess(np.zeros(len(values)), values, task="regression", **rows)


def _group_coverage(errors: str, n_runs: int, *, is_alone: bool) -> Iterator[Record]:
    """Each run is a group of one report. Small groups borrow everyone's variance, which is no help to one alone."""
    rng = np.random.default_rng(0)
    population = _regression(ERRORS[errors](rng, POPULATION), None, np.zeros(POPULATION, int))
    for weights, size in product(WEIGHTS, SIZES if errors in TUNED else HELD_ASIDE_SIZES):
        values, row_weights = _sample(rng, errors, weights, size * n_runs)
        groups = np.arange(n_runs).repeat(size)
        if is_alone:  # one heavy row in a last group leaves almost no variance to borrow
            values = np.append(values, 0)
            row_weights = np.append(np.ones(len(groups)) if row_weights is None else row_weights, 1e9 + 0.5)
            groups = np.append(groups, n_runs)
        report = _regression(values, row_weights, groups)
        record: Record = {"values": errors + (", alone" if is_alone else ""), "weights": weights, "rows": size}
        for name in METRICS:
            low, high = report.group_intervals(name)[:n_runs].T
            truth = population.overall(name)
            record[name] = float(np.mean((low <= truth) & (truth <= high)))
        yield record


def _gap_coverage(errors: str, weights: str, size: int, n_runs: int) -> Record:
    """Two groups from one population, of which one has 1,000 rows."""
    rng = np.random.default_rng(size)
    groups = np.repeat([0, 1], [1000, size])
    reports = [_regression(*_sample(rng, errors, weights, len(groups)), groups) for _ in range(n_runs)]
    covered = {name: float(np.mean([report.interval(name)[0] == 0 for report in reports])) for name in METRICS}
    return {"values": f"{errors}, a gap of zero", "weights": weights, "rows": size, **covered}


def _distance_coverage(case: str, weights: str, size: int, n_runs: int) -> Record:
    rng = np.random.default_rng(size)
    shifts = np.array(SHIFTS[case])
    shares = np.array([1000] + [size] * (len(shifts) - 1))
    groups = np.arange(len(shifts)).repeat(shares)
    curves = norm.cdf(np.linspace(-4, 5, 2000)[:, None] - shifts)
    everyone = np.average(curves, axis=1, weights=shares)[:, None]
    truths = {"pairwise": np.ptp(curves, axis=1).max(), "overall": np.abs(curves - everyone).max().round(12)}
    covered = dict.fromkeys(truths, 0)
    for _ in range(n_runs):
        values, row_weights = _sample(rng, "normal", weights, len(groups))
        report = _regression(values + shifts[groups], row_weights, groups)
        for compare, truth in truths.items():
            low, high = report.interval("score_distribution", compare=compare)
            covered[compare] += low <= truth <= high
    distances = {f"distance, {compare}": count / n_runs for compare, count in covered.items()}
    return {"values": case, "weights": weights, "rows": size, **distances}


def run(options: Options) -> Iterator[Record]:
    for is_alone, errors in product((False, True), ERRORS):
        yield from _group_coverage(errors, 40 if options.quick else 2000, is_alone=is_alone)
    n_runs = 5 if options.quick else 300
    for weights, size in product(WEIGHTS, SIZES):
        yield _gap_coverage("lognormal", weights, size, n_runs)
    for case, weights, size in product(SHIFTS, WEIGHTS, SIZES):
        yield _distance_coverage(case, weights, size, n_runs)
