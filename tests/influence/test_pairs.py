from itertools import combinations

import numpy as np
import pytest

from fairkernel.fairness.constraints import Constraints
from fairkernel.influence.pairs import cell_prices, widest_pairs


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("most", [1, 7, 1000])
def test_the_widest_pairs_are_those_of_a_full_list(constraint, most):
    rng = np.random.default_rng(0)
    totals = rng.integers(0, 6, (3, 8, 2))
    means = rng.random(totals.size)
    constraints = Constraints.parity(totals, constraint, 0.0)
    rates = constraints.rates(means)
    events = constraints.rate_set.events
    gaps = [abs(rates[a] - rates[b]) for a, b in combinations(range(len(events)), 2) if events[a] == events[b]]

    pairs = widest_pairs(constraints, rates, most)
    expected = pytest.approx(sorted(gaps, reverse=True)[:most])
    assert [pair.excess for pair in pairs] == expected
    assert [cell_prices(constraints, pair).ravel() @ means for pair in pairs] == expected
    assert pairs[0].excess == pytest.approx(constraints.violation(means))


def test_one_group_has_no_pairs():
    constraints = Constraints.parity([[3, 4]])
    assert widest_pairs(constraints, constraints.rates(np.ones(2)), 5) == []
