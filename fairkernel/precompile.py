"""Compiling ahead of time.

Numba compiles one function at a time in a process. So further processes fill the cache, and this one loads what they
wrote. Each takes whole files of kernels, since two that wrote the same kernel's cache at once could corrupt it.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from numba import config
from numba.core import event

from fairkernel.kernels import cell_counts
from fairkernel.kernels._signatures import FILES, signatures_in
from fairkernel.support.threads import allowed_threads

_MOST_WORKERS = 3  # the slowest file is a quarter of the work, so more would only wait for it
_WORKER_PROGRAM = "from fairkernel.precompile import _compile_from; _compile_from(0)"  # 0 is the standard input


def warmup() -> None:
    """Compile every kernel for every input type, so that no later call has to. It takes about half a minute.

    It uses up to four processes, or as many as `thread_limit` allows. Run it while building a container image, on the
    kind of processor that will run the image.
    """
    if config.DISABLE_JIT:
        return
    queue, entrance = os.pipe()  # holds a byte for each file, which only one process can read
    os.write(entrance, bytes(range(len(FILES))))
    os.close(entrance)
    workers = _Workers(queue)
    try:
        with event.install_listener("numba:compile", workers):
            _compile_from(queue)
        workers.wait()
    finally:
        workers.stop()
        os.close(queue)
    for file in FILES:  # loads the workers' results, and compiles whatever they failed to
        _compile(file)


def _compile(file: str) -> None:
    for kernel, signature in signatures_in(file):
        kernel.compile(signature)


def _compile_from(queue: int) -> None:
    while taken := os.read(queue, 1):
        _compile(FILES[taken[0]])


def _can_share_work() -> bool:
    """A worker needs a cache to leave its results in, and an interpreter: an embedding program is not one."""
    has_cache = cell_counts.stats.cache_path is not None  # type: ignore[attr-defined]
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not getattr(sys, "frozen", False)
    return has_cache and is_python


class _Workers(event.Listener):  # type: ignore[misc]
    """Processes that take files from the queue. They start when the first kernel is found missing from the cache."""

    def __init__(self, queue: int) -> None:
        self._queue = queue
        self._n_to_start = min(allowed_threads() - 1, _MOST_WORKERS) if _can_share_work() else 0
        self._processes: list[subprocess.Popen[bytes]] = []

    def on_start(self, _: event.Event) -> None:
        n_workers, self._n_to_start = self._n_to_start, 0
        for _worker in range(n_workers):
            with suppress(OSError):  # where no process may be started, this one does all the work
                self._processes.append(self._start())

    def on_end(self, _: event.Event) -> None:
        pass

    def _start(self) -> subprocess.Popen[bytes]:
        # A new interpreter, unlike multiprocessing, does not run the user's script again.
        settings = {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "NUMBA_CACHE_DIR": config.CACHE_DIR,
        }
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER_PROGRAM],
            stdin=self._queue,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
        )

    def wait(self) -> None:
        for process in self._processes:
            process.wait()

    def stop(self) -> None:
        """After an error or Ctrl-C, none is left running."""
        for process in self._processes:
            process.kill()
        self.wait()
