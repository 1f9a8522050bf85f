"""Warnings about a result say only what is true."""

import warnings

import numpy as np
import pytest

import fairkernel as fk
from fairkernel.fairness.notes import remark_on

TOTALS = np.array([[9000.0, 3000], [7000, 5000]])
PLAIN = np.array([0.1, 0.6, 0.3, 0.8])


def remarks(means, plain=PLAIN, criterion="demographic_parity"):
    with warnings.catch_warnings(record=True, action="always") as caught:
        remark_on(np.array(means), np.array(plain), fk.Constraints.parity(TOTALS, criterion))
    return " ".join(str(each.message) for each in caught)


def test_a_falling_selection_rate_is_not_called_a_loss():
    assert remarks([0.1, 0.6, 0.02, 0.5]) == ""


def test_a_falling_true_positive_rate_is_called_mistakes():
    text = remarks([0.1, 0.6, 0.2, 0.6], criterion="equal_opportunity")
    assert "only by adding mistakes" in text and "better off" not in text


def test_a_few_well_chosen_rows_are_not_called_a_constant():
    few_positives = [0, 12 / 3000, 0, 12 / 5000]
    assert "constant" not in remarks(few_positives, plain=few_positives)
    assert "constant" in remarks([0.001] * 4, plain=[0.001] * 4)


def test_a_cap_of_a_few_rows_gives_no_constant():
    data = fk.datasets.make_biased(24_000, 4, bias=3.0)
    model = fk.FairClassifier(limits={"selection_rate": (None, 0.001)})
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(data.X, data.y, sensitive_features=data.sensitive["group"])
    assert data.y[model.predict(data.X) == 1].mean() > 0.9
    assert not any("constant" in str(each.message) for each in caught)


@pytest.mark.parametrize("criterion", ["demographic_parity", "equalized_odds"])
def test_more_error_than_a_constants_is_named(criterion):
    assert "worse than a constant classifier" in remarks([0.4, 0.5, 0.4, 0.5], criterion=criterion)
