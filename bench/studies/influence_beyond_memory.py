"""`InfluenceReweigher` on more rows than two Dask workers have memory for."""

import time
from collections.abc import Iterator
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench import measure
from fairkernel.bench.report import Record

N_COLUMNS = 100
PARTITION_ROWS = 50_000  # 40 MB
WORKER_MB = 800  # the libraries take nearly half of it
# Dask has freed memory go straight back to the system. Fetching it again for each partition would double the time.
_REUSE_MEMORY = {"MALLOC_MMAP_MAX_": 0, "MALLOC_TRIM_THRESHOLD_": 2**27, "OMP_NUM_THREADS": 1, "PYTHONHASHSEED": 0}


def _people(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels and groups of one partition."""
    rng = np.random.default_rng([seed, 0])
    groups = rng.random(PARTITION_ROWS) < 0.4
    return (rng.random(PARTITION_ROWS) < np.where(groups, 0.3, 0.5)).astype(np.int8), groups.astype(np.int8)


def _features(seed: int) -> np.ndarray:
    """Every column tells a little of the label, and the first tells of the group too."""
    y, groups = _people(seed)
    X = np.random.default_rng([seed, 1]).random((PARTITION_ROWS, N_COLUMNS))
    X += 0.04 * y[:, None]
    X[:, 0] += 0.3 * groups
    return X


def _generated(seeds: range) -> list[Any]:
    """X, y and the groups, as lazy arrays with a partition for each seed."""
    numbers = da.from_array(np.array(seeds), 1)
    rows = {"chunks": (PARTITION_ROWS,), "meta": np.empty(0, np.int8)}
    table = {"chunks": (PARTITION_ROWS, N_COLUMNS), "new_axis": 1, "meta": np.empty((0, 0))}
    return [
        numbers.map_blocks(lambda seed: _features(seed[0]), **table),
        numbers.map_blocks(lambda seed: _people(seed[0])[0], **rows),
        numbers.map_blocks(lambda seed: _people(seed[0])[1], **rows),
    ]


def run(options: Options) -> Iterator[Record]:
    n_partitions = 2 if options.quick else 44
    X, y, groups = _generated(range(n_partitions))
    new_X, new_y, new_groups = _generated(range(n_partitions, n_partitions + 2))
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": _REUSE_MEMORY}),
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=WORKER_MB * 2**20, **local) as cluster,
        Client(cluster) as client,
    ):
        workers = set(client.nthreads())
        started = time.perf_counter()
        model = fk.InfluenceReweigher().fit(X, y, sensitive_features=groups)
        removed = 1 - float(model.sample_weight_.mean().compute())
        seconds = time.perf_counter() - started
        peaks = client.run(measure.status_mb, "VmHWM")
        yield {
            "rows": len(y),
            "MB of X": X.nbytes / 2**20,
            "limit MB per worker": WORKER_MB,
            "peak MB per worker": max(peaks.values()),
            "workers lost": len(workers - set(peaks)),
            "seconds": seconds,
            "weight removed": removed,
            "gap": f"{model.history_[0]['gap']:.4f} to {model.violation_:.4f}",
            "gap on new rows": fk.assess(new_y, model.predict(new_X), sensitive_features=new_groups).gap(
                model.constraint
            ),
        }
