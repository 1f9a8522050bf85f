"""The post-processor and the reduction with rates from risks and from counts, on new_people's kept-aside cases.

Both train on the real labels. Risks are the post-processor's default, and a trial in the reduction.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import logit

import fairkernel as fk
from bench.methods import Options
from bench.studies import new_people
from fairkernel.bench.report import Record
from fairkernel.data.rows import Shard
from fairkernel.data.scored import ScoredRows
from fairkernel.learners.folds import split_rows
from fairkernel.learners.validation import Plan
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.training.risks import RiskTable

N_DRAWS = 6
MOST_ROWS = 12_000  # the reduction of a booster takes about 20 plain fits


def _spread(shard: Shard, scores: np.ndarray, scorer: CutoffClassifier) -> Shard:
    log_odds = logit(scores.clip(1e-7, 1 - 1e-7)) if scorer.method == "predict_proba" else scores
    table = RiskTable.fitted(ScoredRows.in_memory(shard.cells, log_odds))
    return replace(shard, cells=table.spread(shard.cells, log_odds))


class CountingPostprocessor(fk.FairPostprocessor):
    def _solve(self, *arguments: Any) -> Any:
        with patch("fairkernel.postprocessing.sources.with_risks", lambda measured, *_, **__: measured):
            return super()._solve(*arguments)


class Reduction(fk.ExponentiatedGradient):
    def _problem(self, *arguments: Any) -> Any:
        problem = super()._problem(*arguments)
        learner = problem.binary
        halves = Plan(problem.rows, split_rows(2, problem.rows, 0, "halves"), partial(learner.part, problem.rows))
        scorers, by_half = halves.out_of_fold(learner.fit_own, CutoffClassifier.scores)
        rows = problem.rows.map(_spread, by_half[halves.measured_positions().argsort()], scorers[0])
        return replace(problem, plan=Plan(rows, problem.plan.folds, partial(learner.part, rows)))


KINDS = {
    "post-processor": CountingPostprocessor,
    "post-processor, risks": fk.FairPostprocessor,
    "reduction": fk.ExponentiatedGradient,
    "reduction, risks": Reduction,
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
