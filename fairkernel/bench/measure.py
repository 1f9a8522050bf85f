"""Time and peak memory of one call."""

import ctypes
import re
import statistics
import time
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_PROCESS = Path("/proc/self")
_RESET_PEAK = "5"  # what Linux's clear_refs takes to forget the peak so far
_MOST_RUNS = 200  # more would not steady a median
_LEAST_RUNS = 3  # the fewest whose median ignores one disturbed run
_OVERRUN = 6  # the budgets that those few runs may take


class Measured(NamedTuple):
    result: Any
    seconds: float
    peak_mb: float | None  # how far the process's resident memory rose, if the system tells


def status_mb(field: str) -> float:
    """One of the memory figures that Linux keeps for this process."""
    found = re.search(rf"{field}:\s+(\d+)", (_PROCESS / "status").read_text())
    if found is None:
        raise OSError(f"The process's status has no {field}.")
    return int(found[1]) / 1024


def _reset_peak() -> float | None:
    """The resident MB, from which the peak starts again. None where /proc is missing or read-only."""
    try:
        status_mb("VmHWM")
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
        (_PROCESS / "clear_refs").write_text(_RESET_PEAK)
        return status_mb("VmRSS")
    except OSError:
        return None


def has_resident_peak() -> bool:
    return _reset_peak() is not None


def once(call: Callable[[], Any]) -> Measured:
    before = _reset_peak()
    started = time.perf_counter()
    result = call()
    elapsed = time.perf_counter() - started
    rise = None if before is None else round(max(status_mb("VmHWM") - before, 0.0), 1)
    return Measured(result, elapsed, rise)


def traced_peak_mb(call: Callable[[], Any]) -> float:
    """The peak of what Python and NumPy allocate. It works on any system, but slows the call, so is never timed."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        call()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return round((peak - before) / 2**20, 1)


def _needs_another(times: list[float], budget: float) -> bool:
    if len(times) < _LEAST_RUNS:
        return not times or sum(times) < _OVERRUN * budget
    return len(times) < _MOST_RUNS and sum(times) < budget


def repeated(call: Callable[[], Any], budget: float = 1.0, times: list[float] | None = None) -> list[float]:
    """The seconds of as many runs as fit the budget, and of three unless they are very slow."""
    times = list(times or [])
    while _needs_another(times, budget):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return times


def seconds(call: Callable[[], Any], budget: float = 0.3) -> float:
    """The median time, after one run that loads or compiles what it needs."""
    call()
    return statistics.median(repeated(call, budget))
