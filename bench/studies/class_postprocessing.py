"""Post-processing of several classes beside HiGHS on the LP with a variable for each row and class."""

import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from bench.methods import Options
from fairkernel.arrays import Array
from fairkernel.bench import measure
from fairkernel.bench.report import Record

_TOLERANCE = 0.01
_MOST_SECONDS = 30
_PARITY = "demographic_parity"
_CASES = (  # rows, classes, groups and criterion
    (500, 5, 4, _PARITY),
    (30_000, 5, 4, "equal_opportunity"),
    (30_000, 5, 4, "equalized_odds"),
    (1_000_000, 5, 4, _PARITY),
    (30_000, 100, 4, _PARITY),
    (30_000, 5, 100, _PARITY),
)


def _generate(n_rows: int, n_classes: int, n_groups: int) -> tuple[Array, Array, Array]:
    """Calibrated chances, labels and groups."""
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=n_rows)
    logits = 1.3 * rng.normal(size=(n_rows, n_classes)) + 0.5 * rng.normal(size=(n_groups, n_classes))[groups]
    return softmax(logits, axis=1), (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), groups


def _adult_hours() -> tuple[Array, Array, Array]:
    """Five bands of weekly hours, as logistic regression predicts them, for each sex among White and other people."""
    train, _ = fk.datasets.load_adult()
    column = train.feature_names.index("hours_per_week")
    hours = train.X[:, column]
    usual = np.median(hours)
    edges = [np.median(hours[hours < usual]), usual, np.nextafter(usual, np.inf), np.quantile(hours, 0.9)]
    y = np.digitize(hours, edges)
    X = np.delete(train.X, column, axis=1)
    groups = 2 * (train.sensitive["sex"] == "Male") + (train.sensitive["race"] == "White")
    return LogisticRegression(max_iter=1000).fit(X, y).predict_proba(X), y, groups


def _whole_lp(scores: Array, groups: Array, method: str) -> Array | None:
    """Each row's chances, unless time ran out. Each group's share lies within half the tolerance of a free level."""
    n_rows, n_classes = scores.shape
    sizes = np.bincount(groups)
    means = sparse.csr_array((n_rows / sizes[groups], (groups, np.arange(n_rows))))
    each_class = sparse.eye(n_classes)
    gaps = sparse.hstack([sparse.kron(means, each_class), -sparse.vstack([each_class] * len(sizes))])
    ones = sparse.kron(sparse.eye(n_rows), np.ones((1, n_classes)))
    result = linprog(
        np.append(1 - scores, np.zeros(n_classes)),
        A_ub=sparse.vstack([gaps, -gaps]),
        b_ub=np.full(2 * gaps.shape[0], n_rows * _TOLERANCE / 2),
        A_eq=sparse.hstack([ones, sparse.csr_array((n_rows, n_classes))]),
        b_eq=np.ones(n_rows),
        method=method,
        options={"time_limit": _MOST_SECONDS},
    )
    return np.asarray(result.x[: scores.size].reshape(scores.shape)) if result.success else None


def _ours(scores: Array, y: Array, groups: Array, criterion: str) -> Record:
    model = fk.FairPostprocessor("precomputed", criterion, _TOLERANCE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fk.FairnessWarning)
        seconds = measure.seconds(partial(model.fit, scores, y, sensitive_features=groups))
    one_row = partial(model.predict, scores[:1], sensitive_features=groups[:1], row_ids=[0])
    return {
        "method": "fairkernel",
        "seconds": seconds,
        "error": model.error_,
        "gap": model.violation_,
        "by lot": model.lottery_share_,
        "one row, seconds": measure.seconds(one_row, budget=0.02),
    }


def _beside_highs(name: str, scores: Array, y: Array, groups: Array) -> Iterator[Record]:
    names = {"data": name, "rows": len(y), "classes": scores.shape[1], "groups": int(groups.max()) + 1}
    ours = _ours(scores, y, groups, _PARITY)
    yield names | {"criterion": _PARITY} | ours
    for method in ("highs-ipm", "highs-ds"):
        started = time.perf_counter()
        chances = _whole_lp(scores, groups, method)
        seconds = time.perf_counter() - started
        error = None if chances is None else float(1 - chances[np.arange(len(y)), y].mean())
        yield names | {"method": method, "seconds": seconds, "error": error, "times ours": seconds / ours["seconds"]}


def run(options: Options) -> Iterator[Record]:
    yield from _beside_highs("generated", *_generate(2000 if options.quick else 30_000, 5, 4))
    if options.quick:
        return
    yield from _beside_highs("adult", *_adult_hours())
    for *shape, criterion in _CASES:
        names = dict(zip(("rows", "classes", "groups"), shape, strict=True))
        yield {"data": "generated"} | names | {"criterion": criterion} | _ours(*_generate(*shape), criterion)
