"""Every entry point by size, container and number of groups, in milliseconds."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_array

import fairkernel as fk
from bench import measure
from bench.methods import Options
from bench.runner import Record

# How X and how a column are held.
FORMS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "numpy": (np.asarray, np.asarray),
    "fortran": (np.asfortranarray, np.asarray),
    "float32": (np.float32, lambda column: column.astype(f"{column.dtype.kind}4")),
    "csr": (csr_array, np.asarray),
    "pandas": (pd.DataFrame, pd.Series),
    "polars": (pl.DataFrame, pl.Series),
    "lists": (np.ndarray.tolist, np.ndarray.tolist),
}
SETTINGS = [(100, 2, "numpy"), (10**5, 2, "numpy"), (10**6, 2, "numpy"), (10**7, 2, "numpy"), (10**6, 1000, "numpy")]
SETTINGS += [(10**5, 2, form) for form in list(FORMS)[1:]]


def calls(n_rows: int, n_groups: int, form: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    data, (as_matrix, as_column) = fk.datasets.make_biased(n_rows, 12, n_groups, random_state=7), FORMS[form]
    chances, codes = 1 / (1 + np.exp(-data.X[:, 1])), data.sensitive["group"]
    X, one_row = as_matrix(data.X), as_matrix(data.X[:1])
    y, scores, decisions, groups = map(as_column, (data.y, chances, (chances > 0.5).astype(int), codes))
    rows, one_group, one_score = (
        {"sensitive_features": groups},
        {"sensitive_features": as_column(codes[:1])},
        as_column(chances[:1]),
    )

    yield "assess, gap", lambda: fk.assess(y, decisions, **rows).gap("equalized_odds")
    yield "assess, weights", lambda: fk.assess(y, decisions, sample_weight=scores, **rows).gap("equalized_odds")
    yield "assess, strata", lambda: fk.assess(y, decisions, control_features=y, **rows).gap("selection_rate")
    yield "assess, log-loss", lambda: fk.assess(y, y_score=scores, **rows).gap("log_loss")
    yield "assess, AUC", lambda: fk.assess(y, y_score=scores, **rows).gap("auc")
    yield "assess, regression", lambda: fk.assess(y, scores, task="regression", **rows).gap("mean_squared_error")
    yield "assess_many, 99 cut-offs", lambda: fk.assess_many(y, y_score=scores, cutoffs=np.arange(1, 100) / 100, **rows)
    yield "GroupMoments.update", lambda: fk.GroupMoments().update(y, decisions, **rows)
    report = fk.assess(y, decisions, **rows)
    yield "Report.interval", lambda: report.interval("equalized_odds")
    yield "Report as text", lambda: str(report)
    yield "reweigh", lambda: fk.reweigh(y, **rows)
    yield "preferential_sample", lambda: fk.preferential_sample(y, scores, **rows)
    yield "uniform_sample", lambda: fk.uniform_sample(y, **rows)
    yield "massage", lambda: fk.massage(y, scores, **rows)
    yield "PreferentialSampler", lambda: fk.PreferentialSampler().fit_resample(X, y, **rows)
    tolerance = 0.01 if n_groups == 2 else 0.1
    models = [
        fk.FairClassifier(tolerance=tolerance),
        fk.ExponentiatedGradient(tolerance=tolerance),
        fk.InfluenceReweigher(tolerance=tolerance),
        fk.ExponentiatedGradientRegressor(max_loss=0.19),
    ]
    for model in models:
        yield f"{type(model).__name__}.fit", lambda model=model: model.fit(X, y, **rows)
        yield f"{type(model).__name__}.predict", lambda model=model: model.predict(X)
        yield f"{type(model).__name__}.predict, one row", lambda model=model: model.predict(one_row)
    yield "frontier", lambda: fk.frontier(None, X, y, tolerances=tolerance * np.arange(1, 6), **rows)
    post = fk.FairPostprocessor("precomputed", "equalized_odds")
    yield "FairPostprocessor.fit", lambda: post.fit(scores, y, **rows)
    yield "FairPostprocessor.predict", lambda: post.predict(scores, **rows)
    yield "FairPostprocessor.predict, one row", lambda: post.predict(one_score, **one_group)
    yield "LogisticInfluence, scores", lambda: fk.LogisticInfluence(X, y).scores(np.ones(13))
    influence = np.ascontiguousarray(data.X[:, 1:3].T)
    yield "solve_weights", lambda: fk.solve_weights(influence, [-0.02 * n_rows] * 2)
    yield "most_influential", lambda: fk.most_influential(scores)


def run(options: Options) -> Iterator[Record]:
    table: dict[str, Record] = {}
    for n_rows, n_groups, form in SETTINGS[: 2 if options.quick else None]:
        title = f"{n_rows:,}" + f", {n_groups:,} groups" * (n_groups > 2) + f", {form}" * (form != "numpy")
        for name, call in calls(n_rows, n_groups, form):
            first = measure.once(call)[1]
            table.setdefault(name, {"call": name})[title] = 1e3 * (first if first > 3 else measure.seconds(call, 0.1))
    yield from table.values()
