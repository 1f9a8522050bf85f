"""We run inside other people's processes."""

import logging
import os
import pickle
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fairkernel as fk
from fairkernel.support.threads import map_blocks
from tests.helpers import ROOT, run_python


def everything(n_rows=300_000):
    """Results of each method, on enough rows for several blocks."""
    data = fk.datasets.make_biased(n_rows, 30)
    rows = {"sensitive_features": data.sensitive["group"]}
    results = [
        fk.assess(data.y, y_score=data.X[:, 1], sample_weight=abs(data.X[:, 2]), **rows).by_group("mean_score"),
        fk.preferential_sample(data.y, data.X[:, 1], **rows),
        fk.ExponentiatedGradient().fit(data.X, data.y, **rows).decision_proba(data.X),
        fk.InfluenceReweigher(beta=0.8, gamma=0.0).fit(data.X, data.y, **rows).sample_weight_,
    ]
    return joblib.hash(results)


def test_any_thread_count_gives_the_same_bits():
    with fk.thread_limit(1), threadpool_limits(1):
        alone = everything()
    assert everything() == alone
    code = "from tests.support.test_guest import everything; print(everything())"
    assert run_python(code, env=os.environ | {"NUMBA_NUM_THREADS": "5"}, cwd=ROOT) == alone


def test_many_threads_at_once_leave_global_state_alone():
    def state():
        logger = logging.getLogger("fairkernel")
        return (
            threadpool_info(),
            pickle.dumps(np.random.mtrand._rand),
            np.geterr(),
            logger.level,
            logger.handlers[:],
            logging.root.handlers[:],
        )

    expected, before = everything(60_000), state()
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(everything, [60_000] * 6)) == {expected}
    assert state() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_fork_and_under_joblib():
    code = """
        import multiprocessing, joblib, numba
        from tests.support.test_guest import everything
        results = [everything(60_000)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results += pool.map_async(everything, [60_000] * 2).get(300)
        results += joblib.Parallel(2)(joblib.delayed(everything)(60_000) for _ in range(2))
        print(len(set(results)), numba.np.ufunc.parallel._is_initialized)
    """
    assert run_python(code, cwd=ROOT) == "1 False"


def test_highs_still_takes_the_users_thread_count():
    code = """
        import fairkernel as fk, highspy
        fk.solve_weights([[-1.0, -2.0]], [-1.0])
        own = highspy.Highs()
        own.silent()
        own.setOptionValue("threads", 3)
        own.minimize(own.addVariable(1, 2))
        fk.solve_weights([[-1.0, -2.0]], [-1.0])
        print(own.getModelStatus().name)
    """
    assert run_python(code) == "kOptimal"


def test_an_interrupt_stops_the_remaining_blocks():
    started, interrupted = [], threading.Event()

    def work(block):
        started.append(block)
        if threading.current_thread() is threading.main_thread():
            threading.Timer(0.2, interrupted.set).start()
            raise KeyboardInterrupt
        interrupted.wait()

    with pytest.raises(KeyboardInterrupt):
        map_blocks(work, range(100_000))
    assert len(started) <= os.cpu_count()


def test_imports_stay_light():
    code = """
        import sys, fairkernel as fk
        assert "numpy" not in sys.modules
        rows = {"sensitive_features": list("aabb")}
        fk.assess([1, 0, 1, 0], [1, 1, 1, 0], **rows).gap("equalized_odds")
        fk.preferential_sample([1, 0, 1, 0], [1, 2, 3, 4], **rows)
        fk.datasets.load_adult()
        print(list({"sklearn", "pandas", "polars", "matplotlib", "dask", "highspy"} & set(sys.modules)))
    """
    assert run_python(code) == "[]"


def test_no_writable_cache(tmp_path):
    # A file in each place where a cache folder would go stops even root from making one.
    shutil.copytree(Path(fk.__file__).parent, tmp_path / "fairkernel", ignore=shutil.ignore_patterns("__pycache__"))
    blocker = tmp_path / "fairkernel" / "kernels" / "__pycache__"
    blocker.touch()
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    code = """
        import fairkernel as fk
        print(fk.demographic_parity_gap(None, [1, 0], sensitive_features=[0, 1]), fk.__file__)
    """
    assert run_python(code, env=env, cwd=tmp_path) == f"1.0 {tmp_path / 'fairkernel' / '__init__.py'}"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_limits_are_refused_before_any_large_allocation():
    code = """
        import resource, warnings, numpy as np, fairkernel as fk
        warnings.simplefilter("ignore")
        ids = np.arange(1_000_000)
        X, y = np.ones((len(ids), 1)), ids // 7 % 2
        fk.ExponentiatedGradient().fit(X, y, sensitive_features=ids % 2)
        fk.assess(y, y, sensitive_features=np.c_[ids % 2, ids % 3] * 10**9, control_features=y)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 500_000_000,) * 2)
        calls = [
            lambda: fk.assess(y, y, sensitive_features=ids),
            lambda: fk.assess(y, y, sensitive_features=np.c_[ids % 60_000, ids // 20]),
            lambda: fk.assess(y, y, sensitive_features=ids % 60_000, control_features=ids // 20),
            lambda: fk.assess_many(y, y_score=X, cutoffs=ids[:20_000], sensitive_features=ids % 60_000),
            lambda: fk.ExponentiatedGradient().fit(X, y, sensitive_features=ids % 60_000),
            lambda: fk.FairPostprocessor(use_groups=False).fit(X, y, sensitive_features=ids % 1000),
        ]
        for call in calls:
            try:
                call()
            except ValueError as error:
                print("limit" in str(error) or "Bin it" in str(error))
    """
    assert run_python(code).split() == ["True"] * 6


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX timers")
def test_ctrl_c_stops_a_fit_and_leaves_it_usable():
    code = """
        import signal, fairkernel as fk
        from threadpoolctl import threadpool_info
        data = fk.datasets.make_biased(200_000, 40, 10)
        fit = lambda model: model.fit(data.X, data.y, sensitive_features=data.sensitive["group"])
        expected, before = fit(fk.ExponentiatedGradient()).error_, threadpool_info()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            fit(fk.ExponentiatedGradient(precision=0, max_iter=10**9))
        except KeyboardInterrupt:
            print(threadpool_info() == before, fit(fk.ExponentiatedGradient()).error_ == expected)
    """
    assert run_python(code) == "True True"
