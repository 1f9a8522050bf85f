import numpy as np
import pytest
from numpy.testing import assert_allclose

from fairkernel.training.dual_qp import solve_step


@pytest.mark.parametrize("n_rows", [1, 20, 500])
def test_the_step_and_its_multipliers_are_optimal(rng, n_rows):
    gradient, rows = rng.normal(size=8), rng.normal(size=(n_rows, 8))
    excesses, softness = rng.normal(-1, 1, n_rows), rng.uniform(0.01, 0.1, n_rows)
    step, multipliers = solve_step(gradient, rows, excesses, softness)
    assert_allclose(gradient + step + multipliers @ rows, 0, atol=1e-7)
    assert_allclose(multipliers * softness, np.maximum(excesses + rows @ step, 0), atol=1e-7)
