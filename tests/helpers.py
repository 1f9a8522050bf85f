"""Small inputs and strategies that several test files share."""

import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import strategies as st

import fairkernel as fk

ROOT = Path(__file__).parents[1]

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)

D4 = np.array([[1.0], [1], [0], [0]]), np.array([1, 1, 0, 0]), list("aabb")
D8 = np.repeat([[1.0], [0]], 4, axis=0), np.array([1, 1, 1, 0, 1, 0, 0, 0]), list("aaaabbbb")


def read_only(values):
    array = np.array(values)
    array.setflags(write=False)
    return array


CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "objects": lambda values: np.array(values, object),
    "read-only": read_only,
    "strided": lambda values: np.repeat(values, 2)[::2],
    "big-endian": lambda values: np.array(values, np.array(values).dtype.newbyteorder(">")),
    "column": lambda values: np.array(values)[:, None],
    "pandas": pd.Series,
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas arrow": lambda values: pd.Series(values).convert_dtypes(dtype_backend="pyarrow"),
    "pandas category": lambda values: pd.Series(pd.Categorical(values, sorted(set(values), reverse=True))),
    "pandas categorical": pd.Categorical,
    "pandas index": pd.Index,
    "pandas frame": lambda values: pd.DataFrame({"column": values}),
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"column": values}),
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "arrow table": lambda values: pa.table({"column": values}),
}


def run_python(code, **options):
    """Run the code in a new interpreter and return what it prints."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=900, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


# Every way to a fair classifier that takes any learner. Two folds keep the tests quick.
METHODS = {
    "reduction": fk.ExponentiatedGradient,
    "postprocessor": partial(fk.FairPostprocessor, cv=2),
    "blind postprocessor": partial(fk.FairPostprocessor, cv=2, use_groups=False),
}


def chances_of(model, X, groups):
    """Each row's chance of the positive label, from any of the classifiers."""
    if isinstance(model, fk.InfluenceReweigher | fk.FairClassifier):
        return (model.predict(X) == model.outcomes_[1]).astype(float)
    rows = {"sensitive_features": groups} if isinstance(model, fk.FairPostprocessor) else {}
    return model.decision_proba(X, **rows)


def from_frontier(estimator=None, tolerance=0.01, **settings):
    """The frontier, in the shape of an estimator."""

    class Fitter:
        def fit(self, X, y, **rows):
            return fk.frontier(estimator, X, y, tolerances=[tolerance], **rows, **settings).model(tolerance)

    return Fitter()
