"""What users store must open in every later release.

A file in tests/stored is never rewritten. For a new format, add one: `python -m tests.support.test_pickles`.

Each format_N_cases.pickle was written by the release that stored format N. It maps each case's name to its "model",
the (X, y, keywords) of its "fit", and "calls", each a (method, X, keywords, that release's output).
format_2_results.pickle has that release's "moments", each with a metric and its values, and "slices" with their fields.
"""

import inspect
import io
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.naive_bayes import GaussianNB

import fairkernel as fk
from fairkernel.datasets import make_biased
from fairkernel.support.stored import FORMAT
from tests.helpers import ROOT

STORED = ROOT / "tests" / "stored"
FITTED_CASES = [
    "reduction, positive label first",
    "reduction of a learner, positive label first",
    "postprocessor, positive label first",
    "blind postprocessor, positive label first",
    "reweigher, positive label first",
    "prefit postprocessor, read backwards",
    "prefit postprocessor of probabilities, read backwards",
    "precomputed scores, strata and two group columns",
    "reduction of a pipeline",
    "cross-validated reduction",
    "cross-validated postprocessor",
    "a frontier's model",
    "mean score parity",
    "row ids",
    "fairlearn",
    "fairlearn regression",
]
UNFITTED_CASES = [
    f"unfitted {kind}" for kind in ("reduction", "regressor", "postprocessor", "reweigher", "sampler", "fairlearn")
]


def fitted(n_rows=400):
    data = make_biased(n_rows, 3, bias=2.0)
    X, rows = data.X, {"sensitive_features": np.array(["a", "b"])[data.sensitive["group"]]}
    labels, options = np.array(["no", "yes"])[data.y], {"pos_label": "yes"}
    with warnings.catch_warnings(action="ignore", category=fk.FairnessWarning):
        return {
            "reduction": fk.ExponentiatedGradient(None, "equalized_odds", **options).fit(X, labels, **rows),
            "reduction of a learner": fk.ExponentiatedGradient(GaussianNB(), **options).fit(X, labels, **rows),
            "one model": fk.FairClassifier(None, "equalized_odds", **options).fit(X, labels, **rows),
            "regressor": fk.ExponentiatedGradientRegressor(max_loss=1.5).fit(X[:, 1:], X[:, 1] + data.y, **rows),
            "postprocessor": fk.FairPostprocessor(None, "equalized_odds", **options).fit(X, labels, **rows),
            "blind postprocessor": fk.FairPostprocessor(use_groups=False, **options).fit(X, labels, **rows),
            "reweigher": fk.InfluenceReweigher(**options).fit(X, labels, **rows),
            "sampler": fk.PreferentialSampler(**options).fit(X, labels, **rows),
            "moments": fk.GroupMoments(cutoff=0.0, **options).update(labels, y_score=X[:, 1], **rows),
        }


def outputs(name, model, X):
    groups = {"sensitive_features": np.where(X[:, 0] > 0, "a", "b")}
    if name == "moments":
        more = fk.GroupMoments(cutoff=0.0, pos_label="yes").update(["yes"] * len(X), y_score=X[:, 1], **groups)
        return (model + more).report().by_group("accuracy")
    if name == "sampler":
        return model.sample_indices_
    if name == "one model":
        return np.column_stack([model.predict_proba(X), model.predict(X) == "yes"])
    if name == "regressor":
        return model.predict(X[:, 1:])
    return model.predict(X, **groups if name == "postprocessor" else {}) == "yes"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_stored_models_give_their_stored_results(version):
    X, entries = pickle.loads((STORED / f"format_{version}.pickle").read_bytes())
    for name, (model, expected) in entries.items():
        assert_allclose(outputs(name, model, X), expected, err_msg=name)


def load(name):
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads((STORED / f"{name}.pickle").read_bytes())


@pytest.fixture
def cases():
    pytest.importorskip("fairlearn")
    return load("format_1_cases")


@pytest.fixture
def format_1_models(cases):
    """Every fitted estimator of both files, and those inside the Fairlearn class."""
    models = {name: model for name, (model, _) in load("format_1")[1].items() if name != "moments"}
    models |= {name: cases[name]["model"] for name in FITTED_CASES}
    return models | {f"inside {name}": model.model_ for name, model in models.items() if "fairlearn" in name}


def missing_attributes(model):
    annotated = {name for kind in type(model).__mro__ for name in inspect.get_annotations(kind)}
    return {name for name in annotated if name.endswith("_") and name[0] != "_" and not hasattr(model, name)}


def refit(model, case):
    X, y, keywords = case["fit"]
    with warnings.catch_warnings(action="ignore", category=fk.FairnessWarning):
        return model.fit(X, y, **keywords)


