"""How every kernel is compiled.

Numba's cache ignores changed flags and edits in other files. So a kernel calls only kernels of its own file,
and a change here needs the cache cleared.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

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
