import numpy as np
import pytest
from numpy.testing import assert_allclose

import fairkernel as fk
from fairkernel.lp.highs import Entries, Model
from fairkernel.lp.mixture import LimitRows, MixtureLP
from fairkernel.lp.weights import removal_by_highs


def model_of(coefficient, cost=1.0):
    model = Model(np.ones(1), np.full(1, np.inf))
    model.add_columns(np.array([cost]), 0.0, 10.0, Entries.of_columns(np.array([[coefficient]])))
    return model


def test_values_and_duals():
    assert_allclose(np.concatenate(model_of(2.0).solve()), [0.5, 0.5])


def test_infeasible():
    with pytest.raises(fk.InfeasibleError):
        model_of(0.01).solve()


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e16])
def test_what_highs_would_mishandle_is_refused(bad):
    with pytest.raises(ValueError, match="not finite, or too large"):
        model_of(bad)
    with pytest.raises(ValueError, match="not finite, or too large"):
        model_of(1.0, bad)


def test_an_answer_that_rests_on_a_dropped_coefficient_is_rejected():
    model = Model(np.full(1, -np.inf), np.zeros(1))
    model.add_columns(np.array([-1.0]), 0.0, 1e13, Entries.of_columns(np.array([[1e-13]])))
    with pytest.raises(fk.SolverError):
        model.solve()


@pytest.mark.parametrize(
    ("bound", "weights", "slack", "multiplier"), [(9.0, [0.75, 0.25], 0.0, 1.0), (0.5, [0, 1], 0.75, 0.5)]
)
def test_a_mixture_meets_its_limit_if_the_bound_is_above_the_dual(bound, weights, slack, multiplier):
    limits = LimitRows(Entries.of_columns(np.ones((1, 1))), np.array([-np.inf]), np.array([0.25]), np.ones(1), 0)
    lp = MixtureLP(np.array([-1.0]), limits, bound)
    lp.add_members(Entries.of_columns(np.array([[0.0], [1.0]])), np.zeros(2, int))
    mixed = lp.solve()
    assert_allclose([*mixed.weights, mixed.slack, *mixed.multipliers], [*weights, slack, multiplier], atol=1e-9)


def test_the_least_removal_or_the_nearest_to_the_limits():
    columns, ones = np.array([[-1.0], [-3.0], [2.0]]), np.ones(3)
    result = removal_by_highs(columns, ones, ones, np.array([-3.5]))
    assert_allclose([result.feasible, *result.amounts, *result.duals], [True, 0.5, 1, 0, 1])
    assert not removal_by_highs(columns, ones, ones, np.array([-4.5])).feasible
