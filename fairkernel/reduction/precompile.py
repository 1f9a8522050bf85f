"""Reaching the kernels that the reduction uses for several classes."""

import numpy as np

from fairkernel.reduction.classifier import ExponentiatedGradient

_N_ROWS = 600


def compile_class_reduction() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(_N_ROWS, 3))
    for weights in (None, np.full(_N_ROWS, 0.5)):
        model = ExponentiatedGradient(validation=None)
        model.fit(X, X.argmax(axis=1), sensitive_features=X[:, 0] > 0, sample_weight=weights).predict(X)
