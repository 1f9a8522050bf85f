import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.sparse import csr_array
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import GammaRegressor, LinearRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import fairkernel as fk

SLOPES = np.array([1.0, 1.0, -1.0, 0.5, 1.0])


def draw(n_rows, n_groups=3, seed=0):
    """The first two columns tell the groups apart, and the others are fair to use."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=n_rows)
    X = rng.normal(size=(n_rows, len(SLOPES)))
    X[:, 0] += 2 * groups / (n_groups - 1)
    X[:, 1] += groups % 2
    return X, X @ SLOPES + rng.normal(size=n_rows), groups


def fitted(X, y, groups, estimator=None, tolerance=0.3, fit=None, **settings):
    model = fk.ExponentiatedGradientRegressor(
        estimator, constraint="mean_score_parity", tolerance=tolerance, **settings
    )
    return model.fit(X, y, sensitive_features=groups, **(fit or {}))


def group_means(values, groups):
    return np.bincount(groups, values) / np.bincount(groups)


def exact_predictions(X, y, weights, pairs, tolerance, intercept=1):
    """Weighted least squares in which the means over each pair of masks differ by at most the tolerance."""
    design = np.column_stack([X, np.full(len(X), intercept)])
    shares = weights / weights.sum()
    rows = np.array([np.average(design[a], 0, weights[a]) - np.average(design[b], 0, weights[b]) for a, b in pairs])
    best = minimize(
        lambda coef: shares @ (design @ coef - y) ** 2,
        np.zeros(design.shape[1]),
        jac=lambda coef: 2 * (shares * (design @ coef - y)) @ design,
        constraints={"type": "ineq", "fun": lambda coef: tolerance - rows @ coef, "jac": lambda coef: -rows},
        tol=1e-13,
    )
    return design @ best.x


@pytest.mark.parametrize("n_groups", [2, 4, 12])
@pytest.mark.parametrize("compare", ["pairwise", "overall"])
@pytest.mark.parametrize("n_strata", [1, 2])
def test_linear_regression_is_constrained_least_squares(rng, n_groups, compare, n_strata):
    X, y, groups = draw(3000, n_groups)
    weights = rng.uniform(0.5, 2, len(y))
    strata = rng.integers(n_strata, size=len(y))
    pairs = []
    for stratum in range(n_strata):
        masks = [(strata == stratum) & (groups == group) for group in range(n_groups)]
        with_everyone = [pair for mask in masks for pair in permutations([mask, strata == stratum])]
        pairs += permutations(masks, 2) if compare == "pairwise" else with_everyone
    fit = {"sample_weight": weights, "control_features": strata}
    model = fitted(X, y, groups, fit=fit, compare=compare, validation=None)
    predictions = model.predict(X)
    assert_allclose(predictions, exact_predictions(X, y, weights, pairs, 0.3), atol=1e-4)
    assert model.status_ == "converged"
    assert model.n_fits_ <= min(n_groups * n_strata, len(SLOPES) + 1) + 1
    assert 0.3 - 1e-6 < model.violation_ <= 0.3
    assert model.error_ == pytest.approx(np.average((predictions - y) ** 2, weights=weights))
    assert [type(each) for each in model.predictors_] == [LinearRegression]


def test_a_model_without_an_intercept_gets_none():
    X, y, groups = draw(2000)
    pairs = permutations([groups == group for group in range(3)], 2)
    model = fitted(X, y, groups, LinearRegression(fit_intercept=False))
    assert_allclose(model.predict(X), exact_predictions(X, y, np.ones(len(y)), pairs, 0.3, intercept=0), atol=1e-4)


@pytest.mark.parametrize("intersectional", [True, False])
def test_several_group_columns(intersectional):
    X, y, groups = draw(3000, 4)
    columns = pd.DataFrame({"half": groups // 2, "odd": groups % 2})
    views = [groups] if intersectional else [groups // 2, groups % 2]
    pairs = [pair for view in views for pair in permutations([view == each for each in set(view)], 2)]
    model = fitted(X, y, columns, intersectional=intersectional)
    assert_allclose(model.predict(X), exact_predictions(X, y, np.ones(len(y)), pairs, 0.3), atol=1e-4)
    assert_allclose(model.group_means_[0], group_means(model.predict(X), groups))
    assert_allclose(model.group_losses_[0], group_means((model.predict(X) - y) ** 2, groups))


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e9, 0), (1, 1e9), (-3, 7)])
@pytest.mark.parametrize("estimator", [None, KNeighborsRegressor(20)])
def test_the_units_of_y_do_not_matter(estimator, unit, offset):
    X, y, groups = draw(900)
    X = X.astype(np.float32)
    plain = fitted(X, y, groups, estimator, validation=0.5)
    model = fitted(X, y * unit + offset, groups, estimator, 0.3 * abs(unit), validation=0.5)
    assert_allclose((model.predict(X) - offset) / unit, plain.predict(X), atol=1e-4)
    assert_allclose(np.divide(model.violation_interval_, abs(unit)), plain.violation_interval_, atol=1e-4)
    assert model.error_ / unit**2 == pytest.approx(plain.error_, rel=1e-4)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), Ridge()),
        DecisionTreeRegressor(),
        RandomForestRegressor(4, max_features=2),
        HistGradientBoostingRegressor(max_iter=10, learning_rate=0.4, max_leaf_nodes=8, max_bins=31),
    ],
)
@pytest.mark.slow
def test_the_gap_holds_on_new_rows(estimator):
    model = fitted(*draw(2000, 2), estimator)
    X, y, groups = draw(20_000, 2, seed=1)
    predictions = pickle.loads(pickle.dumps(model)).predict(X)
    low, high = model.violation_interval_
    assert model.status_ == "converged"
    assert model.violation_ <= 0.3
    assert low <= np.ptp(group_means(predictions, groups)) <= high < 0.6
    assert np.mean((predictions - y) ** 2) < 0.8 * y.var()


def test_the_figures_are_those_of_the_delivered_average():
    X, y, groups = draw(2000)
    split = [(np.arange(1000), np.arange(1000, 2000))]
    model = fitted(X, y, groups, DecisionTreeRegressor(max_depth=6), validation=split, loss="absolute")
    predictions = model.predict(X[1000:])
    assert model.error_ == pytest.approx(np.abs(predictions - y[1000:]).mean())
    assert model.violation_ == pytest.approx(np.ptp(group_means(predictions, groups[1000:])))
    assert model.history_[-1]["error"] == model.error_
    assert model.weights_.min() > 0
    assert model.weights_.sum() == pytest.approx(1)


class RefusesNegatives(KNeighborsRegressor):
    def fit(self, X, y):
        if y.min() < 0:
            raise RuntimeError("negative target")
        return super().fit(X, y)


@pytest.mark.parametrize("estimator", [PoissonRegressor(alpha=0.01), GammaRegressor(alpha=0.01), RefusesNegatives(20)])
def test_learners_of_positive_targets(estimator):
    X, y, groups = draw(2000)
    y = np.exp(y / 4)
    model = fitted(X, y, groups, estimator, 0.1)
    assert model.violation_ == pytest.approx(0.1)
    assert model.predict(X).min() > 0
    assert model.error_ < 0.75 * y.var()


def test_a_quantile_is_not_pulled_to_the_mean():
    X, y, groups = draw(2000, 2)
    learner = HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_iter=10, learning_rate=0.4, max_depth=3)
    assert np.mean(fitted(X, y, groups, learner, 1.0, validation=0.5).predict(X) > y) > 0.8


def test_a_slack_tolerance_gives_the_plain_fit():
    X, y, groups = draw(1000)
    model = fitted(X, y, groups, Ridge(50), 99)
    assert model.n_fits_ == 1
    assert_allclose(model.predict(X), Ridge(50).fit(X, y).predict(X))


def test_no_tolerance_at_all():
    X, y, groups = draw(1000)
    model = fitted(csr_array(X), y, groups, tolerance=0)
    assert np.ptp(group_means(model.predict(X), groups)) < 1e-7
    assert model.error_ < 0.7 * y.var()


def test_constant_targets():
    X, _, groups = draw(1000)
    assert_allclose(fitted(X, np.full(1000, 7.0), groups, tolerance=0).predict(X), 7)


def test_a_warning_when_only_a_constant_is_fair():
    X, y, groups = draw(1000)
    with pytest.warns(fk.FairnessWarning, match="nearly constant"):
        model = fitted(X[:, :1], y, groups, tolerance=0)
    assert_allclose(model.predict(X[:, :1]), y.mean(), atol=1e-6)


def test_one_group():
    X, y, _ = draw(1000)
    with pytest.warns(fk.FairnessWarning, match="one group only"):
        model = fitted(X, y, np.zeros(1000), confidence=0.9, validation=None)
    assert model.violation_ == 0
    assert_allclose(model.predict(X), LinearRegression().fit(X, y).predict(X))


@pytest.mark.parametrize("settings", [{"max_iter": 1}, {"callback": lambda record: True}])
def test_a_fit_that_ends_early_still_meets_the_tolerance(settings):
    X, y, groups = draw(1000)
    with pytest.warns(fk.FairnessWarning, match="before it converged"):
        model = fitted(X, y, groups, tolerance=1.0, **settings)
    assert model.status_ == "max_iter"
    assert np.ptp(group_means(model.predict(X), groups)) == pytest.approx(1.0)


@pytest.mark.parametrize("compare", ["pairwise", "overall"])
@pytest.mark.slow
def test_the_interval_and_confidence_over_many_samples(compare):
    def true_gap(model):
        means = model.predict([[0, 0, 0, 0, 0], [2, 1, 0, 0, 0]])
        return np.ptp(means) / (1 if compare == "pairwise" else 2)

    samples = [draw(1000, 2, seed) for seed in range(60)]
    models = [fitted(*sample, compare=compare) for sample in samples]
    sure = np.array([true_gap(fitted(*sample, compare=compare, confidence=0.9)) for sample in samples])
    assert sum(each.violation_interval_[0] <= true_gap(each) <= each.violation_interval_[1] for each in models) >= 54
    assert np.sum(sure <= 0.3) >= 54
    assert np.median(sure) > 0.1  # the margins are not wasteful


def test_a_group_of_one_row_is_not_taken_as_known():
    X, y, groups = draw(1000)
    groups[0] = 3
    with pytest.warns(fk.FairnessWarning, match="fewer than 30 rows"):
        model = fitted(X, y, groups)
    assert model.violation_interval_[1] > y.std()


def test_neither_row_order_nor_group_names_matter(rng):
    X, y, groups = draw(900)
    order = rng.permutation(len(y))
    renamed = fitted(X[order], y[order], np.array(["z", "a", "m"])[groups[order]], KNeighborsRegressor(20))
    assert_allclose(renamed.predict(X), fitted(X, y, groups, KNeighborsRegressor(20)).predict(X), atol=1e-5)


def test_copies_count_once():
    X, y, groups = draw(1000)
    tripled = fitted(np.tile(X, (3, 1)), np.tile(y, 3), np.tile(groups, 3))
    assert_allclose(tripled.violation_interval_, fitted(X, y, groups).violation_interval_, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tolerance": None}, "needs a tolerance"),
        ({"tolerance": -1}, "tolerance must be"),
        ({"max_loss": 1}, "max_loss is a setting of constraint='bounded_group_loss'"),
        ({"method": "classic"}, "method is a setting"),
        ({"compare": "all"}, "compare must be"),
        ({"tolerance": 0.01, "confidence": 0.9}, "too few rows"),
        ({"constraint": "bounded_group_loss"}, "tolerance is a setting of constraint='mean_score_parity'"),
        ({"constraint": "demographic_parity"}, "constraint must be one of"),
    ],
)
def test_bad_settings(settings, message):
    X, y, groups = draw(1000)
    model = fk.ExponentiatedGradientRegressor(**{"constraint": "mean_score_parity", "tolerance": 1} | settings)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, sensitive_features=groups)


def test_weights_need_a_learner_that_takes_them(rng):
    with pytest.raises(TypeError, match="does not take sample_weight"):
        fitted(*draw(1000), KNeighborsRegressor(), fit={"sample_weight": rng.random(1000)})
