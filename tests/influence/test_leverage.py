import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import fairkernel as fk
from fairkernel.influence import leverage, margins


@pytest.mark.parametrize("density", [0.1, 1.0])
@pytest.mark.parametrize("fraction", ["auto", 0.3])
def test_leverages_are_the_entries_of_the_hat_matrix(rng, monkeypatch, density, fraction):
    X = rng.normal(size=(600, 40)) * (rng.random((600, 40)) < density)
    y, groups, ids = rng.integers(2, size=600), rng.integers(2, size=600), rng.integers(400, size=600)
    found = []

    def recorded(fit, validation):
        found.append((fit, validation.shards.only().rows, leverage.leverages(fit, validation)))
        return found[-1][-1]

    monkeypatch.setattr("fairkernel.influence.fit._PRECISION", 1e-20)  # the Hessian is from before the last step
    monkeypatch.setattr(margins, "leverages", recorded)
    monkeypatch.setattr(leverage, "_MOST_PROJECTIONS", 3000)  # so that the vectors come in several steps
    monkeypatch.setattr("fairkernel.linear.design._BLOCK_WORK", 1000)  # and the rows in several blocks
    model = fk.InfluenceReweigher(tolerance=0, max_utility_loss=None, max_iter=1, validation_fraction=fraction)
    model.fit(X, y, sensitive_features=groups, row_ids=ids)
    fit, measured, shards = found[0]
    assert fit.designs.only().sparse == (density < 1)

    rows = np.c_[X, np.ones(600)]
    chances = expit(rows @ fit.newton.original(fit.parameters))
    curvatures = fit.weighting.cells.only().weights * chances * (1 - chances)
    hessian = rows.T * curvatures @ rows + np.diag([1.0] * 40 + [0.0])
    hat = rows[measured] @ np.linalg.solve(hessian, rows[measured].T)
    others = (ids[measured] == ids[measured, None]) & ~np.eye(len(hat), dtype=bool)
    assert_allclose(shards.only().own, hat.diagonal(), atol=1e-9)
    assert_allclose(shards.only().shared, (hat * others).sum(axis=1) / np.maximum(others.sum(axis=1), 1), atol=1e-9)


@pytest.mark.parametrize("n_rows", [1500, 30_000], ids=["each row left out", "training rows"])
def test_one_row_with_a_vast_code_does_not_stop_the_search(rng, n_rows):
    groups = rng.integers(2, size=n_rows)
    X = rng.normal(size=(n_rows, 4)) + np.outer(groups, [1, 0, 0, 0])
    y = X @ [1.0, -1.0, 0.5, 0.7] + rng.logistic(size=n_rows) > 0
    model = fk.InfluenceReweigher(constraint="demographic_parity", max_utility_loss=None)
    error = model.fit(X, y, sensitive_features=groups).error_
    X[y.argmax(), 2] = 999_999_999
    model.fit(X, y, sensitive_features=groups)
    assert model.status_ == "converged"
    assert model.error_ == pytest.approx(error, abs=0.02)