def assert_released_output(case):
    for model in (case["model"], pickle.loads(pickle.dumps(case["model"]))):
        for method, X, keywords, expected in case["calls"]:
            actual = np.asarray(getattr(model, method)(X, **keywords))
            assert actual.dtype == expected.dtype
            if expected.dtype.kind == "f":
                assert_allclose(actual, expected, rtol=0, atol=1e-12, err_msg=method)
            else:
                assert_array_equal(actual, expected, err_msg=method)


def assert_fits_again(case):
    model = case["model"]
    assert repr(model).startswith(type(model).__name__)
    fresh = clone(model)
    if getattr(model, "prefit", False):
        fresh.set_params(estimator=model.estimator)  # a clone's learner is unfitted
    refit(fresh, case)
    refit(model, case)
    assert vars(model).keys() == vars(fresh).keys()
    assert not missing_attributes(model)
    for method, X, keywords, _ in case["calls"]:
        assert_array_equal(getattr(model, method)(X, **keywords), getattr(fresh, method)(X, **keywords))


def test_every_stored_case_is_listed(cases):
    assert list(cases) == FITTED_CASES + UNFITTED_CASES


@pytest.mark.parametrize("name", FITTED_CASES)
def test_format_1_gives_the_released_output_for_every_row(cases, name):
    assert_released_output(cases[name])


def test_format_1_gets_the_new_name_of_the_optimality_gap(format_1_models):
    kinds = (fk.ExponentiatedGradient, fk.ExponentiatedGradientRegressor)
    reductions = [model for model in format_1_models.values() if isinstance(model, kinds)]
    assert reductions
    for model in reductions:
        assert np.isfinite(model.optimality_gap_)
        assert not hasattr(model, "gap_")
        assert model.history_ or model is format_1_models["a frontier's model"]  # which was stored with none
        assert all("optimality_gap" in record and "gap" not in record for record in model.history_)


def test_a_format_1_reweigher_has_unscaled_log_odds(format_1_models):
    assert format_1_models["reweigher"].log_odds_scale_ == 1.0


def test_format_1_has_no_operating_point(format_1_models):
    kinds = (fk.ExponentiatedGradient, fk.FairPostprocessor)
    found = {(m.limits, m.missing_groups, len(m.rates_)) for m in format_1_models.values() if isinstance(m, kinds)}
    assert found == {(None, "error", 0)}


def test_format_1_gets_every_fitted_attribute(format_1_models):
    missing = {name: missing_attributes(model) for name, model in format_1_models.items()}
    assert {name: names for name, names in missing.items() if names} == {}


@pytest.mark.parametrize("name", UNFITTED_CASES)
def test_an_unfitted_estimator_of_format_1_stays_unfitted(cases, name):
    assert not [attribute for attribute in vars(cases[name]["model"]) if attribute.endswith("_")]


@pytest.mark.parametrize("name", FITTED_CASES + UNFITTED_CASES)
def test_format_1_can_be_shown_cloned_and_fitted_again(cases, name):
    assert_fits_again(cases[name])


def test_format_2_gives_the_released_output_and_can_be_fitted_again():
    stored = load("format_2_cases")
    assert len(stored) == 16
    for name, case in stored.items():
        if not name.startswith("unfitted"):
            assert not missing_attributes(case["model"]), name
            assert_released_output(case)
        assert_fits_again(case)


def test_format_2_keeps_moments_and_slices_whole():
    stored = load("format_2_results")
    for name, (moments, metric, expected) in stored["moments"].items():
        assert_allclose((moments + moments).report().by_group(metric), expected, err_msg=name)
    for found, fields in zip(*stored["slices"], strict=True):
        assert fields.items() <= vars(found).items()
        assert vars(found).keys() == set(inspect.get_annotations(fk.Slice))


def test_a_pickle_names_only_public_classes():
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    X, models = make_biased(50, 3).X, fitted()
    for name, copy in Reader(io.BytesIO(pickle.dumps(models))).load().items():
        assert_array_equal(outputs(name, copy, X), outputs(name, models[name], X))
    assert {module.partition(".")[0] for module, _ in named} == {"fairkernel", "numpy", "sklearn"}
    assert all(module == "fairkernel" and name in fk.__all__ for module, name in named if "fairkernel" in module)


def test_a_pickle_holds_no_training_rows():
    first_value = make_biased(50_000, 3).X[0, 1].tobytes()
    for name, model in fitted(50_000).items():
        content = pickle.dumps(model)
        assert first_value not in content
        assert len(content) < 25_000 or name in ("reweigher", "sampler")  # their results are per row


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade fairkernel"):
        fk.GroupMoments().__setstate__({"fairkernel_format": FORMAT + 1})


if __name__ == "__main__":
    new_rows = make_biased(500, 3, random_state=1).X
    with (STORED / f"format_{FORMAT}.pickle").open("xb") as file:
        pickle.dump(
            (new_rows, {name: (model, outputs(name, model, new_rows)) for name, model in fitted().items()}), file, 4
        )
