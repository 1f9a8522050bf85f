import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fairkernel import kernels
from tests.helpers import generators
from tests.reference import reduction as naive

NO_EVENTS, EVENTS = np.empty(0, np.int64), np.array([0, 0, 1, 1, 1])


@given(generators, st.booleans(), st.sampled_from([0.01, 1.0, 1e6]))
def test_a_step_matches_the_twin(rng, pairwise, rate):
    (theta, excess), out = rng.normal(size=(2, 2, 5)), np.empty((2, 5))
    moved = theta + rate * excess
    assert kernels.expgrad_step(theta, excess, rate, 7.0, EVENTS if pairwise else NO_EVENTS, np.empty((4, 2)), out) == 0
    assert_allclose(theta, moved)
    assert_allclose(
        out, naive.pairwise_multipliers(moved, 7.0, EVENTS) if pairwise else naive.multipliers(moved, 7.0), atol=1e-7
    )


@given(generators, st.booleans())
def test_pool_steps_beat_every_nearby_choice(rng, pairwise):
    errors, excesses, reach = rng.uniform(0.1, 0.3, 12), rng.normal(0, 0.1, (12, 10)), rng.uniform(0.2, 1, 5)
    centre, out, events = np.tile(rng.random(5), (2, 1)), np.empty((2, 5)), EVENTS if pairwise else NO_EVENTS
    assert (
        kernels.expgrad_pool(
            errors, excesses, centre, reach, events, 5000, np.empty((4, 12)), np.empty((4, 2 * pairwise)), out
        )
        > 0
    )
    assert (out >= 0).all()
    if pairwise:
        assert_allclose(np.bincount(EVENTS, out[0] - out[1]), 0, atol=1e-9)
    best = naive.proximal_value(errors, excesses, centre, reach, out)
    for _ in range(50):
        other = out * rng.lognormal(0, 0.1, out.shape)
        if pairwise:
            other[1] *= (np.bincount(EVENTS, other[0]) / np.bincount(EVENTS, other[1]))[EVENTS]
        assert naive.proximal_value(errors, excesses, centre, reach, other) <= best + 1e-4


def test_bad_events_and_shapes_are_refused():
    table, work = np.zeros((2, 5)), np.empty((4, 2))
    for events in (EVENTS + 1, EVENTS - 1, EVENTS[:2]):
        assert kernels.expgrad_step(table, table, 1.0, 1.0, events, work, table.copy()) < 0
        assert (
            kernels.expgrad_pool(
                np.ones(1), np.ones((1, 10)), table, np.ones(5), events, 9, np.empty((4, 10)), work, table.copy()
            )
            < 0
        )
    assert kernels.expgrad_step(table, table[:1], 1.0, 1.0, EVENTS, work, table.copy()) < 0
