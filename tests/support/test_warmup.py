"""After `warmup`, no call compiles a kernel."""

import importlib
import os
import pkgutil
import subprocess
import sys
import warnings
from itertools import product

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numba.core.dispatcher import Dispatcher
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel import precompile
from fairkernel.kernels._signatures import FILES, signatures_in
from tests.helpers import ROOT, run_python

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="needs compiled code")

LABEL_TYPES = np.int8, np.int16, np.int32, np.int64, np.float32, np.float64
CODE_TYPES = np.int8, np.int16, np.int32, np.int64
MANY_ROWS = 300_000  # enough to reach the kernels that small inputs skip


def all_kernels():
    files = pkgutil.iter_modules(fk.kernels.__path__, "fairkernel.kernels.")
    found = (value for file in files for value in vars(importlib.import_module(file.name)).values())
    return {value for value in found if isinstance(value, Dispatcher)}


def listed():
    return {call for file in FILES for call in signatures_in(file)}


class Problem:
    def __init__(self, n_rows, is_weighted):
        data = fk.datasets.make_biased(n_rows, 4)
        self.X, self.y, self.groups = data.X, data.y, data.sensitive["group"]
        self.scores = expit(data.X[:, 1])
        self.class_scores = softmax(data.X[:, :3], axis=1)
        self.classes = (data.X[:, :3] + np.random.default_rng(0).gumbel(size=(n_rows, 3))).argmax(axis=1)
        self.weights = {"sample_weight": self.scores + 0.5} if is_weighted else {}
        self.by_group = {"sensitive_features": self.groups}
        self.rows = self.by_group | self.weights


def measure(p):
    for codes in CODE_TYPES:
        rows = p.weights | {"sensitive_features": p.groups.astype(codes)}
        for y, types in ((p.y, (bool, *LABEL_TYPES)), (p.classes, LABEL_TYPES)):
            for truth, decisions in product(types, types):
                fk.assess(y.astype(truth), y.astype(decisions), **rows)
        for labels in LABEL_TYPES:
            fk.assess((2 * p.y - 1).astype(labels), (2 * p.y - 1).astype(labels), **rows)
        for strata in CODE_TYPES:
            fk.assess(p.y, p.y, control_features=p.classes.astype(strata), **rows)
        fk.assess(p.y, y_score=p.scores, **rows).to_dict(["mean_score", "auc"])
        fk.assess(p.scores, p.scores, task="regression", **rows).gap("score_distribution")
        fk.assess_many(p.y, y_score=p.scores, cutoffs=[0.5], **rows)
        fk.GroupMoments().update(p.y, p.y, **rows)
        fk.reweigh(p.y, **rows)
    texts = p.groups.astype(str)
    unusual = texts, texts.astype("S1"), p.groups * 10**12, p.groups / 2, np.c_[p.groups, p.y], p.groups.tolist()
    for column in (*unusual, pd.Categorical(texts), pl.Series(texts), pl.Series(texts, dtype=pl.Categorical)):
        fk.assess(p.y, p.y, y_score=p.scores, sensitive_features=column, **p.weights).gap("log_loss")
    decisions = p.scores > 0.5
    repr(fk.assess(p.y, decisions, y_score=p.scores.astype("f4"), **p.rows))
    repr(fk.assess(p.classes, p.class_scores.argmax(axis=1), **p.rows))
    fk.audit(p.y, decisions, y_score=p.scores, **p.rows).to_html()
    fk.worst_slices(p.y, decisions, p.X, **p.weights)
    for gap in (fk.demographic_parity_gap, fk.demographic_parity_ratio, fk.equal_opportunity_gap):
        gap(p.y, decisions, **p.rows)


def sample(p):
    lone_positive = np.where(p.groups == 0, np.arange(len(p.y)) == p.groups.argmin(), p.y)  # needs hundreds of copies
    for y, scores in ((p.y, p.scores), (lone_positive, p.scores.astype("f4")), (p.classes, p.class_scores)):
        fk.preferential_sample(y, scores, **p.by_group)
        fk.massage(y, scores, **p.by_group)
        fk.uniform_sample(y, **p.by_group)


def repair(p):
    for scores in (p.scores, p.scores.round(1).astype("f4")):
        fk.ScoreRepair().fit(scores, **p.rows).transform(scores, **p.by_group)


def layouts(X):
    for dense in (X, X.astype("f4")):
        yield from (dense, np.tile(dense, 8), np.asfortranarray(np.tile(dense, 8)), np.where(dense > 1, dense, 0))
        for index in (np.int32, np.int64):
            sparse = csr_array(np.maximum(dense, 0))
            sparse.indices, sparse.indptr = sparse.indices.astype(index), sparse.indptr.astype(index)
            yield sparse


