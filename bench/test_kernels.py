"""Kernel timings for pytest-benchmark: `pytest bench`."""

import pytest

from bench.kernel_calls import checked_call
from fairkernel import kernels


@pytest.mark.parametrize("name", kernels.__all__)
@pytest.mark.parametrize("n", [8, 1_000_000])
def test_kernel(benchmark, name, n):
    kernel, arguments = checked_call(name, n, 2 if n == 8 else 32)
    benchmark(kernel, *arguments)
