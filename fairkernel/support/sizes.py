"""How much memory an object's arrays hold. A Dask worker moves to disk only what it knows to be large."""

import sys
from typing import Any

import numpy as np


class Sized:
    """Makes `sys.getsizeof`, which is what Dask asks, count the attributes too."""

    def __sizeof__(self) -> int:
        return _bytes_in(list(vars(self).values()), set())


def _bytes_in(value: Any, seen: set[int]) -> int:
    if id(value) in seen:
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return value.nbytes  # NumPy's own figure is nothing for a view
    if isinstance(value, list | tuple):
        return sum(_bytes_in(each, seen) for each in value)
    if hasattr(value, "indptr"):
        return _bytes_in(value.data, seen) + _bytes_in(value.indices, seen) + _bytes_in(value.indptr, seen)
    return sys.getsizeof(value)
