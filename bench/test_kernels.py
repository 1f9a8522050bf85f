"""Kernel timings for pytest-benchmark: `pytest bench`."""

import pytest

from bench.kernel_calls import kernel_calls
from fairkernel import kernels


@pytest.mark.parametrize("name", kernels.__all__)
@pytest.mark.parametrize("n", [8, 1_000_000])
def test_kernel(benchmark, name, n):
    kernel, arguments = kernel_calls(n, 2 if n == 8 else 32)[name]
    assert kernel(*arguments) >= 0
    benchmark(kernel, *arguments)
