"""`assess(...).gap(...)` by the type of its columns, beside the least that their own library would do."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fairkernel as fk
from bench.methods import Options, random_rows
from fairkernel.bench import measure
from fairkernel.bench.report import Record


def run(options: Options) -> Iterator[Record]:
    rows = random_rows(10**6 if options.quick else 10**7, 8)
    y, decisions, codes, names = rows.y, rows.X > 0.45, rows.groups, np.array([f"group {code}" for code in range(8)])
    counting = "np.bincount of the group column alone", lambda _: np.bincount(codes)
    kinds = {
        "int64": (np.int64, lambda: codes, *counting),
        "int32": (np.int32, lambda: codes.astype(np.int32), *counting),
        "bool and int8": (bool, lambda: codes.astype(np.int8), *counting),
        "pandas category": (bool, lambda: pd.Series(pd.Categorical.from_codes(codes, names)), *counting),
        "polars Categorical": (bool, lambda: pl.Series(names, dtype=pl.Categorical).gather(codes), *counting),
        "pandas str": (bool, lambda: pd.Series(names[codes]), "factorize", pd.factorize),
        "pandas object": (
            bool,
            lambda: pd.Series(names.astype(object)[codes], dtype=object),
            "factorize",
            pd.factorize,
        ),
        "polars String": (
            bool,
            lambda: pl.Series(names).gather(codes),
            "cast to Categorical",
            lambda column: column.cast(pl.Categorical),
        ),
        "Arrow string": (bool, lambda: pa.array(names).take(codes), "dictionary_encode", pa.Array.dictionary_encode),
        "NumPy str": (bool, lambda: names[codes], "np.unique", lambda column: np.unique(column, return_inverse=True)),
    }
    for kind, (label_type, make, baseline_name, baseline) in kinds.items():
        labels, groups = (y.astype(label_type), decisions.astype(label_type)), make()

        def call(labels: tuple = labels, groups: object = groups) -> float:
            return fk.assess(*labels, sensitive_features=groups).gap("equalized_odds")

        ours, theirs = measure.seconds(call), measure.seconds(lambda baseline=baseline, groups=groups: baseline(groups))
        yield {
            "columns": kind,
            "rows": len(y),
            "ms": 1e3 * ours,
            "peak MB": measure.once(call)[2],
            "baseline": baseline_name,
            "baseline ms": 1e3 * theirs,
        }
