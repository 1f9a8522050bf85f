"""Each kernel on one thread, beside what one thread of this machine can read and multiply."""

import timeit
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from bench.kernel_calls import kernel_calls
from bench.methods import Options
from fairkernel.bench import measure
from fairkernel.bench.report import Record


def run(options: Options) -> Iterator[Record]:
    n, d, square = 1_000_000 if options.quick else 32_000_000, 32, np.ones((1500, 1500))
    first, second = np.ones((2, n))
    with threadpool_limits(1):
        bandwidth = 2 * first.nbytes / measure.seconds(lambda: first @ second)
        peak = 2 * len(square) ** 3 / measure.seconds(lambda: square @ square)
    yield {"kernel": "(BLAS dot; matrix product)", "GB/s": bandwidth / 1e9, "GFLOP/s": peak / 1e9}
    tiny = kernel_calls(8, 2)
    for name, (kernel, arguments) in kernel_calls(n, d).items():
        seconds = measure.seconds(lambda kernel=kernel, arguments=arguments: kernel(*arguments))
        moved, record = sum(getattr(argument, "nbytes", 0) for argument in arguments), {"kernel": name}
        if name == "logistic_hessian":
            rate = n // d * (d + 1) * (d + 2) / seconds
            record |= {"GFLOP/s": rate / 1e9, "of the limit": f"{rate / peak:.0%}"}
        elif not name.startswith("expgrad"):  # those never touch rows
            record |= {"GB/s": moved / seconds / 1e9, "of the limit": f"{moved / seconds / bandwidth:.0%}"}
        call = timeit.repeat("kernel(*arguments)", number=5000, globals={"kernel": kernel, "arguments": tiny[name][1]})
        yield record | {"ns per tiny call from Python": min(call) / 5000 * 1e9}
