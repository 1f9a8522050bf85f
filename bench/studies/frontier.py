"""Twenty tolerances from one pool, against solving each by itself, on Adult."""

from collections.abc import Iterator
from itertools import product

import numpy as np

import fairkernel as fk
from bench import problems
from bench.methods import Options
from bench.methods.reduction import LEARNERS
from fairkernel.bench.report import Record


def run(options: Options) -> Iterator[Record]:
    problem, tolerances = problems.load("adult", None), np.linspace(0.01, 0.2, 20)
    for learner, n_groups, criterion in product(
        ("logistic", "tree"), (2, 10), ("demographic_parity", "equalized_odds")
    ):
        train, _ = problem.split(n_groups)
        data, rows = (train.X, train.y), {"sensitive_features": train.groups}
        curve = fk.frontier(
            LEARNERS[learner], *data, constraint=criterion, tolerances=tolerances, validation=None, **rows
        )
        alone = [
            fk.ExponentiatedGradient(LEARNERS[learner], criterion, limit, validation=None).fit(*data, **rows)
            for limit in tolerances
        ]
        extra = curve.errors - [model.error_ for model in alone]
        labels = {"model": learner, "groups": n_groups, "criterion": criterion}
        yield labels | {
            "fits": curve.n_fits,
            "tightest alone": alone[0].n_fits_,
            "most extra error": float(extra.max()),
            "least": float(extra.min()),
        }
