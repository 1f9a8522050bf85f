"""The post-processor and the reduction with rates from risks and from counts, on new_people's kept-aside cases.

Risks are the default of both, wherever they have folds.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any
from unittest.mock import patch

import pandas as pd
from joblib import Parallel, delayed

import fairkernel as fk
from bench.methods import Options
from bench.studies import new_people
from fairkernel.bench.report import Record

N_DRAWS = 6
MOST_ROWS = 12_000  # the reduction of a booster takes about 20 plain fits


class CountingPostprocessor(fk.FairPostprocessor):
    def _solve(self, *arguments: Any) -> Any:
        with patch("fairkernel.postprocessing.sources.with_risks", lambda measured, *_, **__: measured):
            return super()._solve(*arguments)


class CountingReduction(fk.ExponentiatedGradient):
    def _problem(self, *arguments: Any) -> Any:
        problem = super()._problem(*arguments)
        return replace(problem, plan=replace(problem.plan, suits_risks=False))


KINDS = {
    "post-processor": CountingPostprocessor,
    "post-processor, risks": fk.FairPostprocessor,
    "reduction": CountingReduction,
    "reduction, risks": fk.ExponentiatedGradient,
}


def run_one(*arguments: Any) -> Record:
    new_people.METHODS |= {name: partial(new_people.ours, kind=kind) for name, kind in KINDS.items()}
    return new_people.run_one(*arguments)


def run(options: Options) -> Iterator[Record]:
    if options.data is None:
        options.skipped["every case"] = "needs --data"
        return
    cases = [case for case in new_people.KEPT_ASIDE if case.criterion != new_people.PARITY and case.rows <= MOST_ROWS]
    seeds = range(new_people.FIRST_SEED, new_people.FIRST_SEED + N_DRAWS)
    tasks = product(cases[: 1 if options.quick else None], ["logistic", "LightGBM"], seeds, ["plain", *KINDS])
    runs = Parallel(n_jobs=-1)(delayed(run_one)(*task, options.data) for task in tasks)
    yield from new_people.summaries(pd.DataFrame(runs), "reduction")
