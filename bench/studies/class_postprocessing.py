"""Post-processing of several classes beside HiGHS on the LP with a variable for each row and class."""

import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax

import fairkernel as fk
from bench import measure
from bench.methods import Options
from bench.runner import Record
from fairkernel.arrays import Array

_TOLERANCE = 0.01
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


def _whole_lp(scores: Array, groups: Array) -> Array:
    """Each row's chances. Every group's share of a class lies within half the tolerance of a free level."""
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
        method="highs-ipm",
    )
    return np.asarray(result.x[: scores.size].reshape(scores.shape))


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


def run(options: Options) -> Iterator[Record]:
    compared = (2000 if options.quick else 30_000), 5, 4, _PARITY
    for case in [compared] if options.quick else [compared, *_CASES]:
        n_rows, n_classes, n_groups, criterion = case
        scores, y, groups = _generate(n_rows, n_classes, n_groups)
        names = dict(zip(("rows", "classes", "groups", "criterion"), case, strict=True))
        ours = _ours(scores, y, groups, criterion)
        yield names | ours
        if case == compared:
            started = time.perf_counter()
            chances = _whole_lp(scores, groups)
            seconds = time.perf_counter() - started
            error = float(1 - chances[np.arange(n_rows), y].mean())
            yield names | {
                "method": "HiGHS",
                "seconds": seconds,
                "error": error,
                "times ours": seconds / ours["seconds"],
            }
