"""Time and peak memory of one call."""

import ctypes
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def status_mb(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def once(call: Callable[[], Any]) -> tuple[Any, float, float | None]:
    """The result, the seconds, and how far the process's memory rose in MB, which only Linux can tell."""
    if on_linux := sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")
        before = status_mb("VmRSS")
    started = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - started
    return result, seconds, round(status_mb("VmHWM") - before, 1) if on_linux else None


def repeated(call: Callable[[], Any], budget: float = 1.0, times: list[float] | None = None) -> list[float]:
    """The seconds of up to 200 runs: as many as fit the budget, and three unless they are very slow."""
    times = list(times or [])
    while not times or (len(times) < 200 and sum(times) < budget) or (len(times) < 3 and sum(times) < 6 * budget):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return times


def seconds(call: Callable[[], Any], budget: float = 0.3) -> float:
    """The median time, after one run that loads or compiles what it needs."""
    call()
    return statistics.median(repeated(call, budget))
