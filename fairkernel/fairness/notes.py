"""Warnings about a result that meets its constraint and still may not be what its user hopes."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constant import beats_a_constant, warn_if_constant
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import ERROR, FALSE_POSITIVE, TRUE_POSITIVE
from fairkernel.fairness.feasibility import meets_bounds
from fairkernel.fairness.limits import Comparison
from fairkernel.fairness.rates import RateKey
from fairkernel.support.errors import listing, warn

_AS_LARGE = 2.0  # with rates under this many tolerances, one group may have twice another's
_RARE = 0.2  # a tolerance as large as higher rates is slack on purpose
_REAL_LOSS = 0.01  # a smaller change in a group's rate harms too few to call levelling down
_REAL_SHARE = 0.2  # and so does a smaller share of the rate or its complement: cut-offs of equal error differ by that
_TOKEN_GAIN = 0.1  # of the largest loss: a smaller gain leaves no group better off to speak of
_FEWER_MISTAKES = {ERROR: -1, FALSE_POSITIVE: -1, TRUE_POSITIVE: 1}  # the direction in which each rate improves


def remark_on(means: Array, plain_means: Array, constraints: Constraints) -> None:
    """`plain_means` are the cell means of the best classifier without the constraint."""
    # Where a bound rules out the plain model, it explains a loss or a constant as well as parity or the costs do.
    plain_is_allowed = meets_bounds(constraints, plain_means)
    if warn_if_constant(means, constraints, beats_a_constant(plain_means, constraints), plain_is_allowed):
        return
    for limit, span in constraints.spans:
        if not isinstance(limit, Comparison):
            continue
        rates = constraints.rates(means)[span]
        if limit.ratio == 1 and constraints.tolerance < 1:
            _warn_if_tolerance_dwarfs(rates, limit.rates.keys, constraints.tolerance)
        if plain_is_allowed:
            _warn_if_levelled_down(rates, constraints.rates(plain_means)[span], limit.rates.keys)


def _warn_if_tolerance_dwarfs(rates: Array, keys: list[RateKey], tolerance: float) -> None:
    names = np.array([key.kind.family.name for key in keys])
    small = min(_AS_LARGE * tolerance, _RARE)
    for name in dict.fromkeys(names.tolist()):
        own = rates[names == name]
        if 0 < own.max() <= small:
            _warn_of_small_rates(name, own, tolerance, "Use ratio, or a smaller tolerance.")
        elif 0 < (1 - own).max() <= small:
            _warn_of_small_rates(f"1 - {name}", 1 - own, tolerance, "Use a smaller tolerance.")


def _warn_of_small_rates(subject: str, values: Array, tolerance: float, advice: str) -> None:
    warn(
        f"The tolerance of {tolerance:g} is about as large as the rates themselves: {subject} lies between "
        f"{values.min():.4f} and {values.max():.4f}, so one group's may be several times another's. {advice}"
    )


def _warn_if_levelled_down(rates: Array, plain_rates: Array, keys: list[RateKey]) -> None:
    """Only mistakes count as a loss: whether it is good to be selected is not known."""
    directions = np.array([_FEWER_MISTAKES.get(key.kind.family, 0) for key in keys])
    if not directions.all():
        return
    gains = directions * (rates - plain_rates)
    worst = int(gains.argmin())
    loss = -gains[worst]
    is_real = loss > max(_REAL_LOSS, _REAL_SHARE * min(plain_rates[worst], 1 - plain_rates[worst]))
    if is_real and gains.max() < _TOKEN_GAIN * loss:
        names = listing(list(dict.fromkeys(key.kind.family.name for key in keys)))
        how = "with no group better off" if keys[worst].kind.family == ERROR else "only by adding mistakes"
        warn(
            f"Parity in {names} was reached {how}: one group's {keys[worst].kind.name} "
            f"went from {plain_rates[worst]:.3f} to {rates[worst]:.3f}, and no group's mistakes fell. "
            "Consider another criterion, or better data for the group that the model serves worst."
        )
