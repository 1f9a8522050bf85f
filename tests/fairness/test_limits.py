from itertools import permutations, product

import numpy as np
import pytest
from scipy.optimize import linprog

import fairkernel as fk
from fairkernel.data.cells import read_cells
from fairkernel.data.scored import ScoredRows
from fairkernel.fairness.confidence import better_constant, solve_confidently
from fairkernel.fairness.criteria import ERROR, FALSE_POSITIVE, SELECTION, TRUE_POSITIVE
from fairkernel.fairness.limits import AgainstEveryone, AgainstGroup, Bound, Limit
from fairkernel.fairness.rates import RateBuilder
from fairkernel.fairness.sides import OPEN, Side
from fairkernel.lp.highs import Entries
from fairkernel.lp.mixture import MixtureLP
from fairkernel.postprocessing.slot_curves import slot_curves
from fairkernel.postprocessing.thresholds import best_thresholds
from fairkernel.reduction.master import MasterProblem

TOLERANCE = 0.01
RNG = np.random.default_rng(0)
GROUPS = RNG.integers(3, size=20_000)
SCORES = RNG.binomial(4, 0.3 + 0.15 * GROUPS)
Y = (RNG.random(len(GROUPS)) < (SCORES + 0.5) / 5).astype(int)
CELLS = read_cells(Y, GROUPS)
RATES = RateBuilder(CELLS.totals, CELLS.squares)
PARITY = fk.Constraints.parity(CELLS.totals, tolerance=TOLERANCE)

# Every choice of one cut-off for each group, and its rates straight from the rows.
DECISIONS = np.array([np.take(cutoffs, GROUPS) <= SCORES for cutoffs in product(range(6), repeat=3)])
TABLES = np.array([CELLS.sums(decisions) for decisions in DECISIONS])


def rate(rows):
    return DECISIONS[:, rows].mean(axis=1)


SELECTED = DECISIONS.mean(axis=1)
TPR = [rate((group == GROUPS) & (Y == 1)) for group in range(3)]
FPR = [rate((group == GROUPS) & (Y == 0)) for group in range(3)]
ERRORS = [(DECISIONS != Y)[:, group == GROUPS].mean(axis=1) for group in range(3)]
PAIRS = [rate(a == GROUPS) - rate(b == GROUPS) - TOLERANCE for a, b in permutations(range(3), 2)]


class NearlyAverage(Limit):
    """A new kind of limit: no rate is more than 1% above everyone's."""

    def sides(self, tolerance):
        return Side(own=1.0, reference=-1.01), OPEN


# Each limit, and the excesses that define it.
CASES = {
    "a new kind": (NearlyAverage(RATES.by_group([FALSE_POSITIVE])), [own - 1.01 * rate(Y == 0) for own in FPR]),
    "a fixed share": (Bound(RATES.overall([SELECTION]), 0.7, 0.7), [SELECTED - 0.7, 0.7 - SELECTED]),
    "group floors": (Bound(RATES.by_group([TRUE_POSITIVE]), low=0.8), [0.8 - own for own in TPR]),
    "a group left out": (Bound(RATES.by_group([TRUE_POSITIVE], [np.array([0, 1, -1])]), 0.8), 0.8 - np.array(TPR[:2])),
    "a reference": (
        AgainstGroup(RATES.by_group([ERROR]), groups=(0,)),
        [sign * (own - ERRORS[0]) - TOLERANCE for own in ERRORS[1:] for sign in (1, -1)],
    ),
    "a ratio to a reference": (
        AgainstGroup(RATES.by_group([TRUE_POSITIVE]), 0.99, groups=(0,)),
        [0.99 * TPR[0] - own - TOLERANCE for own in TPR[1:]],
    ),
    "everyone": (
        AgainstEveryone(RATES.by_group([ERROR])),
        [sign * (own - np.mean(DECISIONS != Y, axis=1)) - TOLERANCE for own in ERRORS for sign in (1, -1)],
    ),
}


def oracle(costs):
    return TABLES[np.tensordot(TABLES, costs, 3).argmin()]


def least_error(excesses):
    errors = (DECISIONS != Y).mean(axis=1)
    return linprog(errors, excesses, np.zeros(len(excesses)), np.ones((1, len(errors))), [1]).fun


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("solver", ["pooled", "classic", "thresholds"])
@pytest.mark.parametrize("case", CASES)
def test_a_limit_beside_a_pairwise_one_gives_the_exact_optimum(case, solver, is_first):
    limit, excesses = CASES[case]
    first = fk.Constraints(PARITY.objective, (limit, *PARITY.limits), TOLERANCE)
    constraints = first if is_first else PARITY.with_limits(limit)
    if solver == "thresholds":
        curves = slot_curves(ScoredRows.in_memory(CELLS, SCORES.astype(float)))
        means = best_thresholds(CELLS.table, curves, constraints).means
    else:
        means = fk.solve_reduction(oracle, constraints, method=solver, precision=1e-6, max_iter=400).means
    best = least_error([*PAIRS, *excesses])
    assert best > least_error(PAIRS) + 1e-6, "the limit must bind"
    assert constraints.worst_excess(means) <= 1e-7
    assert constraints.errors(means) == pytest.approx(best, abs=2e-3 if solver == "classic" else 2e-6)


def test_limits_that_cannot_hold_together_are_infeasible():
    constraints = PARITY.with_limits(Bound(RATES.overall([SELECTION]), high=0.1), CASES["group floors"][0])
    assert fk.solve_reduction(oracle, constraints).status == "infeasible"
    assert fk.solve_reduction(oracle, constraints, method="classic").status != "converged"


def test_confidence_tightens_every_limit_and_picks_no_constant_that_breaks_one():
    constraints = PARITY.with_tolerance(0.05).with_limits(Bound(RATES.overall([SELECTION]), 0.6, 0.8))
    plain = (oracle(PARITY.unit_costs) / CELLS.totals).ravel()
    solution, tightened = solve_confidently(
        constraints, 0.9, lambda: plain, lambda own: fk.solve_reduction(oracle, own)
    )
    assert (tightened.margins > 0).all()
    assert constraints.rates(solution.means)[3] > 0.605
    low, high = constraints.violation_interval(solution.means)
    assert low <= solution.violation <= high
    assert better_constant(tightened, 1 - plain) is None


def test_row_generation_on_mixed_limits_agrees_with_the_whole_lp(rng):
    totals = rng.uniform(1, 9, (2, 30, 2))
    rates = RateBuilder(totals, totals)
    constraints = fk.Constraints.parity(totals, "equalized_odds", 0.1).with_limits(
        AgainstGroup(rates.by_group([ERROR]), groups=(3,)),
        Bound(rates.overall([SELECTION]), 0.55, 0.6),
        AgainstEveryone(rates.by_group([SELECTION])),
    )
    means = 0.6 * rng.random((80, totals.size)) + 0.4 * (constraints.unit_costs.ravel() < 0)
    mixture = MasterProblem(constraints, 5.0).solve(means, np.zeros(1, int))
    whole = MixtureLP(constraints.error_prices, constraints.lp_rows(), 5.0)
    whole.add_members(Entries.of_columns(means), np.zeros(len(means), int))
    optimum = whole.solve()
    value = constraints.errors(mixture.means) + 5 * max(constraints.worst_excess(mixture.means), 0)
    assert value == pytest.approx(constraints.errors(optimum.weights @ means) + 5 * optimum.slack, abs=1e-5)
