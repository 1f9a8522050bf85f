"""What users store must open in every later release.

A file in tests/stored is never rewritten. For a new format, add one: `python -m tests.support.test_pickles`.
"""

import io
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB

import fairkernel as fk
from fairkernel.datasets import make_biased
from fairkernel.support.stored import FORMAT
from tests.helpers import ROOT

STORED = ROOT / "tests" / "stored"


def fitted(n_rows=400):
    data = make_biased(n_rows, 3, bias=2.0)
    X, rows = data.X, {"sensitive_features": np.array(["a", "b"])[data.sensitive["group"]]}
    labels, options = np.array(["no", "yes"])[data.y], {"pos_label": "yes"}
    with warnings.catch_warnings(action="ignore", category=fk.FairnessWarning):
        return {
            "reduction": fk.ExponentiatedGradient(None, "equalized_odds", **options).fit(X, labels, **rows),
            "reduction of a learner": fk.ExponentiatedGradient(GaussianNB(), **options).fit(X, labels, **rows),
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
    if name == "regressor":
        return model.predict(X[:, 1:])
    return model.predict(X, **groups if name == "postprocessor" else {}) == "yes"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_stored_models_give_their_stored_results(version):
    X, entries = pickle.loads((STORED / f"format_{version}.pickle").read_bytes())
    for name, (model, expected) in entries.items():
        assert_allclose(outputs(name, model, X), expected, err_msg=name)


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
