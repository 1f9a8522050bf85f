"""What Student's limits miss in a regression's means: skewed values, and weights that go with the values."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.sums import REWEIGHTED, Sums
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.estimates import NORMAL, Bounds, Means, gamma_bounds

# Where the sums of a mean's values and of their squares lie, in "errors" followed by "spreads", and in "reweighted".
_COLUMNS = {
    "mean_prediction": (0, 4),
    "mean_error": (1, 3),
    "mean_absolute_error": (2, 3),
    "mean_squared_error": (3, 5),
    "root_mean_squared_error": (3, 5),
}
SIGNED_MEANS = ("mean_prediction", "mean_error")  # in the order of "cubes"

# Below this part of the squared mean, a variance leaves a third moment that is mostly rounding error.
_LEAST_VARIANCE = 1e-8
# A sample that misses a long tail also understates its skewness. So that is multiplied by the factor, and the term
# is added on both sides; both double at _FEW_ROWS. All were sized by simulation, on gamma and lognormal values.
_SKEW_FACTOR = 2.0
_SKEW_TERM = 0.5
_FEW_ROWS = 100
# Squared errors can look tame and still owe half of their mean to rows that the sample lacks. The errors of such rows
# are taken to be this many times the root mean square, which sufficed when a twentieth were five times as wide.
_MISSED_ERROR = 5.0
# A small cell may lack the heavy rows. So the cost of the weights in all cells counts as this many rows beside its own.
_BORROWED_ROWS = 100


def _moments(sums: Sums, name: str, pooled: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The weight, the mean and the variance, which is NaN where rounding has taken too much of it."""
    weight = sums["weight"].sum(axis=(2, 3)).sum(axis=pooled, keepdims=True)
    powers = np.concatenate([sums["errors"], sums["spreads"]], axis=-1).sum(axis=pooled, keepdims=True)
    mean, mean_square = (divide(powers[..., column], weight) for column in _COLUMNS[name])
    variance = mean_square - mean**2
    return weight, mean, np.where(variance > _LEAST_VARIANCE * mean**2, variance, np.nan)


def weighted_sizes(sums: Sums, name: str, noise: str, kish: Array, pooled: tuple[int, ...]) -> Array:
    """Effective rows under sampling weights or ids. They are fewer than Kish's where heavy rows have extreme values."""
    if REWEIGHTED[noise] not in sums or np.array_equal(sums[noise], sums["rows"]):  # format 1, or no weights
        return kish
    sizes = np.fmin(kish, _sandwich_sizes(sums, name, noise, pooled))
    rows = sums["rows"].sum(axis=(2, 3)).sum(axis=pooled, keepdims=True)
    rows_per_size = divide(rows, sizes)
    usual = np.nansum(rows * rows_per_size) / rows.sum()
    blended = (rows * rows_per_size + _BORROWED_ROWS * usual) / (rows + _BORROWED_ROWS)
    return np.asarray(np.minimum(sizes, np.maximum(rows / blended, 1)))


@np.errstate(over="ignore", invalid="ignore")
def _sandwich_sizes(sums: Sums, name: str, noise: str, pooled: tuple[int, ...]) -> Array:
    """The unweighted rows that would measure the mean as precisely. NaN if unknown."""
    weight, mean, variance = _moments(sums, name, pooled)
    squares = sums[noise].sum(axis=(2, 3)).sum(axis=pooled, keepdims=True)
    reweighted = sums[REWEIGHTED[noise]]
    first, second = (reweighted[..., column].sum(axis=pooled, keepdims=True) for column in _COLUMNS[name])
    sizes = variance * divide(weight**2, second - 2 * mean * first + mean**2 * squares)
    return np.where(sizes > 0, sizes, np.nan)


@np.errstate(over="ignore", invalid="ignore")
def skewness(sums: Sums, name: str, pooled: tuple[int, ...]) -> Array:
    """Of the values behind one of `SIGNED_MEANS`. 0 if unknown."""
    if "cubes" not in sums:  # format 1
        return np.array(0.0)
    weight, mean, variance = _moments(sums, name, pooled)
    mean_cube = divide(sums["cubes"][..., SIGNED_MEANS.index(name)].sum(axis=pooled, keepdims=True), weight)
    skew = divide(mean_cube - 3 * mean * variance - mean**3, variance**1.5)
    return np.where(np.isfinite(skew), skew, 0.0)


def skewed_bounds(means: Means, variances: Array, skew: Array, multiple: float) -> Bounds:
    """Student's limits, moved outward by Cornish and Fisher's term for skewness. Neither is ever moved inward.

    `variances` are the cells' own. One that `means` has borrowed already allows for a tail that the cell has missed.
    """
    low, high = means.bounds(multiple)
    step = (2 * multiple**2 + 1) / 6 * np.sqrt(variances) / means.sizes * (1 + _FEW_ROWS / means.sizes)
    down, up = (_SKEW_TERM + _SKEW_FACTOR * np.maximum(side, 0) for side in (-skew, skew))
    return Bounds(low - down * step, high + up * step)


def loss_bounds(name: str, means: Means, variances: Array, multiple: float) -> Bounds:
    """For a mean absolute or squared error: the wider of Student's and gamma limits. The latter use `variances`."""
    tail = NORMAL.cdf(-multiple)
    low, high = gamma_bounds(means.values, variances, means.sizes, tail)
    if name == "mean_squared_error":
        missed_share = -np.log(tail) / means.sizes  # a kind of row this common is absent with probability `tail`
        high = means.values + np.hypot(high - means.values, missed_share * _MISSED_ERROR**2 * means.values)
    student = means.bounds(multiple)
    return Bounds(np.clip(student.low, 0, low), np.maximum(student.high, high))
