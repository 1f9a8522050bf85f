"""Whether partitions fit in the memory of whatever computes them."""

import math
import os
import sys
from typing import Any

# The workers need the rest for a second copy while X is converted, for the vectors per row, and for themselves.
_SHARE_OF_MEMORY = 0.25
_N_WEIGHED = 2  # partitions, the first and the middle one, which stand for all


def have_room(parts: list[Any]) -> bool:
    """`parts` are delayed values."""
    import dask
    from dask.sizeof import sizeof

    weighed = parts[:: math.ceil(len(parts) / _N_WEIGHED)]
    sizes = dask.compute(*map(dask.delayed(sizeof), weighed))
    return bool(max(sizes) * len(parts) <= _SHARE_OF_MEMORY * _memory())


def _memory() -> float:
    """In bytes: that of the current cluster's workers, or else of this machine."""
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    if client is not None and hasattr(client, "scheduler_info"):
        # Some versions of Dask describe only the first few workers. A limit of 0 is none.
        limits = [worker["memory_limit"] or math.inf for worker in client.scheduler_info()["workers"].values()]
        return float(min(limits, default=0) * len(client.nthreads()))
    if sys.platform == "win32":  # it has no sysconf
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
