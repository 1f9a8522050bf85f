"""Many groups and many columns cause no cliff. Work is counted here; `bench/studies/cliffs.py` has the times."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fairkernel as fk
from fairkernel.datasets import make_biased
from fairkernel.fairness.constraints import Constraints
from fairkernel.kernels.simplex import UNFINISHED, simplex_pivots
from fairkernel.linear.logloss import LogLoss
from fairkernel.lp.highs import Entries, Model
from fairkernel.lp.mixture import MixtureLP
from fairkernel.reduction.master import MasterProblem
from fairkernel.reduction.pool import Pool
from tests.linear.test_newton import correlated
from tests.reference import moments as naive


def least_penalised_error(constraints, means, bound):
    """By one LP with every member, cell and limit."""
    lp = MixtureLP(constraints.error_prices, constraints.lp_rows(), bound)
    lp.add_members(Entries.of_columns(means), np.zeros(len(means), int))
    mixed = lp.solve()
    return constraints.errors(mixed.weights @ means) + bound * mixed.slack


PROBLEMS = {
    "pairwise": lambda totals: Constraints.parity(totals[0], "equalized_odds", 0.05),
    "overall": lambda totals: Constraints.parity(totals[0], "equalized_odds", 0.05, compare="overall"),
    "no tolerance": lambda totals: Constraints.parity(totals[0], "demographic_parity", 0.0),
    "ratio": lambda totals: Constraints.parity(totals[0], "demographic_parity", 0.0, ratio=0.8),
    "many strata": lambda totals: Constraints.parity(totals.reshape(-1, 2, 2), "demographic_parity", 0.05),
    "strata, overall": lambda totals: Constraints.parity(totals, "demographic_parity", 0.05, compare="overall"),
    "infeasible": lambda totals: Constraints.parity(totals[0], "error_rate_parity", 0.0),
    "loss": lambda totals: Constraints.bounded_loss(totals[0, :, 0], 0.55),
}


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
@pytest.mark.parametrize("bound", [0.3, 1e4])
@pytest.mark.parametrize("n_groups", [2, 14, 80])
def test_the_master_problem_reaches_the_optimum_of_the_whole_lp(rng, problem, bound, n_groups):
    constraints = problem(rng.integers(20, 200, size=(2, n_groups, 2)))
    totals = constraints.totals

    def oracle(_):
        return totals * (0.5 * rng.random((12, *totals.shape)) + 0.5 * (constraints.unit_costs < 0))

    pool = Pool(constraints)
    master = MasterProblem(constraints, bound)
    for _ in range(6):
        best, _ = pool.ask(oracle, constraints, np.zeros((2, len(constraints))))
        mixture = master.solve(pool.means, np.array([0, best]))
        value = constraints.errors(mixture.means) + bound * max(constraints.worst_excess(mixture.means), 0)
        assert_allclose(value, least_penalised_error(constraints, pool.means, bound), atol=1e-5)
        prices = constraints.error_prices + constraints.multiplier_prices(mixture.multipliers)
        dual_value = (pool.means @ prices).min() + constraints.lagrangian_offset(mixture.multipliers)
        assert_allclose(dual_value, value, atol=1e-5)


@pytest.mark.parametrize("tolerance", [0.0, 0.01])
@pytest.mark.parametrize("compare", ["pairwise", "overall"])
def test_few_rates_need_no_call_of_highs(monkeypatch, tolerance, compare):
    monkeypatch.delattr(Model, "solve")
    data = make_biased(8000, 6, 10)
    model = fk.ExponentiatedGradient(None, "equalized_odds", tolerance, compare=compare, validation=None)
    model.fit(data.X, data.y, sensitive_features=data.sensitive["group"])
    assert model.status_ == "converged" and model.violation_ <= tolerance + 1e-9


@pytest.mark.parametrize("fault", ["unfinished", "spoilt inverse"])
def test_highs_takes_over_when_the_pivots_fail(monkeypatch, rng, fault):
    def faulty(columns, costs, basis, inverse, *others):
        inverse += 1e-4
        return UNFINISHED if fault == "unfinished" else simplex_pivots(columns, costs, basis, inverse, *others)

    monkeypatch.setattr("fairkernel.reduction.dense_master.simplex_pivots", faulty)
    constraints = PROBLEMS["overall"](rng.integers(20, 200, size=(2, 4, 2)))
    means = 0.5 * rng.random((60, 8)) + 0.5 * (constraints.unit_costs.ravel() < 0)
    mixture = MasterProblem(constraints, 5.0).solve(means, np.zeros(1, int))
    value = constraints.errors(mixture.means) + 5 * max(constraints.worst_excess(mixture.means), 0)
    assert_allclose(value, least_penalised_error(constraints, means, 5.0), atol=1e-7)


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
@pytest.mark.parametrize(
    ("constraint", "compare", "n_groups"),
    [("demographic_parity", "pairwise", 4000), ("equalized_odds", "overall", 1000)],
)
def test_the_lp_stays_small_with_thousands_of_rates(monkeypatch, constraint, compare, n_groups):
    n_rows = []
    solve = Model.solve

    def counted(model):
        optimum = solve(model)
        n_rows.append(len(optimum.duals))
        return optimum

    monkeypatch.setattr(Model, "solve", counted)
    data = make_biased(40 * n_groups, 4, n_groups)
    model = fk.ExponentiatedGradient(constraint=constraint, compare=compare, validation=None)
    model.fit(data.X, data.y, sensitive_features=data.sensitive["group"])
    assert model.status_ == "converged"
    assert model.violation_ <= 0.01 + 1e-7
    assert max(n_rows) < 1000


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
def test_thresholds_for_thousands_of_rates_meet_the_limit():
    data = make_biased(60_000, 4, 1600)
    model = fk.FairPostprocessor("precomputed").fit(data.X[:, 1], data.y, sensitive_features=data.sensitive["group"])
    assert model.violation_ <= 0.01 + 1e-7
    assert model.error_ < 0.35


@pytest.mark.slow
def test_one_more_column_changes_little(rng, monkeypatch):
    products = []
    product = LogLoss.hessian_product
    monkeypatch.setattr(LogLoss, "hessian_product", lambda *arguments: products.append(1) or product(*arguments))
    X, y = correlated(rng, 2500, 1024)
    groups = X[:, 0] > np.median(X[:, 0])
    wider = np.column_stack([X, np.zeros(len(X))])
    narrow = fk.ExponentiatedGradient(validation=None).fit(X, y, sensitive_features=groups)
    wide = fk.ExponentiatedGradient(validation=None).fit(wider, y, sensitive_features=groups)
    assert_allclose(wide.error_, narrow.error_, atol=1e-3)
    assert naive.gap("demographic_parity", y, wide.decision_proba(wider), groups) <= 0.01 + 1e-7
    assert len(products) < 200 * wide.n_fits_


def test_wide_correlated_columns_in_dask_partitions(rng):
    da = pytest.importorskip("dask.array")
    X, y = correlated(rng, 2500, 1025)
    groups = X[:, 0] > np.median(X[:, 0])
    model = fk.ExponentiatedGradient(tolerance=1.0, validation=None)
    in_memory = model.fit(X, y, sensitive_features=groups).error_
    model.fit(da.from_array(X, (1250, -1)), da.from_array(y, 1250), sensitive_features=da.from_array(groups, 1250))
    assert_allclose(model.error_, in_memory, atol=1e-9)
