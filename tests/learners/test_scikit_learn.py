from itertools import product

import numpy as np
import pytest
import sklearn
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_regression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

import fairkernel as fk
from tests.helpers import ROOT
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")


# The groups are alternate stripes of the first column. At this width both groups have both labels in the checks' tiny
# data sets, and their rates differ by enough to bind a constraint without ruling out the accuracy that checks demand.
STRIPE = 0.5


class WithGroups:
    """scikit-learn's checks know nothing of groups or of a positive label, so these are supplied."""

    def fit(self, X, y, sample_weight=None):
        labels = np.unique(np.asarray(y)) if y is not None and hasattr(self, "pos_label") else []
        if len(labels) > 2:
            labels = []
        given = getattr(self, "pos_label", None)
        try:
            if len(labels):
                self.pos_label = labels[-1]
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            return super().fit(X, y, sensitive_features=groups_of(X), **weights)
        finally:
            if len(labels):
                self.pos_label = given


def groups_of(X):
    """Two groups, from each row's own first value, so that a row keeps its group in any subset, order or container."""
    try:
        first = np.asarray(X.toarray() if issparse(X) else X)[:, 0].real.astype(float)
    except (IndexError, TypeError, ValueError):  # X is malformed on purpose, and it is for the estimator to say so
        return np.arange(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))) // 2 % 2
    return (np.floor(np.nan_to_num(first, posinf=0, neginf=0) / STRIPE) % 2).astype(int)


class Reduction(WithGroups, fk.ExponentiatedGradient): ...


class OneModel(WithGroups, fk.FairClassifier): ...


class Regressor(WithGroups, fk.ExponentiatedGradientRegressor):
    """The checks' targets come in any unit, so the limit is put just under the worst group's loss without a limit."""

    def fit(self, X, y, sample_weight=None):
        slack = self.max_loss
        losses = super().fit(X, y, sample_weight).group_losses_
        worst = np.nanmax(losses)
        if worst < 1e-12:  # a perfect fit, which no limit can bind
            return self
        try:
            self.max_loss = worst - 0.01 * (worst - np.nanmin(losses))
            return super().fit(X, y, sample_weight)
        finally:
            self.max_loss = slack


class Reweigher(WithGroups, fk.InfluenceReweigher): ...


class Sampler(WithGroups, fk.PreferentialSampler):
    def fit(self, X, y):
        return super().fit(X, y)


class Postprocessor(WithGroups, fk.FairPostprocessor):
    def predict(self, X, **_):
        return super().predict(X, sensitive_features=groups_of(X))


CHECKED = [OneModel(), Reduction(), Regressor(max_loss=1e9), Reweigher(), Sampler(), Postprocessor()]


def documented_failures():
    """The reason for each (class, check) in the docs' table."""
    lines = (ROOT / "docs" / "integrations.md").read_text().splitlines()
    rows = (line.replace("`", "").strip("| ").split(" | ") for line in lines if line.startswith("| `check_"))
    return {pair: why for checks, kinds, why in rows for pair in product(kinds.split(", "), checks.split(", "))}


def names_of(estimator, check):
    return type(estimator).__bases__[-1].__name__, check.func.__name__


@parametrize_with_checks(CHECKED)
def test_estimator_checks(estimator, check, request):
    if why := documented_failures().get(names_of(estimator, check)):
        request.applymarker(pytest.mark.xfail(reason=why, strict=True))
    check(estimator)


def test_the_docs_list_only_checks_that_are_run():
    run = {names_of(*pair) for estimator in CHECKED for pair in estimator_checks_generator(estimator)}
    assert documented_failures().keys() <= run


class BinaryPostprocessor(Postprocessor):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def test_weights_are_repeated_rows_for_two_classes():
    for estimator, check in estimator_checks_generator(BinaryPostprocessor()):
        if "sample_weight_equivalence" in check.func.__name__:
            check(estimator)


@pytest.fixture
def blobs():
    """The rows on which the checks train classifiers."""
    X, y = make_blobs(n_samples=300, random_state=0)
    return StandardScaler().fit_transform(X)[y != 2], y[y != 2]


def test_a_row_keeps_its_group(blobs, rng):
    X, _ = blobs
    some = rng.permutation(len(X))[:50]
    assert_array_equal(groups_of(csr_array(X[some])), groups_of(X)[some])


