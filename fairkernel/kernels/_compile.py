"""How every kernel is compiled.

Numba's cache ignores changed flags and edits in other files. So a kernel calls only functions of its own file,
and a change here needs the cache cleared.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from fairkernel.arrays import Array
from fairkernel.kernels._pipeline import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "error_model": "numpy",
    "pipeline_class": Pipeline,
    "no_cfunc_wrapper": True,  # it serves only to pass a function as a value
    "_nrt": False,  # kernels make and return no arrays, so they need no reference counts, which are slow to compile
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


def _reserve(typing_context: Any, count: Any) -> Any:
    floats = numba.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = cgutils.alloca_once(builder, context.get_data_type(floats.dtype), count.literal_value)
        pointer.align = 64  # a cache line, so that no vector straddles two
        length, itemsize = (context.get_constant(numba.intp, size) for size in (count.literal_value, 8))
        array = context.make_array(floats)(context, builder)
        context.populate_array(array, data=pointer, shape=[length], strides=[itemsize], itemsize=itemsize, meminfo=None)
        return array._getvalue()

    return floats(count), generate


# An array of a constant number of floats on the calling kernel's stack: scratch space without an allocation.
stack_floats: Callable[[int], Array] = (
    np.empty if numba.config.DISABLE_JIT else intrinsic(prefer_literal=True)(_reserve)
)
