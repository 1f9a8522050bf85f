import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn import reductions
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fairkernel.integrations.fairlearn import ExponentiatedGradient
from tests.reference import moments as naive

MOMENTS = [
    reductions.DemographicParity,
    reductions.TruePositiveRateParity,
    reductions.FalsePositiveRateParity,
    reductions.EqualizedOdds,
    reductions.ErrorRateParity,
]


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("bound", [{"difference_bound": 0.02}, {"ratio_bound": 0.95, "ratio_bound_slack": 0.005}])
def test_constraints_keep_their_meaning(biased, moment, bound):
    X, y, groups = biased
    ours, theirs = (
        kind(LogisticRegression(), moment(**bound)).fit(X, y, sensitive_features=groups)
        for kind in (ExponentiatedGradient, reductions.ExponentiatedGradient)
    )
    chances, judge = ours._pmf_predict(X)[:, 1], theirs.constraints_
    assert (judge.gamma(lambda _: chances) - judge.bound()).max() <= 1e-7
    assert abs(chances - y).mean() <= abs(theirs._pmf_predict(X)[:, 1] - y).mean() + 0.002
    assert sorted(ours.lambda_vecs_.index) == sorted(theirs.lambda_vecs_.index)
    assert ours.lambda_vecs_.index.names == theirs.lambda_vecs_.index.names


def test_what_outside_code_reads(biased):
    X, y, groups = biased
    learner = Pipeline([("scale", StandardScaler()), ("last", LogisticRegression())])
    model = ExponentiatedGradient(
        learner,
        reductions.DemographicParity(),
        objective=reductions.ErrorRate(costs={"fp": 0.3, "fn": 0.7}),
        sample_weight_name="last__sample_weight",
    )
    model = pickle.loads(pickle.dumps(clone(model).fit(X, y, sensitive_features=groups)))
    chances = sum(model.weights_[at] * model.predictors_[at].predict(X) for at in model.weights_.index)
    assert_allclose(model._pmf_predict(X), np.column_stack([1 - chances, chances]), atol=1e-12)
    assert model.model_.error_ == pytest.approx(np.mean(np.where(y, 0.7 * (1 - chances), 0.3 * chances)))
    assert model.best_iter_ == model.last_iter_ == model.lambda_vecs_.shape[1] - 1 < model.n_oracle_calls_
    assert 0 <= model.best_gap_ < 1e-3
    favoured = model.lambda_vecs_.iloc[:, -1]
    assert favoured["+", "all", 1] + favoured["-", "all", 0] > favoured["+", "all", 0] + favoured["-", "all", 1]
    assert_array_equal(model.predict(X, random_state=3), chances > np.random.RandomState(3).rand(len(y)))


def test_control_features_leave_the_negatives_alone(biased):
    X, y, groups = biased
    rows, moment = {"sensitive_features": groups}, reductions.TruePositiveRateParity()
    plain, controlled = (
        ExponentiatedGradient(LogisticRegression(), moment).fit(X, y, **rows, control_features=strata)
        for strata in (None, np.zeros(len(y)))
    )
    assert_allclose(controlled._pmf_predict(X), plain._pmf_predict(X))


def test_bounded_group_loss(rng):
    groups, X = (rng.random(2000) < 0.2).astype(int), rng.normal(size=(2000, 1))
    y, moment = X[:, 0] * (1 - groups), reductions.BoundedGroupLoss(reductions.SquareLoss(-9, 9), upper_bound=0.35)
    model = ExponentiatedGradient(LinearRegression(), moment).fit(X, y, sensitive_features=groups)
    losses = (model._pmf_predict(X).to_numpy() - y[:, None]) ** 2 @ model.weights_
    assert losses[groups == 1].mean() == pytest.approx(0.35)
    assert (model.predict(X, random_state=0)[:, None] == model._pmf_predict(X).to_numpy()).any(axis=1).all()
    assert model.lambda_vecs_.index.tolist() == [0, 1]


def test_custom_moments_are_refused(biased):
    class Custom(reductions.DemographicParity): ...

    for arguments in (
        {"constraints": Custom()},
        {"constraints": reductions.DemographicParity(), "objective": Custom()},
    ):
        with pytest.raises(TypeError, match="Custom is not supported"):
            ExponentiatedGradient(LogisticRegression(), **arguments).fit(
                biased[0], biased[1], sensitive_features=biased[2]
            )


