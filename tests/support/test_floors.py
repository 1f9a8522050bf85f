"""An optional library that is older than its floor is refused in plain words."""

import re
import tomllib
from pathlib import Path

import dask
import dask.array as da
import pytest

import fairkernel as fk
from fairkernel.support.versions import FLOORS, require_supported
from tests.training.boosters import extreme, light, lightgbm, xgboost


def test_the_floors_are_those_of_pyproject():
    extras = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for library, floor in FLOORS.items():
        stated = [line for line in extras[library] + extras["test"] if line.startswith(library)]
        assert {re.search(r">=([\d.]+)", line)[1] for line in stated} == {floor}


@pytest.mark.parametrize("version", ["4.4.0", "4.10.0", "5.0.0rc1", "4.6.0.99", "0+unknown"])
def test_later_versions_pass(version, monkeypatch):
    monkeypatch.setattr(lightgbm, "__version__", version)
    require_supported("lightgbm")


@pytest.mark.parametrize(("library", "booster", "version"), [(lightgbm, light, "4.3.0"), (xgboost, extreme, "2.0.3")])
def test_an_old_booster_is_refused(library, booster, version, biased, monkeypatch):
    X, y, groups = biased
    monkeypatch.setattr(library, "__version__", version)
    message = f"needs {library.__name__} {FLOORS[library.__name__]} or later; found {version}"
    for method in (fk.FairClassifier, fk.ExponentiatedGradient, fk.FairPostprocessor):
        with pytest.raises(ImportError, match=message):
            method(booster()).fit(X, y, sensitive_features=groups)
    with pytest.raises(ImportError, match=message):
        fk.frontier(booster(), X, y, sensitive_features=groups)


def test_an_old_dask_is_refused(biased, monkeypatch):
    model = fk.FairClassifier(tolerance=1.0).fit(*biased[:2], sensitive_features=biased[2])
    X, y, groups = map(da.from_array, biased)
    monkeypatch.setattr(dask, "__version__", "2025.4.1")
    for call in (
        lambda: fk.assess(y, y, sensitive_features=groups),
        lambda: fk.audit(y, y, sensitive_features=groups),
        lambda: fk.reweigh(y, sensitive_features=groups),
        lambda: fk.ExponentiatedGradient().fit(X, y, sensitive_features=groups),
        lambda: fk.ScoreRepair().fit(X[:, 0], sensitive_features=groups),
        lambda: model.predict(X),
    ):
        with pytest.raises(ImportError, match=r"needs dask 2025\.5\.1 or later; found 2025\.4\.1"):
            call()
