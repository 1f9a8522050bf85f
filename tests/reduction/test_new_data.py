"""Fairness on rows that the fit has not seen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.datasets import make_biased
from tests.helpers import D8
from tests.reference import moments as naive


def fit(data, *arguments, **settings):
    return fk.ExponentiatedGradient(*arguments, **settings).fit(
        data.X, data.y, sensitive_features=data.sensitive["group"]
    )


@pytest.fixture(scope="module")
def population():
    return make_biased(200_000, 4, bias=2.0, random_state=999)


def true_gap(model, population):
    return naive.gap(model.constraint, population.y, model.decision_proba(population.X), population.sensitive["group"])


@pytest.mark.parametrize("learner", [DecisionTreeClassifier(), RandomForestClassifier(8)], ids=["tree", "forest"])
@pytest.mark.parametrize("criterion", ["demographic_parity", "equalized_odds"])
def test_a_learner_that_memorises(population, learner, criterion):
    model = fit(make_biased(40_000, 4, bias=2.0), learner, criterion)
    assert model.measured_on_ != "training"
    assert true_gap(model, population) < 0.045
    assert model.score(population.X, population.y) > 0.62
    assert model.violation_interval_[0] <= model.violation_ < model.violation_interval_[1] < 0.06


def test_the_training_rows_would_have_hidden_the_gap():
    population = make_biased(50_000, 4, bias=3.0, random_state=1)
    model = fit(make_biased(5000, 4, bias=3.0), DecisionTreeClassifier(), "equalized_odds", validation=None)
    assert model.violation_ == 0 and true_gap(model, population) > 0.15


@pytest.mark.parametrize("learner", [None, GaussianNB()])
def test_small_learners_pay_no_extra_fit(learner):
    data = make_biased(8000, 4)
    automatic, plain = fit(data, learner), fit(data, learner, validation=None)
    assert (automatic.measured_on_, automatic.n_fits_, automatic.error_) == (
        "training",
        plain.n_fits_,
        plain.error_,
    )


@pytest.mark.filterwarnings("ignore:.*rests on fewer")
def test_tiny_inputs_are_not_split():
    with pytest.warns(fk.FairnessWarning, match="none are held out"):
        model = fk.ExponentiatedGradient(DecisionTreeClassifier()).fit(D8[0], D8[1], sensitive_features=D8[2])
    assert model.measured_on_ == "training"


@pytest.mark.parametrize(
    ("validation", "name"),
    [
        (0.3, "holdout"),
        (ShuffleSplit(1, random_state=0), "holdout"),
        (3, "cross-validation"),
        (KFold(2), "cross-validation"),
    ],
)
@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier()])
def test_ways_to_hold_rows_out(population, validation, name, learner):
    model = fit(make_biased(20_000, 4, bias=2.0), learner, validation=validation)
    assert model.measured_on_ == name and true_gap(model, population) < 0.06


def test_the_figures_are_those_of_the_held_out_rows():
    data, held = make_biased(6000, 4), np.arange(4000, 6000)
    model, rows = fit(data, DecisionTreeClassifier(), validation=[(np.arange(4000), held)]), data[held]
    assert_allclose(
        [model.violation_, model.error_], [true_gap(model, rows), abs(model.decision_proba(rows.X) - rows.y).mean()]
    )


def test_the_holdout_ignores_row_order(rng):
    data = make_biased(6000, 4)
    assert fit(data, validation=0.3).error_ == pytest.approx(
        fit(data[rng.permutation(6000)], validation=0.3).error_, abs=1e-6
    )


@pytest.mark.parametrize("criterion", ["demographic_parity", "equalized_odds"])
@pytest.mark.slow
def test_confidence(population, criterion):
    samples, rows = [make_biased(6000, 4, bias=2.0, random_state=seed) for seed in range(60)], population[:100_000]
    plain, sure = (
        np.mean([true_gap(fit(data, None, criterion, 0.07, confidence=level), rows) <= 0.07 for data in samples])
        for level in (None, 0.9)
    )
    assert sure >= 0.9 and plain < 0.8


def test_too_few_rows_for_the_confidence():
    with pytest.raises(ValueError, match="too few rows for confidence"):
        fit(make_biased(2000), confidence=0.95)


@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier(max_depth=4)])
@pytest.mark.parametrize("criterion", ["demographic_parity", "equalized_odds"])
def test_the_frontier_costs_little_and_loses_nothing(adult, learner, criterion):
    X, y, rows = adult[0].X, adult[0].y, {"sensitive_features": adult[0].sensitive["sex"]}
    tolerances = np.linspace(0.2, 0.01, 20)
    curve = fk.frontier(learner, X, y, constraint=criterion, tolerances=tolerances, validation=None, **rows)
    own = [
        fk.ExponentiatedGradient(learner, criterion, tolerance, validation=None).fit(X, y, **rows)
        for tolerance in tolerances[3::4]
    ]
    assert curve.n_fits <= 3 * own[-1].n_fits_
    assert (curve.errors[3::4] <= [model.error_ + 0.002 for model in own]).all()
    assert (np.diff(curve.errors) >= -1e-6).all() and (curve.violations <= tolerances + 1e-7).all()
    between = curve.model(0.025)
    chances = between.decision_proba(X)
    assert naive.gap(criterion, y, chances, rows["sensitive_features"]) <= 0.025 + 1e-7
    assert between.tolerance == 0.025 and curve.errors[-3] - 1e-6 <= abs(chances - y).mean() <= curve.errors[-2] + 1e-6


@pytest.mark.filterwarnings("ignore:.*(rests on fewer|only one label|stopped)")
@pytest.mark.parametrize(
    "model", [fk.ExponentiatedGradient(validation=0.25), fk.InfluenceReweigher(validation_fraction=0.25)]
)
def test_a_group_that_the_holdout_lacks_is_named(biased, model):
    X, y, groups = biased
    with pytest.warns(fk.FairnessWarning, match="held-out rows have no .* of group 7"):
        model.fit(X, y, sensitive_features=np.r_[7, groups[1:]])


def test_a_tree_that_ignores_weights_does_not_collapse_to_a_constant():
    model = fit(make_biased(20_000, 4, bias=3.0), DecisionTreeClassifier())
    assert (
        sum(weight for member, weight in zip(model.predictors_, model.weights_, strict=True) if member.learner is None)
        < 0.2
    )
    assert model.error_ < 0.42