@pytest.mark.parametrize("interface", ["scikit-learn", "datasets"])
def test_aif360_runs_on_it(biased, monkeypatch, interface):
    from aif360.algorithms.inprocessing.exponentiated_gradient_reduction import (
        ExponentiatedGradientReduction as OnDatasets,
    )
    from aif360.datasets import BinaryLabelDataset
    from aif360.sklearn.inprocessing import ExponentiatedGradientReduction

    monkeypatch.setattr(reductions, "ExponentiatedGradient", ExponentiatedGradient)
    X, y, groups = biased
    frame = pd.DataFrame(X, columns=list("abcde")).assign(sex=groups)
    if interface == "datasets":
        dataset = BinaryLabelDataset(df=frame.assign(y=y), label_names=["y"], protected_attribute_names=["sex"])
        outer = OnDatasets(LogisticRegression(), "DemographicParity").fit(dataset)
        model, chances = outer.model, outer.predict(dataset).scores.ravel()
    else:
        model = ExponentiatedGradientReduction("sex", LogisticRegression(), "DemographicParity").fit(frame, y)
        chances = model.predict_proba(frame)[:, 1]
        assert (model.predict(frame) == y).mean() > 0.7
    assert type(model.model_) is ExponentiatedGradient
    assert naive.gap("demographic_parity", y, chances, groups, "overall") <= 0.01 + 1e-7


class Keywords:
    """Takes its weights through **kwargs, and reads labels and weights as pandas series."""

    def fit(self, X, y, **kwargs):
        self.inner = LogisticRegression().fit(X, y.values, sample_weight=kwargs["sample_weight"].values)

    def predict(self, X):
        return self.inner.predict(X)


def test_learners_written_for_fairlearn(biased):
    X, y, groups = biased
    model = ExponentiatedGradient(Keywords(), reductions.DemographicParity()).fit(X, y, sensitive_features=groups)
    assert abs(model._pmf_predict(X)[:, 1] - y).mean() < 0.27


def test_it_has_fairlearns_public_attributes(biased):
    X, y, groups = biased
    ours, theirs = (
        kind(LogisticRegression(), reductions.EqualizedOdds()).fit(X[:999], y[:999], sensitive_features=groups[:999])
        for kind in (ExponentiatedGradient, reductions.ExponentiatedGradient)
    )
    for name, value in vars(theirs).items():
        if name.endswith("_"):
            kind = type(value) if not np.isscalar(value) else np.number | int | float
            assert isinstance(getattr(ours, name), kind), name
    assert len(ours.oracle_execution_times_) == ours.n_oracle_calls_ and min(ours.oracle_execution_times_) > 0
    assert (ours.constraints_.gamma(lambda rows: ours._pmf_predict(rows)[:, 1]) <= 0.01 + 1e-7).all()
    assert not ours.constraints.data_loaded
    assert X[0, 0].tobytes() not in pickle.dumps(ours)


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
def test_one_label_gives_a_dummy():
    model = ExponentiatedGradient(LogisticRegression(), reductions.DemographicParity())
    model.fit([[10], [50], [10]], [1, 1, 1], sensitive_features=list("abb"))
    assert model.n_oracle_calls_dummy_returned_ == model.n_oracle_calls_ == len(model.oracle_execution_times_) > 0
    assert all(type(member) is DummyClassifier and member.predict([[1]]) == 1 for member in model.predictors_)
    with pytest.raises(ValueError, match="labels are not 0 or 1"):
        model.fit([[10], [50], [10]], [0, 2, 2], sensitive_features=list("abb"))


def test_numpys_global_seed_steers_it(biased):
    X, y, groups = biased

    def decisions(seed):
        np.random.seed(seed)  # noqa: NPY002
        forest = RandomForestClassifier(3, max_depth=3)
        model = ExponentiatedGradient(forest, reductions.EqualizedOdds()).fit(X, y, sensitive_features=groups)
        np.random.seed(seed)  # noqa: NPY002
        drawn = model.predict(X)
        assert_array_equal(drawn, model._pmf_predict(X)[:, 1] >= np.random.RandomState(seed).rand(len(X)))
        return model._pmf_predict(X)

    assert_array_equal(decisions(1), decisions(1))
    assert (decisions(1) != decisions(2)).any()


def test_class_weights_keep_their_effect(adult):
    X, y, sex = adult[0].X, adult[0].y, adult[0].sensitive["sex"]
    learner = LogisticRegression(class_weight="balanced", solver="newton-cholesky")
    model = ExponentiatedGradient(learner, reductions.DemographicParity(difference_bound=1))
    recall = model.fit(X, y, sensitive_features=sex)._pmf_predict(X)[y == 1, 1].mean()
    assert recall == pytest.approx(learner.fit(X, y).predict(X)[y == 1].mean(), abs=0.04)
