import numpy as np
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import fairkernel as fk
from fairkernel.datasets import make_biased
from tests.helpers import generators
from tests.reference import moments
from tests.reference import reduction as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

CRITERIA = [
    "demographic_parity",
    "equal_opportunity",
    "equalized_odds",
    "false_positive_rate_parity",
    "error_rate_parity",
]


@given(generators, st.sampled_from(CRITERIA), st.sampled_from(["pairwise", "overall"]), st.sampled_from([None, 0.8]))
def test_the_result_is_the_optimum_over_all_cutoffs(rng, criterion, compare, ratio):
    scores, groups, weights = rng.integers(4, size=80), rng.integers(3, size=80), rng.uniform(0.2, 2, 80)
    y = (rng.random(80) < (scores + groups + 1) / 7).astype(int)
    model = fk.FairPostprocessor("precomputed", criterion, None if ratio else 0.03, compare=compare, ratio=ratio).fit(
        scores, y, sensitive_features=groups, sample_weight=weights
    )
    chances, limit = model.decision_proba(scores, sensitive_features=groups), 0 if ratio else 0.03
    classifiers = np.array([scores >= np.array(cutoffs)[groups] for cutoffs in np.ndindex(5, 5, 5)]).astype(int)
    options = {"compare": compare, "ratio": ratio or 1, "weights": weights}
    assert moments.gap(criterion, y, chances, groups, **options) == pytest.approx(model.violation_, abs=1e-9)
    assert model.violation_ <= limit + 1e-7
    assert_allclose(
        [model.error_, abs(chances - y) @ weights / weights.sum()],
        naive.best_mixture_error(classifiers, y, limit, criterion, groups, **options),
        atol=1e-8,
    )


@pytest.mark.parametrize("criterion", ["demographic_parity", "equalized_odds"])
def test_at_least_as_accurate_as_fairlearn(biased, criterion):
    X, y, groups = biased
    rows, learner = {"sensitive_features": groups}, LogisticRegression().fit(X, y)
    theirs = ThresholdOptimizer(estimator=learner, constraints=criterion, prefit=True).fit(X, y, **rows)
    ours = fk.FairPostprocessor(learner, criterion, 0.0, prefit=True).fit(X, y, **rows)
    assert ours.error_ <= abs(theirs._pmf_predict(X, **rows)[:, 1] - y).mean() + 1e-9


@pytest.mark.parametrize("learner", [LogisticRegression(), LinearSVC()])
def test_a_prefit_model_whose_first_class_is_the_positive_one(biased, learner):
    X, y, groups = biased
    labels = np.array(["rejected", "hired"])[y]
    model = fk.FairPostprocessor(learner.fit(X, labels), prefit=True, pos_label="hired").fit(
        X, labels, sensitive_features=groups
    )
    assert model.score(X, labels, sensitive_features=groups) > 0.72


@pytest.mark.parametrize("learner", [None, RandomForestClassifier(30, min_samples_leaf=2)])
@pytest.mark.parametrize("use_groups", [True, False])
@pytest.mark.parametrize("criterion", ["demographic_parity", "equalized_odds"])
def test_it_holds_on_new_rows(learner, use_groups, criterion):
    train, test = make_biased(10_000, 3, bias=2.0), make_biased(50_000, 3, bias=2.0, random_state=1)
    model = fk.FairPostprocessor(learner, criterion, use_groups=use_groups, cv=3).fit(
        train.X, train.y, sensitive_features=train.sensitive["group"]
    )
    decisions = model.predict(test.X, **({"sensitive_features": test.sensitive["group"]} if use_groups else {}))
    assert model.status_ == "converged" and model.violation_ <= 0.01 + 1e-7
    assert moments.gap(criterion, test.y, decisions, test.sensitive["group"]) < 0.05
    assert (decisions == test.y).mean() > 0.66


def test_strata_and_rows_that_fit_did_not_see(biased, rng):
    X, y, groups = biased
    scores, strata = X[:, 1].round(2), X[:, 2] > 0
    model = fk.FairPostprocessor("precomputed").fit(scores, y, sensitive_features=groups, control_features=strata)
    rows = {"sensitive_features": groups, "control_features": strata}
    chances = model.decision_proba(scores, **rows)
    assert moments.gap("demographic_parity", y, chances, groups, strata=strata) <= 0.01 + 1e-7
    some = np.flatnonzero((groups == 1) & strata)
    decisions = model.predict(scores[some], sensitive_features=groups[some], control_features=strata[some])
    assert_array_equal(decisions, model.predict(scores, **rows)[some])
    for change, message in [
        ({"sensitive_features": groups + 1}, "no cut-off for group 2"),
        ({"sensitive_features": None}, "required"),
        ({"control_features": None}, "control_features"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(scores, **rows | change)


def test_what_does_not_apply_is_refused(biased):
    X, y, groups = biased
    for model, message in [
        (fk.FairPostprocessor(constraint="mean_score_parity"), "mean_score_parity"),
        (fk.FairPostprocessor("precomputed", use_groups=False), "model of the cells"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, sensitive_features=groups)


@pytest.mark.filterwarnings("error")
def test_a_frame_needs_no_groups_and_raises_no_warning():
    data = fk.datasets.make_biased(3000)
    frame = pytest.importorskip("pandas").DataFrame(data.X).add_prefix("column ")
    chances = [
        fk.FairPostprocessor(use_groups=False)
        .fit(X, data.y, sensitive_features=data.sensitive["group"])
        .decision_proba(X)
        for X in (frame, data.X)
    ]
    assert chances[0] == pytest.approx(chances[1])
