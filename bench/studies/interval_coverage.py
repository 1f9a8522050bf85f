"""How often the 95% interval for the largest gap covers the true gap, by the size of the smaller groups."""

from collections.abc import Iterator

import numpy as np

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench.report import Record

LARGE_GROUP = 1000
SIZES = (1, 3, 8, 30, 100, 1000)
# The true rate of each group. The first is the large one.
RATES = {
    "equal, 2 groups": [0.5] * 2,
    "equal and rare, 2 groups": [0.03] * 2,
    "equal, 10 groups": [0.5] * 10,
    "gap of 0.2, 2 groups": [0.5, 0.3],
}


def _coverage(rates: list[float], size: int, n_audits: int) -> float:
    rng = np.random.default_rng(size)
    groups = np.repeat(np.arange(len(rates)), [LARGE_GROUP] + [size] * (len(rates) - 1))
    chances = np.array(rates)[groups]
    covered = 0
    for _ in range(n_audits):
        report = fk.assess(None, rng.random(len(groups)) < chances, sensitive_features=groups)
        low, high = report.interval("demographic_parity")
        covered += low <= max(rates) - min(rates) <= high
    return covered / n_audits


def run(options: Options) -> Iterator[Record]:
    n_audits = 100 if options.quick else 4000
    for size in SIZES:
        yield {"rows": size, **{title: _coverage(rates, size, n_audits) for title, rates in RATES.items()}}
