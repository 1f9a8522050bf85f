"""Limits as one deterministic model can meet them."""

from dataclasses import replace

import numpy as np

from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.limits import Bound, Limit

_NEAR_ENOUGH = 0.001  # under the standard error of a rate near one half on 250,000 rows


def for_one_model(constraints: Constraints) -> Constraints:
    """With each range wide enough to hit without a lottery: an equality holds to a row or 0.001, whichever is more."""
    if not constraints.bounds:
        return constraints
    return replace(constraints, limits=tuple(map(_widened, constraints.limits)))


def _widened(limit: Limit) -> Limit:
    if not isinstance(limit, Bound) or limit.low is None or limit.high is None:
        return limit
    least_half_width = np.maximum(1 / limit.rates.sizes, _NEAR_ENOUGH)
    return replace(limit, leeway=np.maximum(least_half_width - limit.width / 2, 0.0))
