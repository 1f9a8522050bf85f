"""One fair logistic model beside Fairlearn's reduction and our mixture, at 0.01 against the overall rate.

Fairlearn gets its faster solver and thread setting. It runs on the smallest cases first, until its time is spent.
"""

import time
from collections.abc import Callable, Iterator
from itertools import product

from threadpoolctl import threadpool_limits

import fairkernel as fk
from bench.adapters import fairlearn
from bench.methods import Fitted, Options, judge
from bench.methods.reduction import fastest_plain_fit
from bench.problems import Problem, Rows
from bench.problems.heavy_tailed import generate
from fairkernel.bench import measure
from fairkernel.bench.report import Record

_SHAPES = (20_000, 13), (30_000, 24), (20_000, 54), (60_000, 40), (20_000, 134)
_CRITERIA = "demographic_parity", "equalized_odds"
_TOLERANCE = 0.01
_FAIRLEARN_SECONDS = 120  # no case starts after this
_FAIRLEARN_SLOWDOWN = 400  # its time over ours on unscaled columns, by which a case that would overrun is skipped


def _problems(options: Options) -> list[tuple[str, Problem]]:
    shapes = [(2000, 13)] if options.quick else _SHAPES
    found = [(f"heavy-tailed {n} x {d}", generate(n, d, seed=100 + d)) for n, d in shapes]
    if not options.quick:
        found += options.problems("adult", "compas", "bank", "german")
    return sorted(found, key=lambda named: named[1].X.size)


def _one_model(criterion: str, train: Rows) -> Fitted:
    model = fk.FairClassifier(constraint=criterion, tolerance=_TOLERANCE, compare="overall", validation=None)
    model.fit(train.X, train.y, sensitive_features=train.groups)
    return Fitted(lambda rows: model.predict(rows.X))


def _mixture(criterion: str, train: Rows) -> Fitted:
    model = fk.ExponentiatedGradient(constraint=criterion, tolerance=_TOLERANCE, compare="overall", validation=None)
    model.fit(train.X, train.y, sensitive_features=train.groups)
    return Fitted(lambda rows: model.decision_proba(rows.X))


def _timed(call: Callable[[], Fitted]) -> tuple[Fitted, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def _compare(criterion: str, train: Rows, test: Rows, fairlearn_seconds: float) -> Iterator[Record]:
    own_seconds = measure.seconds(lambda: _one_model(criterion, train), budget=0.1)
    runs = {
        "one model": (_one_model(criterion, train), own_seconds),
        "mixture": _timed(lambda: _mixture(criterion, train)),
    }
    if _FAIRLEARN_SLOWDOWN * own_seconds < fairlearn_seconds:
        tuning = fastest_plain_fit("logistic", train)
        with threadpool_limits(tuning.threads):
            runs["fairlearn"] = _timed(fairlearn.reduction(tuning.inputs["learner"], criterion, train))
    for method, (fitted, seconds) in runs.items():
        figures = judge(criterion, train, test, "overall")(fitted._replace(n_fits=None))
        is_met = figures["train gap"] <= _TOLERANCE + 1e-9
        yield {"method": method, "seconds": seconds, "times ours": seconds / own_seconds, "met": is_met, **figures}


def run(options: Options) -> Iterator[Record]:
    fairlearn_seconds = float(_FAIRLEARN_SECONDS)
    for name, problem in _problems(options):
        group_counts = [min(problem.groupings)] if options.quick else sorted(problem.groupings)[:2]
        for n_groups, criterion in product(group_counts, _CRITERIA):
            for record in _compare(criterion, *problem.split(n_groups), fairlearn_seconds):
                if record["method"] == "fairlearn":
                    fairlearn_seconds -= record["seconds"]
                yield {"problem": name, "groups": n_groups, "criterion": criterion, **record}
