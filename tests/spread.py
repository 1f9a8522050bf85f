"""A table for the tests of fits on Dask, and its columns in partitions."""

from functools import cache
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from fairkernel.datasets import make_biased

CHUNKS = (2500, 0, 100, 3400)
FEATURES = list("uvw")


@cache
def table():
    """Sorted by group, so that partitions lack groups. The rows of the third partition have no weight."""
    data = make_biased(6000, 3, 3, bias=2.0)
    data = data[np.argsort(data.sensitive["group"], kind="stable")]
    frame = pd.DataFrame(data.X, columns=FEATURES)
    group = data.sensitive["group"]
    logits = np.column_stack([frame.u + frame.v, -frame.u, frame.w / 2])
    return frame.assign(
        y=data.y,
        answer=np.where(data.y, "accept", "refuse"),
        grade=np.array(["high", "low", "mid"])[
            (logits + np.random.default_rng(0).gumbel(size=(6000, 3))).argmax(axis=1)
        ],
        high=logits[:, 0],
        low=logits[:, 1],
        mid=logits[:, 2],
        score=frame.u + frame.v,
        group=np.array(list("abc"))[group],
        patchy=np.where(frame.index % 7, group, np.nan),
        stratum=frame.w > 0,
        weight=np.where((frame.index >= 2500) & (frame.index < 2600), 0, 1 + frame.w**2),
        person=frame.index // 2,
    )


def in_memory(name):
    return table()[name]


def as_arrays(name):
    values = table()[name].to_numpy()
    return da.from_array(values, (CHUNKS, *values.shape[1:]))


@cache
def _frame():
    parts = [dask.delayed(table().iloc[start:stop]) for start, stop in pairwise(np.cumsum((0, *CHUNKS)))]
    return dd.from_delayed(parts, meta=table().iloc[:0], verify_meta=False)


def as_frames(name):
    return _frame()[name]


def fit(model, column, X=FEATURES, y="y", sensitive_features="group", **names):
    rows = {argument: column(name) for argument, name in names.items()}
    return model.fit(column(X), column(y), sensitive_features=column(sensitive_features), **rows)
