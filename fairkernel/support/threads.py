"""Serial kernels run over blocks of rows on a kept thread pool.

Blocks depend on the input alone and are merged in order, so any thread count gives the same bits. Numba's
own `parallel=True` is avoided: its backends break after `fork` or under several Python threads.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numba import config

from fairkernel.arrays import Array
from fairkernel.support.arguments import whole_number

Block = TypeVar("Block")
Result = TypeVar("Result")

BLOCK_ROWS = 1 << 18  # of the lightest kernel, a few times the cost of waking a thread
_PADDING = 16  # entries of 8 bytes: two cache lines, since processors fetch them in pairs
_ROWS_PER_ENTRY = 16  # each block zeroes and merges a table of its own, which must stay small beside its rows

_limit: ContextVar[int | None] = ContextVar("fairkernel_threads", default=None)


class _Shared:
    """The state that threads share. A forked child has none of the threads, so it starts afresh."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(max(config.NUMBA_NUM_THREADS - 1, 1), "fairkernel")
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None

    def after_fork(self) -> None:
        if self.blas_users:
            self.blas_limit.restore_original_limits()
        _Shared.__init__(self)


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.after_fork)


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """Use at most `n_jobs` threads for kernels inside a `with` block.

    Parameters
    ----------
    n_jobs : int or None
        None or -1 changes nothing. The default, and the most, is `NUMBA_NUM_THREADS`: every core that the process may
        run on.
    """
    token = _limit.set(_limit.get() if n_jobs in (None, -1) else whole_number("n_jobs", n_jobs, 1))
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its spinning workers would starve ours, and its sums depend on their number."""
    with _shared.lock:
        if not _shared.blas_users:
            _shared.blas_limit = _blas().limit(limits=1)
        _shared.blas_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.blas_users -= 1
            if not _shared.blas_users:
                _shared.blas_limit.restore_original_limits()


def allowed_threads() -> int:
    """How many cores a call may use."""
    return int(min(_limit.get() or config.NUMBA_NUM_THREADS, config.NUMBA_NUM_THREADS))


def map_blocks(work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """`[work(block) for block in blocks]`, shared between this thread and the pool."""
    n_threads = min(len(blocks), allowed_threads())
    if n_threads < 2 or not threading.main_thread().is_alive():  # the pool closes with the main thread
        return [work(block) for block in blocks]
    results: list[Any] = [None] * len(blocks)
    waiting = iter(range(len(blocks)))

    def drain() -> None:
        for position in waiting:
            results[position] = work(blocks[position])

    helpers = [_shared.pool.submit(drain) for _ in range(n_threads - 1)]
    try:
        drain()
    finally:
        for _ in waiting:  # after an error or Ctrl-C, leave the helpers nothing more to start
            pass
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def row_blocks(n_rows: int, size: int = BLOCK_ROWS) -> list[slice]:
    """Equal blocks of at most `size` rows: one, or an even number so that two threads finish together."""
    n_blocks = 1 if n_rows <= size else 2 * math.ceil(n_rows / (2 * size))
    return [slice(n_rows * block // n_blocks, n_rows * (block + 1) // n_blocks) for block in range(n_blocks)]


def fill_blocks(kernel: Callable[..., int], *arrays: Array, size: int = BLOCK_ROWS) -> int:
    """Run a kernel on matching blocks of the arrays and total what it returns."""
    blocks = row_blocks(len(arrays[0]), size)
    return sum(map_blocks(lambda rows: kernel(*(array[rows] for array in arrays)), blocks))


def private_table(shape: tuple[int, ...], dtype: type = float) -> Array:
    """Zeros that share no cache line with another thread's table."""
    padded: Array = np.zeros(math.prod(shape) + 2 * _PADDING, dtype)
    return padded[_PADDING:-_PADDING].reshape(shape)


def sum_blocks(
    kernel: Callable[..., int],
    columns: Sequence[Array | None],
    *extra: Any,
    shape: tuple[int, ...],
    dtype: type = float,
) -> tuple[Array, int]:
    """Run `kernel(*columns, *extra, table)` by blocks. Return the summed table and the rows refused."""

    def tabulate(rows: slice) -> tuple[Array, int]:
        table = private_table(shape, dtype)
        block = [None if column is None else column[rows] for column in columns]
        refused = kernel(*block, *extra, table)
        return table, refused

    assert columns[0] is not None
    size = max(BLOCK_ROWS, _ROWS_PER_ENTRY * math.prod(shape[:2]))
    results = map_blocks(tabulate, row_blocks(len(columns[0]), size))
    total, refused = results[0]
    for table, more in results[1:]:
        total += table
        refused += more
    return total, refused
