"""Reaches the kernels that post-process several classes."""

import warnings

import numpy as np

from fairkernel.postprocessing.postprocessor import FairPostprocessor
from fairkernel.support.errors import FairnessWarning


def compile_class_postprocessing() -> None:
    """Each kernel has one signature, whatever the input's types."""
    labels, groups = np.divmod(np.arange(300) % 6, 2)
    with warnings.catch_warnings(action="ignore", category=FairnessWarning):
        FairPostprocessor("precomputed").fit(np.eye(3)[labels], labels, sensitive_features=groups)
