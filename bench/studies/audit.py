"""An audit of three attributes and their intersections, beside Fairlearn and Aequitas on what they finish in 20 s.

Our time includes the intervals, the tests and the page. The peers give each group's rates and their ratios alone.
Aequitas has many dependencies: set AEQUITAS_PYTHON to the Python of an environment that has it.
"""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import combinations

import numpy as np
import pandas as pd

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench.report import Record

SIZES = {"sex": 2, "race": 7, "age": 4}
KINDS = "codes", "categories", "categories with unknowns", "strings"
UNKNOWN_SHARE = 0.05
FAIRLEARN_ROWS = 100_000
AEQUITAS_ROWS = 3_000_000  # it could take more, but handing it the rows as text is slow

# It reads the rows from its input, and prints the CPU seconds.
AEQUITAS = """
import sys, time
from itertools import combinations
import pandas as pd
from aequitas.bias import Bias
from aequitas.group import Group

rows = pd.read_csv(sys.stdin)
names = list(rows.columns[2:])
for size in range(2, len(names) + 1):
    for first, *others in combinations(names, size):
        rows["/".join([first, *others])] = rows[first].str.cat(rows[others], sep="/")
started = time.process_time()
counts, _ = Group().get_crosstabs(rows)
Bias().get_disparity_major_group(counts, original_df=rows)
print(time.process_time() - started)
"""


def run(options: Options) -> Iterator[Record]:
    fairlearn_rows, aequitas_rows = (2_000, 2_000) if options.quick else (FAIRLEARN_ROWS, AEQUITAS_ROWS)
    for kind in KINDS:
        yield _ours(100_000 if options.quick else 10_000_000, kind)
    if find_spec("fairlearn"):
        yield _ours(fairlearn_rows, "categories")
        yield _fairlearn(fairlearn_rows)
    else:
        options.skipped["Fairlearn"] = "not installed"
    if "AEQUITAS_PYTHON" in os.environ:
        yield _ours(aequitas_rows, "strings")
        yield _aequitas(aequitas_rows)
    else:
        options.skipped["Aequitas"] = "needs AEQUITAS_PYTHON"


def _rows(n_rows: int, kind: str) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    rng = np.random.default_rng(0)
    y_true, y_pred = rng.integers(0, 2, (2, n_rows), np.int8)
    columns = {}
    for name, size in SIZES.items():
        codes = rng.integers(0, size, n_rows, np.int8)
        if kind == "categories with unknowns":
            codes[rng.random(n_rows) < UNKNOWN_SHARE] = -1
        categories = pd.Series(pd.Categorical.from_codes(codes, [f"{name} {code}" for code in range(size)]))
        if kind == "codes":
            columns[name] = codes
        else:
            columns[name] = categories.astype(str) if kind == "strings" else categories
    return y_true, y_pred, pd.DataFrame(columns)


def _record(library: str, n_rows: int, kind: str, seconds: float) -> Record:
    return {"library": library, "rows": n_rows, "columns": kind, "cpu_seconds": seconds}


def _cpu_seconds(call: Callable[[], object]) -> float:
    started = time.process_time()
    call()
    return time.process_time() - started


def _ours(n_rows: int, kind: str) -> Record:
    y_true, y_pred, frame = _rows(n_rows, kind)

    def page() -> str:
        return fk.audit(y_true, y_pred, sensitive_features=frame, missing_groups="unknown").to_html()

    page()
    return _record("fairkernel", n_rows, kind, statistics.median(_cpu_seconds(page) for _ in range(3)))


def _fairlearn(n_rows: int) -> Record:
    from fairlearn import metrics

    y_true, y_pred, frame = _rows(n_rows, "categories")
    names = "count", "selection_rate", "false_positive_rate", "false_negative_rate"
    functions = {name: getattr(metrics, name) for name in names}

    def ratios() -> None:
        for size in range(1, len(SIZES) + 1):
            for key in combinations(SIZES, size):
                groups = frame[list(key)]
                metrics.MetricFrame(metrics=functions, y_true=y_true, y_pred=y_pred, sensitive_features=groups).ratio()

    return _record("fairlearn", n_rows, "categories", _cpu_seconds(ratios))


def _aequitas(n_rows: int) -> Record:
    y_true, y_pred, frame = _rows(n_rows, "strings")
    rows = pd.DataFrame({"score": y_pred, "label_value": y_true}).join(frame).to_csv(index=False)
    command = [os.environ["AEQUITAS_PYTHON"], "-c", AEQUITAS]
    printed = subprocess.run(command, input=rows, stdout=subprocess.PIPE, text=True, check=True).stdout
    return _record("aequitas", n_rows, "strings", float(printed.split()[-1]))
