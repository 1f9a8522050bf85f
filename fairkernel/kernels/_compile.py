"""How every kernel is compiled.

Numba's cache ignores changed flags and edits in other files. So a kernel calls only functions of its own file,
and a change here needs the cache cleared.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from fairkernel.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

STACK_ROWS = 256  # a few such arrays, and the rows that they are for, stay in the first-level cache

_OPTIONS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # it serves only to pass a function as a value
    "_nrt": False,  # kernels allocate nothing, so they need no reference counts, which are slow to compile
}
_REORDERED = {"reassoc", "contract"}


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    # fastmath is always stated: left unset, it is inherited from the first caller.
    compiled = numba.njit(nogil=True, fastmath=fastmath, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no writable cache folder: compile in each process
            compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile with strict floating point."""
    return _compile(function, False)


def simd_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, so that they vectorise. NaN and infinity keep their meaning."""
    return _compile(function, _REORDERED)


def inner(function: Function) -> Function:
    """`kernel` for a function that only kernels call. It needs no entry from Python and no cache of its own."""
    return cast(Function, register_jitable(fastmath=False, **_OPTIONS)(function))


def simd_inner(function: Function) -> Function:
    """`simd_kernel` for a function that only kernels call."""
    return cast(Function, register_jitable(fastmath=_REORDERED, **_OPTIONS)(function))


def _allocate_on_stack(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(types.float64), STACK_ROWS)

    return types.CPointer(types.float64)(), generate


# Scratch space of STACK_ROWS floats, which lasts until the calling function returns. It has no length or slices.
stack_floats: Callable[[], Array] = (
    (lambda: np.empty(STACK_ROWS)) if numba.config.DISABLE_JIT else intrinsic(_allocate_on_stack)
)
