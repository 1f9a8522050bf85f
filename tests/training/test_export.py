"""The trained booster is an ordinary model of its library."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fairkernel.datasets import make_biased
from tests.training.boosters import extreme, job_for, light, lightgbm, train, xgboost

WITHOUT_FAIRKERNEL = """
import pickle, sys
sys.modules["fairkernel"] = None
model, X, decisions = pickle.load(sys.stdin.buffer)
assert (model.predict(X) == decisions).all()
"""


@pytest.fixture(scope="module", params=[light, extreme])
def fitted(request):
    """Under limits so tight that trees are rescaled."""
    data = make_biased(6000, 5, 6)
    X = data.X.astype(np.float32)
    trained = train(
        job_for(request.param(), X, data.y, data.sensitive["group"], constraint="equalized_odds", tolerance=0.02)
    )
    assert trained.history[-1]["violation"] > 0.02
    assert trained.model.get_params() == request.param(random_state=0).get_params()
    return trained.model, X, trained.margins


def test_pickle_needs_no_fairkernel(fitted):
    model, X, margins = fitted
    subprocess.run([sys.executable, "-c", WITHOUT_FAIRKERNEL], input=pickle.dumps((model, X, margins > 0)), check=True)


def test_model_file(fitted, tmp_path):
    model, X, margins = fitted
    path = tmp_path / "model.json"
    if isinstance(model, lightgbm.LGBMClassifier):
        model.booster_.save_model(path)
        chances = lightgbm.Booster(model_file=path).predict(X, num_threads=1)
    else:
        model.save_model(path)
        chances = xgboost.Booster({"nthread": 1}, model_file=path).inplace_predict(X)
    assert_array_equal(chances > 0.5, margins > 0)


def test_onnx(fitted):
    tools = pytest.importorskip("onnxmltools")
    runtime = pytest.importorskip("onnxruntime")
    model, X, margins = fitted
    inputs = [("X", tools.convert.common.data_types.FloatTensorType([None, X.shape[1]]))]
    convert = tools.convert_lightgbm if isinstance(model, lightgbm.LGBMClassifier) else tools.convert_xgboost
    graph = convert(model, initial_types=inputs).SerializeToString()
    decisions, _ = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"]).run(None, {"X": X})
    assert_array_equal(decisions, margins > 0)


def test_contributions_add_up(fitted):
    model, X, margins = fitted
    if isinstance(model, lightgbm.LGBMClassifier):
        contributions = model.predict(X[:300], pred_contrib=True)
    else:
        contributions = model.get_booster().predict(xgboost.DMatrix(X[:300]), pred_contribs=True)
    assert_allclose(contributions.sum(axis=1), margins[:300], atol=1e-4)
