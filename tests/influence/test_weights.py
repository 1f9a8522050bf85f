import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import fairkernel as fk
from fairkernel.influence import small_removal
from fairkernel.kernels.dual_simplex import UNFINISHED, dual_pivots

KINDS = {
    "smooth": lambda rng, k, n: rng.normal(size=(k, n)),
    "heavy tails": lambda rng, k, n: rng.standard_cauchy((k, n)),
    "ties": lambda rng, k, n: rng.integers(-2, 3, (k, n)).astype(float),
    "duplicates": lambda rng, k, n: rng.normal(size=(k, 30))[:, rng.integers(30, size=n)],
    "mostly zero": lambda rng, k, n: rng.normal(size=(k, n)) * (rng.random(n) < 0.01),
    "a zero and a repeated limit": lambda rng, k, n: rng.normal(size=n) * np.array([[0], [1], [1], [-1]])[:k],
    "sorted": lambda rng, k, n: np.sort(rng.normal(size=(k, n))),
}


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.sampled_from(list(KINDS)), st.integers(1, 4), st.sampled_from([1, 40, 1500, 6000]))
def test_the_optimum_is_that_of_the_whole_lp(seed, kind, k, n):
    rng = np.random.default_rng(seed)
    influence = KINDS[kind](rng, k, n)
    limits = rng.choice([-0.2, 0.0, 0.001, 0.1, 0.5, 0.95, 1.1], k) * np.minimum(influence, 0).sum(axis=1)
    whole = linprog(np.ones(n), influence, limits, bounds=(0, 1), options={"presolve": False})
    if whole.status == 2:
        with pytest.raises(fk.InfeasibleError):
            fk.solve_weights(influence, limits)
        return
    removed = 1 - fk.solve_weights(influence, limits)
    assert removed.sum() == pytest.approx(whole.fun, rel=1e-7, abs=1e-7)
    assert 0 <= removed.min() <= removed.max() <= 1
    assert (influence @ removed <= limits + 1e-7 * (1 + abs(limits))).all()


@pytest.mark.parametrize("n", [50, 50_000])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_a_row_does_not_matter(rng, n, scale):
    influence, limits, scales = rng.normal(size=(2, n)), np.array([-0.05, -0.02]) * n, np.array([scale, 1])
    assert_allclose(
        fk.solve_weights(influence * scales[:, None], limits * scales), fk.solve_weights(influence, limits), atol=1e-6
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.1, 1.1])
def test_the_kernel_settles_feasible_and_infeasible_limits_without_highs(rng, monkeypatch, kind, share):
    columns, ones = KINDS[kind](rng, 3, 800).T, np.ones(800)
    limits = share * np.minimum(columns, 0).sum(axis=0)
    expected = small_removal.removal_by_highs(columns, ones, ones, limits)
    monkeypatch.delattr(small_removal, "removal_by_highs")
    result = small_removal.least_removal(columns, ones, ones, limits)
    assert result.feasible == expected.feasible == (share < 1)
    if result.feasible:
        assert result.amounts.sum() == pytest.approx(expected.amounts.sum())
    else:
        assert max(result.amounts @ columns - limits) == pytest.approx(max(expected.amounts @ columns - limits))


@pytest.mark.parametrize("fault", ["unfinished", "too little", "too much"])
def test_highs_takes_over_from_a_wrong_answer(rng, monkeypatch, fault):
    influence, limits = rng.normal(size=(2, 300)), [-20, -10]
    expected = fk.solve_weights(influence, limits)

    def faulty(*arguments):
        n_pivots = dual_pivots(*arguments)
        amounts = arguments[-1][:300]
        amounts[(influence < 0).all(axis=0)] = fault == "too much"
        return UNFINISHED if fault == "unfinished" else n_pivots

    monkeypatch.setattr(small_removal, "dual_pivots", faulty)
    assert_allclose(fk.solve_weights(influence, limits), expected, atol=1e-7)


def test_limits_at_their_extremes():
    influence = [[-1.0, -2.0, 3.0], [0.0, 0.0, 0.0]]
    assert_array_equal(fk.solve_weights(influence, [0, 0]), 1)
    assert_allclose(fk.solve_weights(influence, [-3, np.inf]), [0, 0, 1])
    for limits in ([-3.001, 0], [0, -1e-30], [-np.inf, 0]):
        with pytest.raises(fk.InfeasibleError):
            fk.solve_weights(influence, limits)


@pytest.mark.parametrize(
    ("influence", "limits"), [([[np.nan]], [1]), ([[np.inf]], [1]), ([[1.0]], [np.nan]), ([[1.0]], [1, 2]), ([[]], [1])]
)
def test_bad_input(influence, limits):
    with pytest.raises(ValueError, match=r"influence|limits"):
        fk.solve_weights(influence, limits)


@pytest.mark.parametrize("vast", [1e12, -1e12])
def test_one_vast_score_hides_no_limit(rng, vast):
    influence = rng.normal(size=(3, 60))
    influence[0, 0] = vast
    limits = np.array([-6.0, -1.0, 0.0])
    removed = 1 - fk.solve_weights(influence, limits)
    # The first row must stay, or else meets the first limit at no cost.
    binding = slice(0 if vast > 0 else 1, None)
    influence[0, 0] = 1e3
    expected = linprog(np.ones(60), influence[binding], limits[binding], bounds=(0, 1))
    assert removed.sum() == pytest.approx(expected.fun)
