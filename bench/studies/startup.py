"""What a new process pays, with an empty and with a filled kernel cache."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from bench.methods import Options
from fairkernel.bench.report import Record

PROGRAMS = {
    "python alone": "pass",
    "import fairkernel": "import fairkernel",
    "import and first assess": "import fairkernel as fk; fk.assess([1, 0], [1, 1], sensitive_features=[0, 1])",
    "import and first fit": (
        "import fairkernel as fk; d, _ = fk.datasets.load_adult();"
        "fk.ExponentiatedGradient().fit(d.X, d.y, sensitive_features=d.sensitive['sex'])"
    ),
    "python -m fairkernel": "from fairkernel.__main__ import main; main()",
    "warmup": "import fairkernel; fairkernel.warmup()",
}
_N_QUICK = 3  # of the programs: those that compile next to nothing


def run(options: Options) -> Iterator[Record]:
    for title, program in list(PROGRAMS.items())[: _N_QUICK if options.quick else None]:
        times = []
        with tempfile.TemporaryDirectory() as cache:
            for _ in range(2 if options.quick else 3):
                started = time.perf_counter()
                subprocess.run(
                    [sys.executable, "-c", program],
                    env=os.environ | {"NUMBA_CACHE_DIR": cache},
                    check=True,
                    capture_output=True,
                )
                times.append(time.perf_counter() - started)
        yield {"program": title, "first seconds": times[0], "later seconds": min(times[1:])}
