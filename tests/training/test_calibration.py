import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from fairkernel.data.rows import Reading, RowArguments, read_rows
from fairkernel.data.scored import ScoredRows
from fairkernel.training.calibration import calibrate
from tests.helpers import generators


def calibrated(y, margins, weights=None):
    arguments = RowArguments(margins[:, None], y, np.arange(len(y)) % 2, None, weights, None)
    return calibrate(ScoredRows.in_memory(read_rows(arguments, Reading()).whole().cells, margins))


@pytest.mark.parametrize("truth", [lambda m: m, lambda m: 0.3 * m - 2, lambda m: np.where(m > 0, 2 * m, 0.5 * m)])
def test_the_true_risk_is_found(rng, truth):
    margins = rng.normal(0, 1.5, 100_000)
    risks = expit(truth(margins))
    y = (rng.random(len(risks)) < risks).astype(int)
    assert np.abs(calibrated(y, margins).risks(margins) - risks).mean() < 0.01


@given(generators, st.integers(4, 500), st.sampled_from([0.0, 1e-9, 1.0, 10.0, 1e4]), st.sampled_from([-1, 0, 1]))
def test_any_scores_give_rising_risks_with_about_the_right_mean(rng, n_rows, scale, direction):
    noise = rng.normal(size=n_rows)
    y = (direction * noise + rng.normal(size=n_rows) > 0).astype(int)
    y[:2] = 0, 1
    margins = scale * noise
    risks = calibrated(y, margins).risks(np.sort(margins))
    assert np.isfinite(risks).all()
    assert np.diff(risks).min() >= -1e-15
    if scale < 1e4:  # log-odds in the thousands stay certain
        assert risks.mean() == pytest.approx(y.mean(), abs=0.02 + 1 / n_rows)


def test_the_weights_unit_does_not_matter(rng):
    margins = rng.normal(size=1000)
    y = (rng.random(1000) < expit(margins)).astype(int)
    weights = rng.uniform(0.5, 2, 1000)
    assert_allclose(calibrated(y, margins, weights).log_odds, calibrated(y, margins, 1e6 * weights).log_odds, atol=1e-6)
