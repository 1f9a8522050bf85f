"""How many rows are decided by lot, and that the constraint holds however they are batched."""

import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import fairkernel as fk
from fairkernel.datasets import load_adult, make_biased
from fairkernel.fairness.curves import Dust, roc_curves
from fairkernel.postprocessing import thresholds
from tests.helpers import generators
from tests.reference import moments

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")


def by_lot(chances):
    return (chances > 0) & (chances < 1)


def normal_scores(seed, n, share, separation=2.2):
    rng = np.random.default_rng(seed)
    groups = (rng.random(n) < share).astype(int)
    y = (rng.random(n) < 0.3 + 0.1 * groups).astype(int)
    return rng.normal(size=n) + y * np.where(groups, separation, 1.5), y, groups


def deciles(seed, n):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=n)
    scores = 1.0 + rng.binomial(9, 0.36 + 0.14 * groups)
    return scores, (rng.random(n) < scores / 10.5).astype(int), groups


@pytest.mark.parametrize(("criterion", "most"), [("equalized_odds", 0.07), ("error_rate_parity", 0.02)])
def test_few_of_adult_are_decided_by_lot(criterion, most):
    train, test = load_adult()
    model = fk.FairPostprocessor(constraint=criterion).fit(train.X, train.y, sensitive_features=train.sensitive["sex"])
    sex = test.sensitive["sex"]
    chances = model.decision_proba(test.X, sensitive_features=sex)
    assert by_lot(chances).mean() < most
    assert model.lottery_share_ == pytest.approx(by_lot(chances).mean(), abs=0.015)
    assert (chances[model.scorers_[0].scores(test.X) > 2.1] == 1).all()
    assert moments.gap(criterion, test.y, chances, np.asarray(sex)) < 0.03
    assert model.batch_needs_ is None


def test_the_reduction_on_adult_mixes_near_members_and_takes_single_rows():
    train, test = load_adult()
    model = fk.ExponentiatedGradient().fit(train.X, train.y, sensitive_features=train.sensitive["sex"])
    lottery = np.flatnonzero(by_lot(model.decision_proba(test.X)))
    assert model.lottery_share_ == pytest.approx(len(lottery) / len(test), abs=0.02)
    assert model.lottery_share_ < 0.2
    assert len(model.predict(test.X[lottery[:1]])) == 1


def test_a_small_group_is_no_less_fair_on_new_rows(monkeypatch):
    new_scores, new_y, new_groups = normal_scores(999, 20_000, 0.5)

    def mean_gap():
        gaps = []
        for seed in range(30):
            scores, y, groups = normal_scores(seed, 2000, 0.05)
            model = fk.FairPostprocessor("precomputed", "equalized_odds").fit(scores, y, sensitive_features=groups)
            chances = model.decision_proba(new_scores, sensitive_features=new_groups)
            gaps.append(moments.gap("equalized_odds", new_y, chances, new_groups))
        return np.mean(gaps)

    gap = mean_gap()
    monkeypatch.setattr(thresholds, "_NOISE_PER_TOLERANCE", -np.inf)
    monkeypatch.setattr(thresholds, "_HARMLESS_NOISE", -np.inf)
    assert gap < mean_gap() + 0.005


@given(generators)
def test_dust_leaves_a_curve_as_it_was(rng):
    scores = rng.integers(-3, 4, size=50) / 3
    labels = rng.integers(2, size=50)
    (clean,) = roc_curves(labels, 1, scores, None)
    (dusty,) = roc_curves(labels, 1, scores + 1e-15 * rng.normal(size=50), None, Dust(1e-13, 1.0))
    assert_allclose(dusty, clean, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_cutoff_separates_rounding_dust(dtype):
    scores, y, groups = deciles(0, 4000)
    clean = (scores / 11).astype(dtype)
    dusty = np.where(y, np.nextafter(clean, dtype(1)), clean)
    model = fk.FairPostprocessor("precomputed").fit(dusty, y, sensitive_features=groups)
    assert_array_equal(*(model.decision_proba(each, sensitive_features=groups) for each in (clean, dusty)))


@pytest.mark.parametrize("size", [1, 3, 10, 30, 100, 300, 1000, 12_000])
@pytest.mark.parametrize("method", ["postprocessor", "reduction"])
def test_each_call_is_refused_or_the_pooled_decisions_are_fair(method, size):
    scores, y, groups = deciles(0, 12_000)
    is_post = method == "postprocessor"
    X = scores if is_post else np.column_stack([scores, groups])
    model = fk.FairPostprocessor("precomputed") if is_post else fk.ExponentiatedGradient()
    model = pickle.loads(pickle.dumps(model.fit(X, y, sensitive_features=groups)))

    def predict(rows, **ids):
        return model.predict(X[rows], **({"sensitive_features": groups[rows]} if is_post else {}), **ids)

    decisions = []
    n_refused = 0
    for rows in np.arange(len(y)).reshape(-1, size):
        try:
            decisions.append(predict(rows))
        except ValueError as refusal:
            assert "row_ids" in str(refusal)
            n_refused += 1
            decisions.append(predict(rows, row_ids=rows))
    assert moments.gap("demographic_parity", y, np.concatenate(decisions), groups) < 0.025
    assert n_refused > 0 or size > 10
    assert n_refused == 0 or size < 1000


def test_a_batch_without_repeats_is_refused_but_certain_rows_are_not():
    scores, y, groups = deciles(0, 6000)
    model = fk.FairPostprocessor("precomputed").fit(scores, y, sensitive_features=groups)
    scores, groups = np.unique([scores, groups], axis=1)
    groups = groups.astype(int)
    with pytest.raises(ValueError, match="row_ids"):
        model.predict(scores, sensitive_features=groups)
    chances = model.decision_proba(scores, sensitive_features=groups)
    certain = ~by_lot(chances)
    assert_array_equal(model.predict(scores[certain], sensitive_features=groups[certain]), chances[certain])


def test_frontier_blind_and_dask_models_report_their_weighted_share():
    data = make_biased(8000, 3, bias=2.0)
    weights = np.where(data.X[:, 0] > 0, 3.5, 1.0)
    rows = {
        "X": data.X,
        "y": data.y,
        "sensitive_features": np.asarray(data.sensitive["group"]),
        "sample_weight": weights,
    }
    lazy = {name: da.from_array(column, chunks={0: 4000}) for name, column in rows.items()}
    for model in [
        fk.frontier(None, **rows, tolerances=[0.01, 0.1]).model(0.02),
        fk.FairPostprocessor(use_groups=False).fit(**rows),
        fk.ExponentiatedGradient().fit(**lazy),
    ]:
        share = np.average(by_lot(model.decision_proba(data.X)), weights=weights)
        assert model.lottery_share_ == pytest.approx(share, abs=0.03)
        assert model.batch_needs_ is None
