import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fairkernel.linear.earlier_fits import EarlierFits
from fairkernel.linear.objective import Objective

TOTALS = np.array([[[30.0, 10.0], [40.0, 20.0], [0.0, 0.0]]])


def shifted(amount, mean_weight=1.0, in_empty_group=0.0):
    signed = np.array([-1.0, 1.0]) + np.array([[[amount], [-amount], [in_empty_group]]])
    return Objective(signed > 0, np.abs(signed) * mean_weight)


def fits_at(amounts, mean_weight=1.0):
    fits = EarlierFits(TOTALS, mean_weight)
    for amount in amounts:
        fits.add(shifted(amount, mean_weight), np.array([1 + 2 * amount, -amount]))
    return fits


def test_one_fit_is_the_start_of_any_other():
    assert_allclose(fits_at([0.0]).predict(shifted(3.0)), [1.0, 0.0])


def test_a_start_lies_between_its_neighbours():
    assert_allclose(fits_at([0.0, 0.4]).predict(shifted(0.2)), [1.4, -0.2])


def test_a_start_goes_on_past_the_last_fit_but_not_too_far():
    assert 1.8 < fits_at([0.0, 0.4]).predict(shifted(0.6))[0] < 2.2


def test_a_far_fit_is_ignored():
    assert_allclose(fits_at([0.0, 3.0]).predict(shifted(0.2)), [1.0, 0.0])


def test_the_size_of_the_weights_does_not_matter():
    expected = fits_at([0.0, 0.3, 1.5]).predict(shifted(0.5))
    assert_allclose(fits_at([0.0, 0.3, 1.5], 1e6).predict(shifted(0.5, 1e6)), expected)


def test_only_the_same_objective_is_recalled():
    fits = fits_at([0.0, 0.4])
    assert_array_equal(fits.recall(shifted(0.4 + 1e-15, in_empty_group=5.0)), [1.8, -0.4])
    assert fits.recall(shifted(0.4001)) is None
    assert fits_at([]).recall(shifted(0.0)) is None
