import os
import signal
import time

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fairkernel as fk
from fairkernel.datasets import load_adult, make_biased

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Before the workers start. Each would compile the same kernels, and they could spoil each other's cache files."""
    fk.warmup()
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers fill the cores, and OpenMP's idle threads spin


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "kill_a_worker" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def adult():
    return load_adult()


@pytest.fixture(scope="session")
def biased():
    """X, y and two groups with a selection gap near 0.3."""
    data = make_biased(4000, 5, bias=1.5)
    for array in (data.X, data.y, data.sensitive["group"]):
        array.setflags(write=False)  # so that any test in which we write to an input fails
    return data.X, data.y, data.sensitive["group"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def cluster():
    """Two Dask worker processes on loopback, started once for all tests. Use them through `client`."""
    from distributed import LocalCluster

    # The scheduler serves HTTP even without a dashboard, by default on every interface.
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    """Dask computes on the cluster during this test, and no longer."""
    from distributed import Client

    with Client(cluster) as connected:
        yield connected


@pytest.fixture
def kill_a_worker(client):
    """A function that kills one of the cluster's own workers, and returns once a fresh one has taken its place."""

    def kill():
        client.wait_for_workers(2)
        held = client.has_what()
        processes = client.run(os.getpid)
        victim = max(processes, key=lambda address: len(held.get(address, ())))  # the one with the most to lose
        os.kill(processes[victim], signal.SIGKILL)
        deadline = time.monotonic() + 60
        while victim in client.nthreads():
            assert time.monotonic() < deadline, "The scheduler has not noticed that the worker is gone."
            time.sleep(0.02)
        client.wait_for_workers(2, timeout=120)

    return kill
