"""`worst_slices`: its time and result beside AIF360's, a million rows, planted slices and pure noise."""

import time
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench.report import Record

ADULT_LABELS = ["workclass", "education", "marital_status", "occupation", "relationship", "race", "sex"]
ADULT_COLUMNS = [*ADULT_LABELS, "native_country", "age", "hours_per_week"]


def _timed(call: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """The result, and the least CPU time over all threads."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = call()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def _quality(inside: np.ndarray, errors: np.ndarray) -> Record:
    table = pd.crosstab(inside, errors)
    return {
        "rows": int(inside.sum()),
        "error": errors[inside].mean(),
        "rest's error": errors[~inside].mean(),
        "log likelihood ratio": chi2_contingency(table, correction=False, lambda_=0)[0] / 2,
    }


def _adult(options: Options) -> Iterator[Record]:
    train = fk.datasets.load_adult()[0]
    decisions = LogisticRegression(max_iter=30).fit(train.X, train.y).predict(train.X)
    errors = decisions != train.y
    frame = pd.read_csv(files("fairkernel.datasets") / "adult.csv.gz").dropna().query("split == 'train'")
    frame = frame[ADULT_COLUMNS].reset_index(drop=True)
    found, seconds = _timed(lambda: fk.worst_slices(train.y, decisions, frame), repeats=5)
    strongest = max(found, key=lambda one: _quality(one.mask(frame), errors)["log likelihood ratio"])
    for title, one in (("first", found[0]), ("strongest", strongest)):
        quality = _quality(one.mask(frame), errors)
        yield {"case": f"Adult, {title} slice", "seconds": seconds, "conditions": len(one.conditions), **quality}
    if options.quick:
        return
    try:
        from aif360.detectors import bias_scan
    except ImportError as error:
        options.skipped["aif360"] = str(error)
        return
    binned = frame.assign(**{c: pd.qcut(frame[c], 5, labels=False, duplicates="drop") for c in ADULT_COLUMNS[-2:]})
    (subset, _), seconds = _timed(
        lambda: bias_scan(binned, pd.Series(errors.astype(int)), favorable_value=1, overpredicted=False)
    )
    inside = binned[list(subset)].isin(subset).all(axis=1).to_numpy()
    yield {"case": "Adult, AIF360", "seconds": seconds, "conditions": len(subset), **_quality(inside, errors)}


def _features(rng: np.random.Generator, n_rows: int, n_columns: int) -> pd.DataFrame:
    """Even columns are numbers, and odd ones have four labels."""
    return pd.DataFrame(
        {
            f"c{j}": pd.Categorical.from_codes(rng.integers(0, 4, n_rows), list("abcd"))
            if j % 2
            else rng.integers(0, 100, n_rows)
            for j in range(n_columns)
        }
    )


def _planted(seed: int, n_rows: int, n_columns: int, is_hidden: bool) -> tuple[bool, float]:
    rng = np.random.default_rng(seed)
    frame = _features(rng, n_rows, n_columns)
    parts = np.array([frame.c0 > 60, frame.c1 == "a", frame.c3 == "b"])
    planted = parts.all(axis=0)
    chances = np.where(planted, 0.4, 0.2)
    if is_hidden:  # the other cells make up for it, so that no one or two conditions show anything
        shares = parts.mean(axis=1, keepdims=True)
        chances = 0.2 + 0.2 * np.where(parts, 1, -shares / (1 - shares)).prod(axis=0)
    errors = rng.random(n_rows) < chances
    found, seconds = _timed(lambda: fk.worst_slices(np.zeros(n_rows, bool), errors, frame))
    inside = found[0].mask(frame)
    return bool(found[0].p_value < 0.05 and (inside & planted).sum() > 0.8 * (inside | planted).sum()), seconds


def _false_alarm(seed: int, case: str) -> bool:
    rng = np.random.default_rng(seed)
    frame = _features(rng, 1000, 4)
    errors = rng.random(len(frame)) < 0.2
    rows = np.repeat(np.arange(len(frame)), 5 if case == "five copies" else 1)
    weights = rng.lognormal(size=len(rows)) if case == "weighted" else None
    found = fk.worst_slices(np.zeros(len(rows), bool), errors[rows], frame.iloc[rows], sample_weight=weights)
    return any(one.p_value < 0.05 for one in found)


def _coarse(seed: int, n_labels: int, case: str) -> bool:
    """Whether any slice is significant, with 8, 27 or 256 cells for 2, 3 or 4 labels per column."""
    rng = np.random.default_rng(seed)
    features = rng.integers(0, n_labels, (4000, max(n_labels, 3)))
    chances = np.full(len(features), 0.2)
    copies = rng.poisson(1, len(features)) if "bootstrap" in case else rng.geometric(0.2, len(features))
    if "real slice" in case:
        features = np.where(rng.random(features.shape) < 0.4, features[:, :1], features)
        chances += 0.12 * ((features[:, 0] == 0) & (features[:, 1] == 1))
        copies[:] = 1
    rows = np.arange(len(features)).repeat(copies)
    errors = (rng.random(len(features)) < chances)[rows]
    ids = rows if "ids" in case else None
    found = fk.worst_slices(np.zeros(len(rows), bool), errors, features[rows].astype(str), k=2, row_ids=ids)
    return any(one.p_value < 0.05 for one in found)


def run(options: Options) -> Iterator[Record]:
    yield from _adult(options)
    n_rows = 50_000 if options.quick else 1_000_000
    is_found, seconds = _planted(0, n_rows, 20, is_hidden=False)
    yield {"case": f"{n_rows:,} rows of 20 columns", "seconds": seconds, "share of runs": float(is_found)}
    for case, is_hidden in (("planted slice found", False), ("hidden slice found", True)):
        runs = [_planted(seed, 20_000, 8, is_hidden)[0] for seed in range(2 if options.quick else 30)]
        yield {"case": case, "share of runs": np.mean(runs)}
    for case in ("plain", "weighted", "five copies"):
        runs = [_false_alarm(seed, case) for seed in range(5 if options.quick else 200)]
        yield {"case": f"p < 0.05 on noise, {case}", "share of runs": np.mean(runs)}
    for case in ("uneven copies", "bootstrap", "real slice"):
        for title in (case, f"{case}, with ids"):
            for n_labels, n_cells in ((2, 8), (3, 27), (4, 256)):
                runs = [_coarse(seed, n_labels, title) for seed in range(1000, 1002 if options.quick else 1100)]
                yield {"case": f"p < 0.05 in {n_cells} cells, {title}", "share of runs": np.mean(runs)}
