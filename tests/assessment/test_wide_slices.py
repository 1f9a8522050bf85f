"""A search that is too large is made less deep."""

import numpy as np
import pytest

import fairkernel as fk
from fairkernel.assessment.slices import tables


def planted(n_columns):
    rng = np.random.default_rng(0)
    features = rng.random((1000, n_columns)) < 0.5
    errors = rng.random(1000) < np.where(features[:, 3] & features[:, -1], 0.6, 0.1)
    return 0 * errors, errors, features


def test_150_columns_are_searched_two_at_a_time():
    with pytest.warns(fk.FairnessWarning, match="stops at max_conditions=2.*150 columns"):
        (found,) = fk.worst_slices(*planted(150), k=1)
    assert found.conditions == ("x[3] == True", "x[149] == True")
    assert found.max_conditions == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("limit", "two_deep"),
    [
        ("MOST_SETS", 21),
        ("MOST_VISITS", 21_000),
        ("MOST_ENTRIES", 6 * 3 + 15 * 9),
        ("MOST_CONJUNCTIONS", 6 * 2 + 15 * 4),
    ],
)
def test_each_limit_gives_the_deepest_search_within_it(monkeypatch, limit, two_deep):
    expected = {depth: fk.worst_slices(*planted(6), max_conditions=depth) for depth in (1, 2)}
    for size, depth in ((two_deep, 2), (two_deep - 1, 1)):
        monkeypatch.setattr(tables, limit, size)
        with pytest.warns(fk.FairnessWarning, match=f"stops at max_conditions={depth}"):
            assert fk.worst_slices(*planted(6), max_conditions=5) == expected[depth]
    monkeypatch.setattr(tables, limit, 5)
    with pytest.raises(ValueError, match="too large"):
        fk.worst_slices(*planted(6))


@pytest.mark.filterwarnings("error")
def test_constant_columns_cost_no_depth():
    truth, errors, features = planted(5)
    assert fk.worst_slices(truth, errors, np.c_[features, np.zeros((1000, 200))])[0].max_conditions == 3
