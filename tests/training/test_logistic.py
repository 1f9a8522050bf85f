from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, hstack
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairkernel as fk
from bench.problems import Rows
from bench.problems.heavy_tailed import generate
from fairkernel.data.rows import RowArguments
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE
from fairkernel.fairness.limits import AgainstGroup, Bound
from fairkernel.fairness.rates import RateBuilder
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.learner import Learner, Part
from fairkernel.learners.problem import read_for
from fairkernel.linear import boundary
from fairkernel.support.threads import thread_limit
from fairkernel.training.job import Job
from fairkernel.training.logistic import is_logistic, train_logistic

PROBLEM = generate(12_000, 30, seed=21)
TRAIN, FRESH = PROBLEM.split(2)
SIX = PROBLEM.split(6)[0]


def make_job(data=TRAIN, estimator=None, *, held=None, weights=None, strata=None, pos_label=None, **parity):
    learner = Learner(LogisticRegression() if estimator is None else estimator, 0)
    rows = read_for(learner, RowArguments(data.X, data.y, data.groups, strata, weights, None), pos_label)
    binary = BinaryLearner(learner, rows, "decision_function")
    part = binary.part(rows)
    if held is not None:
        rows = read_for(learner, RowArguments(held.X, held.y, held.groups, None, None, None), pos_label)
        part = Part(part.train, rows, {}, [])
    return Job(binary, part, Constraints.parity(rows.table.totals, squares=rows.table.squares, **parity))


def means_of(job, trained):
    """By the delivered model's own decisions, which must be those of the margins."""
    measured = job.part.measured.whole()
    selected = trained.model.predict(measured.X) == job.learner.outcomes[1]
    assert_array_equal(selected, trained.margins > 0)
    return measured.cells.table.means(measured.cells.sums(selected)).ravel()


def met_error(job, trained=None):
    """The error of a run that meets its limits and decides both ways."""
    trained = trained or train_logistic(job)
    means = means_of(job, trained)
    assert trained.constraints.worst_excess(means) <= 1e-9
    assert 0 < (trained.margins > 0).mean() < 1
    return float(job.constraints.errors(means))


def builder_of(job):
    return RateBuilder(job.part.measured.table.totals, job.part.measured.table.squares)


def limited(job, *limits):
    return replace(job, constraints=job.constraints.with_limits(*limits))


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (LogisticRegression(), True),
        (LogisticRegression(C=np.inf), True),
        (LogisticRegression(solver="liblinear"), True),
        (make_pipeline(StandardScaler(), LogisticRegression()), True),
        (LogisticRegression(l1_ratio=1.0, solver="saga"), False),
        (LogisticRegression(l1_ratio=0.5, solver="saga"), False),
        (LogisticRegressionCV(), False),
    ],
)
def test_which_learners_it_takes(estimator, expected):
    assert is_logistic(Learner(estimator, 0)) is expected


@pytest.mark.parametrize("n_groups", [2, 6, 10])
@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_it_is_as_accurate_as_the_mixture(constraint, n_groups):
    train, fresh = PROBLEM.split(n_groups)
    job = make_job(train, constraint=constraint, compare="overall")
    trained = train_logistic(job)
    met_error(job, trained)
    mixture = fk.ExponentiatedGradient(constraint=constraint, compare="overall", validation=None)
    mixture.fit(train.X, train.y, sensitive_features=train.groups)
    mixture_error = abs(mixture.decision_proba(fresh.X) - fresh.y).mean()
    assert (trained.model.predict(fresh.X) != fresh.y).mean() <= mixture_error + 0.007


