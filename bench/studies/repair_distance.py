"""How far apart `ScoreRepair` leaves three groups on fresh rows, by the rows fitted and the kind of score.

Each figure is the mean over the trials of the largest Kolmogorov-Smirnov distance between two groups. "noise" is the
same figure for samples of one distribution that err as much as the fitted and the fresh rows do together.
"""

from collections.abc import Iterator

import numpy as np

import fairkernel as fk
from bench.methods import Options
from bench.methods.repair import SCORES, distance, scored_rows
from fairkernel.bench.report import Record

N_GROUPS = 3
SIZES = (100, 1000, 10_000)  # of a group in the fit, on average
N_FRESH = 20_000  # of a group, on average


def _noise(size: int, trial: int) -> float:
    equivalent = round(1 / (1 / size + 1 / N_FRESH))
    return distance(np.random.default_rng(trial).random(N_GROUPS * equivalent), np.arange(N_GROUPS).repeat(equivalent))


def _distances(kind: str, size: int, trial: int) -> dict[str, float]:
    fitted = scored_rows(N_GROUPS * size, N_GROUPS, kind, 2 * trial)
    fresh = scored_rows(N_GROUPS * N_FRESH, N_GROUPS, kind, 2 * trial + 1)
    model = fk.ScoreRepair(random_state=trial).fit(fitted.scores, sensitive_features=fitted.groups)
    rows = {"scores": fresh.scores, "sensitive_features": fresh.groups}
    results = {
        "before": fresh.scores,
        "repaired": model.transform(**rows),
        "with ids": model.transform(**rows, row_ids=np.arange(len(fresh.scores))),
        "ties kept": model.set_params(ties="keep").transform(**rows),
    }
    return {title: distance(scores, fresh.groups) for title, scores in results.items()} | {"noise": _noise(size, trial)}


def run(options: Options) -> Iterator[Record]:
    for kind in SCORES:
        for size in SIZES:
            trials = [_distances(kind, size, trial) for trial in range(2 if options.quick else 40)]
            means = {title: float(np.mean([trial[title] for trial in trials])) for title in trials[0]}
            yield {"scores": kind, "rows per group": size} | means
