import numpy as np
from scipy.special import expit


def padded(X):
    return np.column_stack([X, np.ones(len(X))])


def residuals(X, signed_weights, coef):
    return abs(signed_weights) * (expit(padded(X) @ coef) - (signed_weights > 0))


def loss(X, signed_weights, coef):
    return abs(signed_weights) @ np.logaddexp(0, -np.sign(signed_weights) * (padded(X) @ coef))


def curvatures(X, signed_weights, coef):
    margins = padded(X) @ coef
    return abs(signed_weights) * expit(margins) * expit(-margins)


def hessian(X, curvatures):
    return sum(curvature * np.outer(row, row) for row, curvature in zip(padded(X), curvatures, strict=True))


def influence(X, residuals, directions):
    return directions @ (padded(X) * residuals[:, None]).T