@pytest.mark.parametrize(
    "settings",
    [
        {"constraint": "equalized_odds"},
        {"constraint": "equal_opportunity", "tolerance": 0.005},
        {"constraint": "error_rate_parity"},
        {"ratio": 0.8, "tolerance": 0.0},
        {"ratio": 0.9, "tolerance": 0.0, "compare": "overall"},
        {"strata": np.arange(len(SIX.y)) % 2, "tolerance": 0.03},
        {"views": [np.arange(6) % 2, np.arange(6) // 2]},
        {"error_costs": (0.4, 2.0)},
        {"weights": np.random.default_rng(0).exponential(size=len(SIX.y))},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_every_comparison_is_met(settings):
    met_error(make_job(SIX, **settings))


def test_a_reference_group():
    job = make_job(SIX)
    limit = AgainstGroup(builder_of(job).by_group([SELECTION]), groups=(5,))
    met_error(replace(job, constraints=replace(job.constraints, limits=(limit,))))


@pytest.mark.parametrize("tolerance", [1.0, 0.02])
@pytest.mark.parametrize(
    ("kind", "by_group", "low", "high"),
    [
        (SELECTION, False, 0.699, 0.701),
        (SELECTION, False, 0.95, None),
        (SELECTION, False, None, 0.01),
        (FALSE_POSITIVE, False, None, 0.01),
        (TRUE_POSITIVE, True, 0.85, None),
    ],
)
def test_bounds_alone_and_with_parity(kind, by_group, low, high, tolerance):
    job = make_job(SIX, tolerance=tolerance)
    rates = builder_of(job).by_group([kind]) if by_group else builder_of(job).overall([kind])
    met_error(limited(job, Bound(rates, low, high)))


@pytest.mark.parametrize("C", [1.0, 1e-14])
def test_a_budget_costs_no_more_than_moving_the_cutoff(C):
    job = make_job(estimator=LogisticRegression(C=C), tolerance=1.0)
    plain = train_logistic(job).margins
    cut_error = ((plain > np.quantile(plain, 0.3)) != TRAIN.y).mean()
    assert met_error(limited(job, Bound(builder_of(job).overall([SELECTION]), 0.699, 0.701))) <= cut_error + 0.002


def test_limits_that_cannot_hold_leave_a_useful_model(adult):
    train, _ = adult
    groups = np.char.add(train.sensitive["sex"].astype(str), train.sensitive["race"].astype(str))
    job = make_job(Rows(train.X, train.y, groups), constraint="equalized_odds")  # one group has four positives
    trained = train_logistic(job)
    means = means_of(job, trained)
    assert job.constraints.violation(means) < job.constraints.violation(trained.plain_means) / 3
    assert job.constraints.errors(means) < 0.9 * train.y.mean()


def test_hundreds_of_groups(rng):
    groups = TRAIN.groups * 100 + rng.integers(100, size=len(TRAIN.y))
    met_error(make_job(replace(TRAIN, groups=groups), compare="overall", tolerance=0.12))


@pytest.mark.parametrize(
    "settings",
    [
        {"C": np.inf},
        {"C": 1e-6},
        {"fit_intercept": False},
        {"solver": "liblinear"},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
@pytest.mark.parametrize("form", [np.asarray, np.float32, np.asfortranarray, csr_array])
def test_settings_and_forms_of_X(settings, form):
    X = np.column_stack([TRAIN.X[:4000], TRAIN.X[:4000, 0], np.zeros(4000)])
    job = make_job(Rows(form(X), TRAIN.y[:4000], TRAIN.groups[:4000]), LogisticRegression(**settings))
    trained = train_logistic(job)
    met_error(job, trained)
    assert type(trained.model) is LogisticRegression
    assert settings.get("fit_intercept", True) or trained.model.intercept_ == 0


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_very_wide_sparse_columns(rng, fit_intercept, monkeypatch):
    n_rows = 4000
    places = np.repeat(np.arange(n_rows), 5), rng.integers(30_000, size=5 * n_rows)
    words = csr_array((np.ones(5 * n_rows), places), shape=(n_rows, 30_000))
    X = csr_array(hstack([csr_array(StandardScaler().fit_transform(SIX.X[:n_rows])), words]))
    estimator = LogisticRegression(C=0.1, fit_intercept=fit_intercept)
    job = make_job(Rows(X, SIX.y[:n_rows], SIX.groups[:n_rows]), estimator)
    error = met_error(job)
    monkeypatch.setattr(boundary, "_LARGEST_DENSE_TABLE", 5 * X.shape[1])
    assert met_error(job) == pytest.approx(error, abs=0.005)


def test_slack_limits_give_the_learners_own_fit(biased):
    X, y, groups = biased
    estimator = LogisticRegression(C=0.1, tol=1e-10)
    job = make_job(Rows(X, y, groups), estimator, tolerance=0.9)
    trained = train_logistic(job)
    assert_allclose(trained.model.coef_, estimator.fit(X, y).coef_, atol=1e-5)
    assert_allclose(means_of(job, trained), trained.plain_means, rtol=1e-14)
    assert len(trained.history) == 1


def test_the_coefficients_add_up_to_the_score():
    trained = train_logistic(make_job())
    contributions = TRAIN.X * trained.model.coef_
    assert_allclose(contributions.sum(axis=1) + trained.model.intercept_, trained.margins, atol=1e-9)


def test_a_pipelines_last_step_is_delivered():
    job = make_job(estimator=make_pipeline(StandardScaler(), LogisticRegression()))
    trained = train_logistic(job)
    met_error(job, trained)
    assert type(trained.model) is LogisticRegression


def test_no_row_is_left_on_the_boundary():
    X = TRAIN.X - TRAIN.X.mean(axis=0)
    X[:50] = 0
    job = make_job(replace(TRAIN, X=X), LogisticRegression(fit_intercept=False), pos_label=0)
    trained = train_logistic(job)
    met_error(job, trained)
    assert abs(trained.margins).min() > 1e-11


def test_held_out_rows_are_measured_and_not_learned():
    job = make_job(held=FRESH, constraint="equalized_odds")
    unaware = train_logistic(make_job(constraint="equalized_odds")).model
    assert met_error(job) == pytest.approx((unaware.predict(FRESH.X) != FRESH.y).mean(), abs=0.01)
    slack = train_logistic(make_job(held=FRESH, tolerance=1.0))
    assert_array_equal(slack.model.coef_, train_logistic(make_job(tolerance=1.0)).model.coef_)


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_the_gap_on_fresh_rows_lies_in_the_interval(constraint):
    population = generate(100_000, 30, seed=22)  # the interval is for the population, so fresh rows must be many
    train, fresh = replace(population, is_train=np.arange(200_000) < 20_000).split(6)
    job = make_job(train, constraint=constraint)
    trained = train_logistic(job)
    _, high = job.constraints.violation_interval(means_of(job, trained))
    assert fk.assess(fresh.y, trained.model.predict(fresh.X), sensitive_features=fresh.groups).gap(constraint) <= high


def test_confidence_tightens_the_limits():
    job = replace(make_job(tolerance=0.05), confidence=0.9)
    trained = train_logistic(job)
    met_error(job, trained)
    ((limit, _),) = job.constraints.spans
    assert (trained.constraints.margins >= limit.margins(limit.rates.at(means_of(job, trained)), 0.9)).all()


def test_any_thread_count_gives_the_same_bits():
    job = make_job(generate(20_000, 60).split(6)[0])
    with thread_limit(1):
        alone = train_logistic(job)
    assert_array_equal(train_logistic(job).model.coef_, alone.model.coef_)


def test_row_order_and_the_positive_label_hardly_matter(rng):
    decisions = train_logistic(make_job()).model.predict(FRESH.X)
    order = rng.permutation(len(TRAIN.y))
    for job in (make_job(Rows(TRAIN.X[order], TRAIN.y[order], TRAIN.groups[order])), make_job(pos_label=0)):
        assert (train_logistic(job).model.predict(FRESH.X) != decisions).mean() < 0.001


def test_wild_outliers_cost_little():
    X = TRAIN.X.copy()
    X[np.arange(10), np.arange(10)] *= 1e6
    assert met_error(make_job(replace(TRAIN, X=X))) <= met_error(make_job()) + 0.01


def test_far_rows_that_are_the_signal_are_learned(rng):
    X = rng.normal(size=(5000, 3))
    y = rng.random(5000) < 0.005
    X[y, 0] += 1000
    job = make_job(Rows(X, y.astype(int), rng.integers(2, size=5000)), tolerance=1.0)
    assert met_error(limited(job, Bound(builder_of(job).overall([SELECTION]), 0.02, None))) <= 0.02


def test_separable_labels_without_a_penalty():
    y = (TRAIN.X[:, 2] > np.median(TRAIN.X[:, 2])).astype(int)
    assert met_error(make_job(replace(TRAIN, y=y), LogisticRegression(C=np.inf))) < 0.1


def test_a_warm_start_saves_steps():
    job = make_job(SIX, tolerance=0.02)
    warm_job = replace(job, warm_start=train_logistic(make_job(SIX, tolerance=0.03)).warm_start)
    cold, warm = train_logistic(job), train_logistic(warm_job)
    assert met_error(job, warm) <= met_error(job, cold) + 0.003
    assert len(warm.history) < len(cold.history)


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_a_report_can_stop_the_run(confidence):
    job = replace(make_job(tolerance=0.05), confidence=confidence, report=lambda step: step["iteration"] == 1)
    assert len(train_logistic(job).history) == 2


def test_limits_on_scores_are_refused():
    with pytest.raises(ValueError, match="not on its scores"):
        train_logistic(make_job(constraint="mean_score_parity"))
