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


def bumps(margins, widths):
    return 0.75 * np.clip(1 - (margins / widths) ** 2, 0, None) / widths


def boundary_sums(X, margins, codes, weights, widths):
    members = codes == np.arange(len(widths))[:, None]
    slopes = (members * weights * bumps(margins, widths[codes])) @ padded(X)
    return slopes, [members @ (weights * (margins > 0)), (members * (abs(margins) < widths[codes])).sum(axis=1)]


def boundary_curvatures(X, signed_weights, coef, width, gain):
    return curvatures(X, signed_weights, coef) + gain * abs(signed_weights) * bumps(padded(X) @ coef, width)
