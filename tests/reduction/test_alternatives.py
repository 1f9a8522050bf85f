"""The frontier as a search for a less discriminatory alternative."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fairkernel as fk

RATIOS = [0.7, 0.95, 0.8]
BOOSTER = LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1, n_jobs=1)
ESTIMATORS = {"mixture": None, "logistic": fk.FairClassifier(), "boosted": fk.FairClassifier(BOOSTER)}


def curve_of(estimator, biased, **options):
    X, y, groups = biased
    return fk.frontier(estimator, X, y, sensitive_features=groups, validation=None, **options)


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_each_row_of_the_table_describes_its_model(biased, estimator):
    X, y, groups = biased
    curve = curve_of(estimator, biased, ratios=RATIOS)
    assert curve.tolerances is None
    for position, ratio in enumerate(RATIOS):
        model = curve.model(ratio=ratio)
        chances = model.decision_proba(X) if estimator is None else model.predict(X)
        rates = [chances[groups == group].mean() for group in (0, 1)]
        assert model.ratio == ratio
        assert curve.worst_ratios[position] == pytest.approx(min(rates) / max(rates))
        assert ratio - 1e-6 <= curve.worst_ratios[position] < ratio + 0.05
        assert curve.selection_rates[position] == pytest.approx(chances.mean())
        assert curve.errors[position] == pytest.approx(np.abs(chances - y).mean())
        if estimator is not None:
            assert curve.aucs[position] == pytest.approx(roc_auc_score(y, model.predict_proba(X)[:, 1]), abs=1e-6)
    assert max(curve.plain.error, curve.errors[0]) < curve.errors[1]


@pytest.mark.parametrize("learner", [LogisticRegression(solver="newton-cholesky"), BOOSTER], ids=["linear", "trees"])
def test_the_plain_point_is_the_learner_alone(biased, learner):
    X, y, groups = biased
    plain = curve_of(fk.FairClassifier(learner), biased, tolerances=[0.05]).plain
    alone = learner.fit(X, y)
    assert plain.error == pytest.approx(1 - alone.score(X, y), abs=1e-3)
    assert plain.auc == pytest.approx(roc_auc_score(y, alone.predict_proba(X)[:, 1]), abs=1e-4)
    ratio = fk.demographic_parity_ratio(y, alone.predict(X), sensitive_features=groups)
    assert plain.worst_ratio == pytest.approx(ratio, abs=5e-3)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_the_table(biased, backend):
    curve = curve_of(fk.FairClassifier(), biased, ratios=RATIOS)
    assert curve.to_dict()["ratio"] == [None, *RATIOS]
    assert curve.to_dict()["status"] == ["plain", *["converged"] * 3]
    assert curve.to_frame(backend).shape == (4, 7)
    assert str(curve).splitlines()[1].split()[:2] == ["none", f"{curve.plain.auc:.3f}"]


def test_a_mixture_exists_between_the_ratios_and_a_single_model_does_not(biased):
    assert curve_of(None, biased, ratios=RATIOS).model(ratio=0.85).violation_ == pytest.approx(0, abs=1e-6)
    with pytest.raises(ValueError, match="ratio must be one of"):
        curve_of(fk.FairClassifier(), biased, ratios=RATIOS).model(ratio=0.85)


def test_one_setting_is_varied(biased):
    with pytest.raises(TypeError, match="not both"):
        curve_of(None, biased, ratios=RATIOS, tolerances=[0.1])
    with pytest.raises(TypeError, match="takes one tolerance"):
        curve_of(None, biased, tolerances=[0.1]).model(ratio=0.8)
    with pytest.raises(ValueError, match="ratio"):
        curve_of(None, biased, ratios=[1.2])


def test_the_plot_draws_each_figure_and_the_plain_model(biased):
    curve = curve_of(fk.FairClassifier(), biased, ratios=RATIOS)
    panels = fk.plot.alternatives(curve, axes=Figure().subplots(1, 3))
    figures = [(curve.aucs, "auc"), (curve.errors, "error"), (curve.selection_rates, "selection_rate")]
    for panel, (values, name) in zip(panels, figures, strict=True):
        assert sorted(panel.lines[0].get_ydata()) == sorted(values)
        assert panel.collections[0].get_offsets().tolist() == [[curve.plain.worst_ratio, getattr(curve.plain, name)]]
