"""The time and memory of a default FairClassifier beside the plain fit, on one thread. Each case has a new process."""

import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

from sklearn.base import clone
from threadpoolctl import threadpool_limits

import fairkernel as fk
from bench.methods import Options
from bench.studies.new_people import LEARNERS, OPPORTUNITY
from fairkernel.bench.report import Record

SIZES = (5_000, 2), (50_000, 2), (50_000, 10), (100_000, 30), (500_000, 2)  # rows and groups
N_COLUMNS = 40
N_REPEATS = 2


def measure(learner: str, n_rows: int, n_groups: int, is_fair: bool) -> tuple[float, float, str | None]:
    """The least seconds, the peak memory of the process in MB, and the rows that were measured."""
    warnings.simplefilter("ignore")
    data = fk.datasets.make_biased(n_rows, N_COLUMNS, n_groups=n_groups, bias=2.0)
    model = fk.FairClassifier(LEARNERS[learner], OPPORTUNITY, n_jobs=1) if is_fair else clone(LEARNERS[learner])
    rows = {"sensitive_features": data.sensitive["group"]} if is_fair else {}
    seconds = []
    with threadpool_limits(1):
        for _ in range(N_REPEATS):
            started = time.perf_counter()
            model.fit(data.X, data.y, **rows)
            seconds.append(time.perf_counter() - started)
    return min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, getattr(model, "measured_on_", None)


def run(options: Options) -> Iterator[Record]:
    learners = filter(options.wants_learner, LEARNERS)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for learner, size in product(learners, SIZES[: 1 if options.quick else None]):
            plain_seconds, plain_memory, _ = pool.submit(measure, learner, *size, False).result()
            seconds, memory, measured_on = pool.submit(measure, learner, *size, True).result()
            yield {
                "learner": learner,
                "rows": size[0],
                "groups": size[1],
                "measured on": measured_on,
                "plain fits": seconds / plain_seconds,
                "memory over plain": memory / plain_memory,
            }
