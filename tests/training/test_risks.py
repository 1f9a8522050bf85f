"""The default FairClassifier: rates from risks, judged on new rows beside the plain model."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import fairkernel as fk
from fairkernel.data.cells import read_cells
from fairkernel.data.scored import ScoredRows
from fairkernel.postprocessing.risk_curves import with_risks
from fairkernel.training.risks import RiskTable
from tests.helpers import generators
from tests.training.boosters import both, extreme, light

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

every_engine = pytest.mark.parametrize("learner", [LogisticRegression, light, extreme])
OPPORTUNITY = "equal_opportunity"


def people(n_rows, seed, *, share=0.25, hint=1.5, misleading=False, signal=1.0):
    """The first column hints at the group. With `misleading`, it also tells the labels of that group alone."""
    rng = np.random.default_rng(seed)
    groups = (rng.random(n_rows) < share) * 1
    X = rng.normal(size=(n_rows, 5)) + np.outer(groups, [hint, -1.0, 0, 0, 0])
    log_odds = signal * (X[:, 1] + X[:, 2] - 1) + misleading * groups * 2 * (1.2 - X[:, 0])
    return X, (log_odds + rng.logistic(size=n_rows) > 0) * 1, groups


def fit(learner, rows, criterion=OPPORTUNITY, sample_weight=None, **settings):
    X, y, groups = rows
    return fk.FairClassifier(learner, criterion, **settings).fit(
        X, y, sensitive_features=groups, sample_weight=sample_weight
    )


def judged(model, rows, criterion=OPPORTUNITY):
    X, y, groups = rows
    report = fk.assess(y, model.predict(X), sensitive_features=groups)
    return report.gap(criterion), report.overall("error_rate")


@given(generators, st.sampled_from([3, 60, 900]), st.booleans())
def test_spread_rows_keep_the_table_and_sum_as_two_weighted_rows(rng, n_rows, is_weighted):
    scores = rng.normal(size=n_rows) * rng.choice([0.0, 1, 30])
    y = np.append([0, 1], rng.random(n_rows - 2) < expit(scores[2:]))
    weights = rng.random(n_rows) + 0.1 if is_weighted else None
    groups = rng.integers(5, size=n_rows)
    cells = read_cells(y, groups, sample_weight=weights)
    spread_cells = RiskTable.fitted(ScoredRows.in_memory(cells, scores)).spread(cells, scores)
    risks = spread_cells.risks
    assert ((risks >= 0) & (risks <= 1)).all()
    assert_allclose(spread_cells.sums(None), cells.totals, atol=1e-6)
    shares = np.append(1 - risks, risks) * np.tile(1.0 if weights is None else weights, 2 if is_weighted else 1)
    codes = np.append(2 * cells.slots, 2 * cells.slots + 1).astype(np.int32)
    twice = replace(cells, codes=codes, weights=shares)
    assert_allclose(spread_cells.sums(scores), twice.sums(np.tile(scores, 2)), atol=1e-9)
    assert_allclose(spread_cells.bins(scores, np.zeros(1)), twice.bins(np.tile(scores, 2), np.zeros(1)), atol=1e-9)


@every_engine
def test_it_is_fairer_on_new_rows_than_with_held_out_rows(learner):
    fresh = people(20_000, 99, share=0.5)
    figures = []
    for seed in range(8):
        rows = people(2000, seed)
        model = fit(learner(), rows)
        assert model.measured_on_ == "risks"
        assert judged(model, fresh)[0] <= model.violation_interval_[1]
        others = fit(learner(), rows, validation=0.25), learner().fit(*rows[:2])
        figures.append([judged(each, fresh) for each in (model, *others)])
    (gap, error), (held_gap, held_error), (plain_gap, _) = np.mean(figures, axis=0)
    assert gap < held_gap and gap < 0.4 * plain_gap
    assert error < held_error + 0.003


@pytest.mark.parametrize("learner", [light(num_leaves=63, min_child_samples=3), extreme(max_depth=8)])
@pytest.mark.parametrize("criterion", ["demographic_parity", OPPORTUNITY])
def test_a_booster_that_could_memorise_is_fair_on_its_own_rows_and_on_new_ones(learner, criterion):
    rows, fresh = people(6000, 0, hint=0.7), people(30_000, 99, hint=0.7, share=0.5)
    model = fit(learner, rows, criterion)
    assert judged(model, rows, criterion)[0] < 0.06
    assert (
        judged(model, fresh, criterion)[0]
        < 0.06
        < judged(fit(learner, rows, criterion, validation=None), fresh, criterion)[0]
    )
    assert model.error_ == pytest.approx(judged(model, people(30_000, 98, hint=0.7))[1], abs=0.02)


@pytest.mark.parametrize(("learner", "measured_on"), [(LogisticRegression, "training"), (light, "holdout")])
def test_risks_that_are_wrong_within_a_group_give_way_to_counts(learner, measured_on):
    rows = people(30_000, 0, misleading=True)
    model = fit(learner(), rows)
    assert model.measured_on_ == measured_on
    assert judged(model, people(60_000, 99, share=0.5, misleading=True))[0] < 0.04
    X, y, groups = rows
    reduction = fk.ExponentiatedGradient(learner(), OPPORTUNITY, randomized=False).fit(X, y, sensitive_features=groups)
    assert reduction.measured_on_ == measured_on


@every_engine
def test_a_thin_cell_leaves_the_model_near_the_plain_one(learner):
    fresh = people(10_000, 99, hint=0.0, share=0.01)
    for seed in range(3):
        rows = people(3000, seed, hint=0.0, share=0.01)
        with pytest.warns(fk.FairnessWarning, match="too noisy to learn from. The model stays near the plain one"):
            model = fit(learner(), rows)
        assert (model.status_ == "converged") == (model.violation_ <= 0.01) and model.violation_interval_[1] > 0.3
        assert judged(model, fresh)[1] < judged(learner().fit(*rows[:2]), fresh)[1] + 0.015


@pytest.mark.parametrize(
    ("learner", "rows", "settings", "measured_on"),
    [
        (None, people(2000, 0), {"criterion": "demographic_parity"}, "training"),
        (None, people(2000, 0), {"confidence": 0.9, "tolerance": 0.4}, "holdout"),
        (make_pipeline(StandardScaler(), light()), people(2000, 0), {}, "risks"),
        (make_pipeline(TargetEncoder(), light()), people(2000, 0), {"tolerance": 1.0}, "holdout"),
        (light(), people(6000, 0, share=0.5, signal=8.0), {"criterion": "demographic_parity"}, "holdout"),
        (light(n_estimators=20), people(22_000, 0, share=0.5), {"criterion": "demographic_parity"}, "holdout"),
        (light(), (*people(4000, 0)[:2], np.arange(4000) % 40), {"tolerance": 1.0}, "holdout"),
    ],
    ids=["no labels", "confidence", "scaler", "a step reads y", "certain labels", "thick cells", "many groups"],
)
def test_when_risks_are_used(learner, rows, settings, measured_on):
    assert fit(learner, rows, **settings).measured_on_ == measured_on


def test_logistic_parity_is_that_of_the_training_rows():
    rows = people(2000, 0)
    default, unsplit = (fit(None, rows, "demographic_parity", validation=each) for each in ("auto", None))
    assert_array_equal(default.estimator_.coef_, unsplit.estimator_.coef_)


@both
def test_a_boosters_selection_rates_are_exact_for_its_rows(booster):
    rows = people(3000, 0)
    model = fit(booster(), rows, "demographic_parity", limits={"selection_rate": (0.3, 0.4)})
    assert (model.measured_on_, model.status_) == ("risks", "converged")
    assert model.violation_ == pytest.approx(judged(model, rows, "demographic_parity")[0], abs=1e-8)
    assert model.rates_["selection_rate"] == pytest.approx(model.predict(rows[0]).mean(), abs=1e-8)


@both
def test_survey_weights_do_not_let_the_groups_be_memorised(booster):
    rows, fresh = people(3000, 0, hint=0.7), people(30_000, 99, hint=0.7, share=0.5)
    model = fit(booster(), rows, "demographic_parity", sample_weight=np.full(3000, 1500.5))
    assert judged(model, fresh, "demographic_parity")[0] < 0.05


@every_engine
def test_the_order_of_the_rows_does_not_matter(learner, rng):
    rows = people(2000, 0)
    order = rng.permutation(2000)
    first, second = fit(learner(), rows), fit(learner(), [column[order] for column in rows])
    assert np.mean(first.predict(rows[0]) != second.predict(rows[0])) < 0.02


def test_the_frontiers_plain_booster_is_not_judged_on_its_own_rows():
    X, y, groups = rows = people(4000, 0)
    learner = extreme(max_depth=8)
    curve = fk.frontier(fk.FairClassifier(learner, OPPORTUNITY), X, y, sensitive_features=groups, tolerances=[0.05])
    true_error = judged(clone(learner).fit(*rows[:2]), people(20_000, 99))[1]
    assert curve.to_dict()["error"][0] == pytest.approx(true_error, abs=0.03)


def test_dask_uses_risks_too():
    array = pytest.importorskip("dask.array")
    rows = people(6000, 0)
    here = fit(None, rows)
    there = fit(None, [array.from_array(column, (1500, *column.shape[1:])) for column in rows])
    assert (there.measured_on_, there.status_) == ("risks", "converged")
    assert np.mean(there.predict(rows[0]) != here.predict(rows[0])) < 0.03


def postprocessed_gap(rows, fresh, **settings):
    X, y, groups = rows
    model = fk.FairPostprocessor(light(n_estimators=25), OPPORTUNITY, **settings).fit(X, y, sensitive_features=groups)
    assert (model.measured_on_, model.status_) == ("cross-validation", "converged")
    X, y, groups = (column[fresh[1] == 1] for column in fresh)
    return np.ptp(np.bincount(groups, model.decision_proba(X, sensitive_features=groups)) / np.bincount(groups))


def test_the_postprocessors_cut_offs_are_fairer_from_risks():
    fresh = people(20_000, 99, share=0.5)
    gaps = [[postprocessed_gap(people(1500, seed), fresh, cv=cv) for cv in ("auto", 4)] for seed in range(12)]
    from_risks, from_counts = np.mean(gaps, axis=0)
    assert from_risks < from_counts


def test_the_postprocessor_counts_where_the_risks_are_wrong(rng):
    scores = rng.normal(size=8000)
    groups = rng.integers(2, size=8000)
    y = rng.random(8000) < expit(np.where(groups, 2 * np.abs(scores) - 2, 2 * scores))  # no rising curve fits group 1
    wrong = ScoredRows.in_memory(read_cells(y, groups), scores)
    assert with_risks(wrong, np.array([1500]), "linear") is wrong
    right = ScoredRows.in_memory(read_cells(rng.random(8000) < expit(scores - groups), groups), scores)
    assert len(with_risks(right, np.array([1500]), "linear").whole().scores) == 16_000


def reduced(rows, **settings):
    X, y, groups = rows
    return fk.ExponentiatedGradient(light(n_estimators=15), OPPORTUNITY, **settings).fit(
        X, y, sensitive_features=groups
    )


def test_the_reduction_goes_back_to_counts_that_contradict_its_risks(monkeypatch):
    rows = people(1500, 0)
    from_risks, counting = reduced(rows), reduced(rows, validation=4)
    monkeypatch.setattr("fairkernel.reduction.by_risks._STANDARD_ERRORS", 0.0)
    contradicted = reduced(rows)
    assert from_risks.violation_ != counting.violation_ or from_risks.error_ != counting.error_
    assert_array_equal(contradicted.decision_proba(rows[0]), counting.decision_proba(rows[0]))
    assert contradicted.n_fits_ == from_risks.n_fits_ + counting.n_fits_


def test_the_reductions_error_is_counted_out_of_fold(monkeypatch):
    rows = people(1500, 0)
    monkeypatch.setattr("fairkernel.training.risks.COUNTED_SHARE", 1.0)  # the risks are then the labels
    assert reduced(rows).error_ == pytest.approx(reduced(rows, validation=4).error_, abs=1e-9)


def test_the_reduction_is_fair_where_the_risks_are_wrong():
    model = reduced(people(20_000, 0, misleading=True))
    assert judged(model, people(100_000, 99, misleading=True))[0] < 0.03


def test_the_reduction_is_fairer_from_risks():
    def widened(rows):  # so that the logistic learner needs folds
        return np.c_[rows[0], np.random.default_rng(0).normal(size=(len(rows[1]), 15))], *rows[1:]

    fresh = widened(people(20_000, 99, share=0.5))
    X, _, groups = (column[fresh[1] == 1] for column in fresh)
    gaps = np.zeros(2)
    for seed in range(15):
        rows = widened(people(1500, seed))
        for place, validation in enumerate(("auto", 4)):
            model = fk.ExponentiatedGradient(None, OPPORTUNITY, validation=validation)
            model.fit(*rows[:2], sensitive_features=rows[2])
            gaps[place] += np.ptp(np.bincount(groups, model.decision_proba(X)) / np.bincount(groups))
    assert gaps[0] < gaps[1]
