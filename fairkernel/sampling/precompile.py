"""Compiling the kernels that sampling needs for several classes."""

import numpy as np

from fairkernel.sampling.massage import massage
from fairkernel.sampling.resample import preferential_sample


def compile_class_sampling() -> None:
    y = np.array([0, 0, 0, 1, 2, 0, 1, 1, 1, 2])
    groups = np.arange(2).repeat(5)
    for function in (massage, preferential_sample):
        function(y, np.eye(3)[y], sensitive_features=groups)
