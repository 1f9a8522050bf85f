import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fairkernel as fk


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # fails if a name is read as mathematics


NAMES = np.array([r"$\broken{$", "from $5 to $9"])


def test_rates(biased, ax):
    report = fk.assess(biased[1], biased[0][:, 1] > 0, sensitive_features=NAMES[biased[2]])
    assert fk.plot.rates(report, "precision", ax=ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()] == report.groups
    assert_allclose(ax.containers[0].lines[0].get_xdata().astype(float), report.by_group("precision"))


def test_frontier_and_history(biased, ax):
    curve = fk.frontier(None, biased[0], biased[1], sensitive_features=biased[2])
    assert curve.plot(ax=ax) is fk.plot.frontier(curve, label=NAMES[0], ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), curve.errors)
    model = curve.model(0.005)
    assert_allclose(fk.plot.history(model, ax=ax).lines[2].get_ydata(), [record["error"] for record in model.history_])


def test_influence(biased, ax):
    model = fk.InfluenceReweigher(beta=0.5, gamma=0.0).fit(biased[0], biased[1], sensitive_features=biased[2])
    removed = (model.sample_weight_ < 1) & ~model.validation_mask_
    assert_allclose(
        fk.plot.influence(model, ax=ax).collections[1].get_offsets()[:, 0], model.fairness_influence_[removed]
    )


def test_sampling(biased, ax):
    y, scores, groups = biased[1], biased[0][:, 1], {"sensitive_features": NAMES[biased[2]]}
    rows = fk.preferential_sample(y, scores, **groups)
    assert_allclose(
        fk.plot.sampling(y, scores, rows, ax=ax, **groups).collections[2].get_offsets()[:, 0], np.delete(scores, rows)
    )


def test_rates_with_whole_weights(ax):
    report = fk.assess(None, [1, 0, 1, 0], sensitive_features=list("aabb"), sample_weight=[40, 60, 50, 50])
    with pytest.warns(fk.FairnessWarning, match="weights_are"):
        fk.plot.rates(report, ax=ax)
    assert fk.plot.rates(report, weights_are="frequencies", ax=ax) is ax
