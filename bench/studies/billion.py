"""`assess` on a billion rows that two Dask workers generate as they go."""

import time
from collections.abc import Iterator

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench import measure
from fairkernel.bench.report import Record


def run(options: Options) -> Iterator[Record]:
    n_rows = 10**8 if options.quick else 10**9
    draws = da.random.default_rng(0).integers(0, 32, n_rows, np.uint8, chunks=10**7)
    y, decisions, groups = draws & 1, (draws >> 1) & 1, draws >> 2
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1GB", **local) as cluster,
        Client(cluster) as client,
    ):
        fk.assess(y[: 4 * 10**7], decisions[: 4 * 10**7], sensitive_features=groups[: 4 * 10**7])
        calls = {
            "generate only": lambda: da.compute(y.max(), decisions.max(), groups.max()) and n_rows,
            "generate and assess": lambda: int(fk.assess(y, decisions, sensitive_features=groups).overall("count")),
        }
        for title, call in calls.items():
            started = time.perf_counter()
            counted = call()
            seconds, peaks = (
                time.perf_counter() - started,
                client.run(measure.status_mb, "VmHWM"),
            )
            yield {"work": title, "rows": counted, "seconds": seconds, "peak MB per worker": max(peaks.values())}