@pytest.mark.parametrize("kind", [Reduction, Postprocessor])
def test_the_constraint_binds_in_the_checks(blobs, kind):
    free = kind(tolerance=1.0).fit(*blobs)
    bound = kind().fit(*blobs)
    assert free.violation_ > 0.03
    assert bound.violation_ == pytest.approx(0.01, abs=1e-6)


def test_the_sampler_and_the_reweigher_have_work_to_do_in_the_checks(blobs):
    assert np.bincount(Sampler().fit(*blobs).sample_indices_).max() > 1
    # The blobs lie so far apart that the reweigher has no errors to even out, unlike the checks with random labels.
    X, y = blobs
    assert np.ptp(Reweigher().fit(X, np.random.default_rng(1).permutation(y)).sample_weight_) > 0


def test_the_loss_limit_binds_in_the_checks():
    X, y = make_regression(n_samples=2000, n_features=10, n_informative=1, bias=5.0, noise=20, random_state=42)
    free = fk.ExponentiatedGradientRegressor(max_loss=1e9).fit(X, y, sensitive_features=groups_of(X))
    bound = Regressor(max_loss=1e9).fit(X, y)
    assert bound.status_ == "converged"
    assert bound.violation_ < free.violation_


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


MODELS = [
    fk.ExponentiatedGradient(),
    fk.ExponentiatedGradient(make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))),
    fk.InfluenceReweigher(None, "demographic_parity", max_utility_loss=None),
    fk.FairPostprocessor(),
    fk.FairPostprocessor(use_groups=False),
]


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("model", MODELS)
def test_pipelines_and_searches_route_the_groups(biased, model):
    X, y, groups = biased
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {f"{pipeline.steps[-1][0]}__tolerance": [0.5, 0.01]}
    search = GridSearchCV(pipeline, grid, scoring=fk.gap_scorer(), cv=2, error_score="raise").fit(
        X, y, sensitive_features=groups
    )
    loose, tight = search.cv_results_["mean_test_score"]
    assert loose < -0.15 and -0.07 < tight <= 0


@pytest.mark.usefixtures("routing")
def test_cross_validate_with_weights_and_several_scorers(biased, rng):
    (X, y, groups), weights = biased, rng.uniform(0.5, 2, 4000)
    scoring = {name: fk.gap_scorer(name) for name in ("equalized_odds", "demographic_parity")}
    result = cross_validate(
        fk.ExponentiatedGradient(),
        X,
        y,
        scoring=scoring,
        cv=KFold(2),
        params={"sensitive_features": groups, "sample_weight": weights},
    )
    model = fk.ExponentiatedGradient().fit(
        X[2000:], y[2000:], sensitive_features=groups[2000:], sample_weight=weights[2000:]
    )
    for name in scoring:
        assert_allclose(
            -result[f"test_{name}"][0],
            naive.gap(name, y[:2000], model.predict(X[:2000]), groups[:2000], weights=weights[:2000]),
        )


@pytest.mark.parametrize("model", [*MODELS, fk.ExponentiatedGradientRegressor(max_loss=1.0), fk.PreferentialSampler()])
def test_leaving_out_the_groups_is_an_error(biased, model):
    with pytest.raises(ValueError, match="sensitive_features is required"):
        make_pipeline(StandardScaler(), clone(model)).fit(*biased[:2])


def test_a_scorer_that_drops_the_groups_is_named(biased):
    X, y, groups = biased
    search = GridSearchCV(fk.FairPostprocessor(), {"tolerance": [0.1]}, scoring="accuracy", cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True), pytest.raises(ValueError, match="use scoring=None"):
        search.fit(X, y, sensitive_features=groups)


def test_the_sampler_in_an_imbalanced_learn_pipeline(biased):
    X, y, groups = biased
    pipeline = make_sampling_pipeline(fk.PreferentialSampler(), LogisticRegression())
    with pytest.raises(ValueError, match="sensitive_features is required"):
        pipeline.fit(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        decisions = pipeline.fit(X, y, sensitive_features=groups).predict(X)
    by_hand = LogisticRegression().fit(*fk.PreferentialSampler().fit_resample(X, y, sensitive_features=groups))
    assert_array_equal(decisions, by_hand.predict(X))
