"""How every kernel is compiled.

Numba's cache ignores changed flags and edits in other files. So a kernel calls only kernels of its own file,
and a change here needs the cache cleared.
"""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    # fastmath is always stated: left unset, it is inherited from the first caller.
    compiled = numba.njit(nogil=True, fastmath=fastmath, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no writable cache folder: compile in each process
            compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile with strict floating point."""
    return _compile(function, False)


def simd_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, so that they vectorise. NaN and infinity keep their meaning."""
    return _compile(function, {"reassoc", "contract"})


def _reserve(typing_context: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = cgutils.alloca_once(builder, context.get_data_type(numba.float64), count.literal_value)
        pointer.align = 64  # a cache line, so that no vector straddles two
        return pointer

    return numba.types.CPointer(numba.float64)(count), generate


def _allocate(count: int) -> Any:
    return np.empty(count).ctypes.data_as(ctypes.POINTER(ctypes.c_double))


# A pointer to a constant number of floats on the calling kernel's stack: scratch space without an allocation.
stack_floats: Callable[[int], Any] = _allocate if numba.config.DISABLE_JIT else intrinsic(prefer_literal=True)(_reserve)
