"""The sampling functions on rows that two Dask workers generate as they go, and could not hold."""

import time
from collections.abc import Iterator

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench import measure
from fairkernel.bench.report import Record

_LIMIT_MB = 600  # for each worker, of which the libraries take about half
_ROWS_PER_PARTITION = 10**6


def _rows(n_rows: int) -> tuple[da.Array, da.Array, da.Array]:
    """Labels, scores and groups, of eight bytes each as a dataframe would hold them."""
    draws = da.random.default_rng(0).random(n_rows, chunks=_ROWS_PER_PARTITION)
    groups = (draws * 2**20).astype(np.int64) & 1
    y = ((draws * 2**10).astype(np.int64) & 7 < 2 + 2 * groups).astype(np.int64)
    return y, (draws + y) / 2, groups


def _calls(y: da.Array, scores: da.Array, groups: da.Array) -> dict:
    """Each gives the weight and the label of every row."""
    rows = {"sensitive_features": groups}
    return {
        "generate only": lambda: (scores >= 0, y),
        "reweigh": lambda: (fk.reweigh(y, **rows), y),
        "preferential_sample": lambda: (fk.preferential_sample(y, scores, **rows, return_counts=True), y),
        "uniform_sample": lambda: (fk.uniform_sample(y, **rows, return_counts=True), y),
        "massage": lambda: (None, fk.massage(y, scores, **rows)),
    }


def _gap(weights: da.Array | None, y: da.Array, groups: da.Array) -> float:
    return fk.assess(y, sensitive_features=groups, sample_weight=weights).gap("base_rate")


def run(options: Options) -> Iterator[Record]:
    n_rows = (2 if options.quick else 60) * _ROWS_PER_PARTITION
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=f"{_LIMIT_MB}MB", **local) as cluster,
        Client(cluster) as client,
    ):
        few = _rows(2 * _ROWS_PER_PARTITION)
        _gap(*_calls(*few)["preferential_sample"](), few[2])  # loads the kernels
        y, scores, groups = _rows(n_rows)
        for title, call in _calls(y, scores, groups).items():
            started = time.perf_counter()
            gap = _gap(*call(), groups)
            seconds = time.perf_counter() - started
            yield {
                "work": title,
                "rows": n_rows,
                "data MB": sum(column.nbytes for column in (y, scores, groups)) / 1e6,
                "limit MB per worker": _LIMIT_MB,
                "seconds": seconds,
                "peak MB per worker so far": max(client.run(measure.status_mb, "VmHWM").values()),
                "gap": gap,
            }
