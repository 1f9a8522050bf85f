"""Compare methods on repeated splits of the same data: yours, another library's and ours."""

from fairkernel.bench.method import Method
from fairkernel.bench.ours import our_methods
from fairkernel.bench.problem import Problem
from fairkernel.bench.results import Results
from fairkernel.bench.runner import run

__all__ = ["Method", "Problem", "Results", "our_methods", "run"]