def fit_each_layout(p):
    for X in layouts(p.X):
        fk.ExponentiatedGradient(max_iter=3).fit(X, p.y, **p.rows).predict(X)
        fk.FairClassifier(limits={"selection_rate": (0.7, None)}).fit(X, p.y, **p.rows).predict_proba(X)
        fk.InfluenceReweigher(max_iter=2).fit(X, p.y, **p.rows).predict(X)
        fk.LogisticInfluence(X, p.y).scores(np.ones(X.shape[1] + 1))
        fk.ExponentiatedGradient(max_iter=2, validation=None).fit(X, p.classes, **p.rows).predict(X)


def fit_each_method(p):
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    for booster in (LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1), XGBClassifier(n_estimators=5, n_jobs=1)):
        fk.FairClassifier(booster, constraint="equalized_odds").fit(p.X, p.y, **p.rows).predict(p.X)
    tree = DecisionTreeClassifier(max_depth=2)
    fk.ExponentiatedGradient(method="classic", max_iter=3).fit(p.X, p.y, **p.rows).decision_proba(p.X)
    fk.ExponentiatedGradient(tree, "mean_score_parity").fit(pd.DataFrame(p.X), p.y, **p.rows).predict(p.X)
    fk.ExponentiatedGradient(tree, max_iter=3).fit(p.X, p.classes, **p.rows).predict(p.X)
    fk.ExponentiatedGradientRegressor(max_loss=0.19).fit(p.X, p.y, **p.rows).predict(p.X)
    fk.ExponentiatedGradientRegressor(constraint="mean_score_parity", tolerance=0.01).fit(p.X, p.scores, **p.rows)
    fk.frontier(None, p.X, p.y, tolerances=[0.02, 0.05], **p.rows)
    for y, scores in ((p.y, p.scores), (p.classes, p.class_scores)):
        model = fk.FairPostprocessor("precomputed", "equalized_odds", 0.05).fit(scores, y, **p.rows)
        model.predict(scores, row_ids=range(len(y)), **p.by_group)
        fk.FairPostprocessor(cv=2, use_groups=False, tolerance=0.05).fit(p.X, y, **p.rows).predict(p.X)
        fk.PreferentialSampler().fit_resample(p.X, y, **p.by_group)


def unlisted_signatures():
    """Call every entry point, and return what that compiled although `warmup` would not have."""
    warnings.simplefilter("ignore")
    for is_weighted in (False, True):
        small = Problem(600, is_weighted)
        for calls in (measure, sample, repair, fit_each_layout, fit_each_method):
            calls(small)
        large = Problem(MANY_ROWS, is_weighted)
        repair(large)
    sample(Problem(40_000, False))
    fk.solve_weights(large.X[:, 1:3].T, [-0.02 * MANY_ROWS] * 2)
    fk.most_influential(large.scores)
    used = {(kernel, signature) for kernel in all_kernels() for signature in kernel.signatures}
    return sorted(f"{kernel.__name__}{signature}" for kernel, signature in used - listed())


@pytest.mark.slow
def test_entry_points_need_only_the_listed_signatures():
    code = "from tests.support.test_warmup import unlisted_signatures; print(*unlisted_signatures(), sep='\\n')"
    assert run_python(code, cwd=ROOT) == "", "add these to fairkernel/kernels/_signatures.py"


def test_every_kernel_is_listed():
    assert {kernel for kernel, _ in listed()} == all_kernels()


def test_warmup_leaves_this_process_with_every_listed_signature():
    fk.warmup()
    assert all(signature in kernel.signatures for kernel, signature in listed())


# A script with no __main__ guard. So that it is quick, it compiles one kernel itself and leaves one to a worker.
SCRIPT = """
import subprocess, sys
import fairkernel as fk
from fairkernel import precompile
from fairkernel.kernels import class_voting, stops

print("started")
precompile.FILES = [stops.__name__, class_voting.__name__]
precompile._WORKER_PROGRAM = {program!r}
precompile._compile_from = lambda queue: precompile._compile(stops.__name__)
with fk.thread_limit({n_jobs}):
    fk.warmup()
kernel = class_voting.add_class_votes
print(len(kernel.signatures), "loaded" if kernel.stats.cache_hits else "compiled")
"""
WORKER = f"from fairkernel import precompile as p; p.FILES = p.FILES[-2:]; {precompile._WORKER_PROGRAM}"


@pytest.mark.parametrize(
    ("program", "n_jobs", "expected"),
    [(WORKER, None, "loaded"), (WORKER, 1, "compiled"), ("raise SystemExit(1)", None, "compiled")],
    ids=["shared", "one thread", "the worker fails"],
)
@pytest.mark.slow
def test_workers_fill_the_cache(tmp_path, program, n_jobs, expected):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT.format(program=program, n_jobs=n_jobs))
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2", "PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["started", "1", expected]
