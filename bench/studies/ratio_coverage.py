"""How often the 95% interval of `disparities` covers the true ratio, by the size of the smaller groups.

Each figure is that of the group that is covered least often.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench.report import Record

SIZES = (5, 10, 30, 200)
N_STRATA = 4


class Case(NamedTuple):
    rates: list[float]  # the true rate of each group
    reference: int | None = 0
    first_size: int | None = 1000  # None if the first group is as small as the others
    design: str = "plain"


CASES = {
    "named": Case([0.5, 0.4, 0.1]),
    "named, rare": Case([0.05, 0.02, 0.1], first_size=None),
    "highest of 10": Case([0.3] * 10, reference=None, first_size=None),
    "highest, one large": Case([0.5, 0.5, 0.45, 0.4, 0.1], reference=None),
    "strata": Case([0.5, 0.4, 0.1], design="strata"),
    "weights": Case([0.5, 0.4, 0.1], design="weights"),
    "mean score": Case([0.2, 0.16, 0.05], design="scores"),
    "absolute error": Case([1.0, 0.8, 1.5], design="errors"),
}


def _disparities(case: Case, groups: np.ndarray, rng: np.random.Generator) -> dict:
    chances = np.array(case.rates)[groups]
    rows = {"sensitive_features": groups}
    if case.design == "scores":
        report = fk.assess(y_score=rng.beta(1, 1 / chances - 1), **rows)
        return report.disparities("mean_score", case.reference)
    if case.design == "errors":
        report = fk.assess(np.zeros(len(groups)), rng.laplace(0, chances), task="regression", **rows)
        return report.disparities("mean_absolute_error", case.reference)
    if case.design == "strata":  # groups lie in different strata, and the ratios are the same in each
        rows["control_features"] = rng.binomial(N_STRATA - 1, np.where(groups == 0, 0.6, 0.4))
        chances = chances * np.linspace(0.3, 1.7, N_STRATA)[rows["control_features"]]
    if case.design == "weights":
        rows["sample_weight"] = rng.lognormal(size=len(groups))
    return fk.assess(None, rng.random(len(groups)) < chances, **rows).disparities(reference=case.reference)


def coverage(case: Case, size: int, n_audits: int) -> float:
    rng = np.random.default_rng(size)
    rates = np.array(case.rates)
    groups = np.repeat(np.arange(len(rates)), [case.first_size or size] + [size] * (len(rates) - 1))
    covered = np.zeros(len(rates))
    judged = np.zeros(len(rates))
    for _ in range(n_audits):
        with warnings.catch_warnings(action="ignore", category=fk.FairnessWarning):  # a reference's rate may be zero
            table = _disparities(case, groups, rng)
        truth = rates / rates[table["is_reference"]]
        judged += ~table["is_reference"]
        covered += ~table["is_reference"] & (table["ratio_low"] <= truth) & (truth <= table["ratio_high"])
    return float((covered[judged > 0] / judged[judged > 0]).min())


def run(options: Options) -> Iterator[Record]:
    n_audits = 25 if options.quick else 500
    for size in SIZES:
        yield {"rows": size, **{title: coverage(case, size, n_audits) for title, case in CASES.items()}}
