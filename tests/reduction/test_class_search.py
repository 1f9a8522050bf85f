"""The search for several classes against the binary path, the exact LP and plain argmax."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.data.cells import Target, read_cells
from fairkernel.reduction.offsets import OffsetRows
from fairkernel.rules.draws import Chances, decide
from tests.helpers import generators
from tests.reference import class_reduction as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

CRITERIA = "demographic_parity", "equal_opportunity", "equalized_odds", "false_positive_rate_parity"


@settings(max_examples=30)
@given(
    generators,
    st.sampled_from(["demographic_parity", "equalized_odds", "error_rate_parity"]),
    st.sampled_from(["pairwise", "overall"]),
    st.floats(0, 0.2),
)
def test_two_classes_through_the_general_path_agree_with_the_binary_path(rng, criterion, compare, tolerance):
    by_kind = rng.random((6, 3, 2)) ** 3  # the weight of each kind of row in each group and label
    false_positive, false_negative = rng.uniform(0.2, 3, 2)

    def selecting(costs):
        return by_kind[np.tensordot(by_kind, costs, 2) < 0].sum(axis=0)

    def choosing(costs):
        chosen = np.einsum("xgy,cgy->xc", by_kind, costs).argmin(axis=1)
        return np.array([by_kind[chosen == each].sum(axis=0) for each in range(2)])

    def solved(oracle, costs):
        limits = fk.Constraints.parity(by_kind.sum(axis=0), criterion, tolerance, compare=compare, error_costs=costs)
        return limits, fk.solve_reduction(oracle, limits, precision=1e-6)

    pair, binary = solved(selecting, (false_positive, false_negative))
    _, general = solved(choosing, [[0, false_positive], [false_negative, 0]])
    assert general.status == binary.status == "converged"
    assert general.error == pytest.approx(binary.error, abs=1e-5)
    selected = general.means[len(binary.means) :]
    assert pair.errors(selected) == pytest.approx(general.error)
    assert pair.violation(selected) == pytest.approx(general.violation, abs=1e-9)


@settings(max_examples=20)
@given(generators, st.sampled_from(CRITERIA), st.integers(3, 4), st.booleans(), st.booleans())
def test_a_learner_that_can_fit_any_labelling_reaches_the_exact_lp(rng, criterion, n_classes, is_priced, has_limit):
    kinds = rng.integers(6, size=200)
    groups = (rng.random(200) < (kinds + 1) / 7).astype(int)
    y = np.where(rng.random(200) < 0.6, kinds % n_classes, rng.integers(n_classes, size=200))
    weights = rng.uniform(0.5, 2, 200)
    costs = (1 - np.eye(n_classes)) * (rng.uniform(0.5, 3, (n_classes, n_classes)) if is_priced else 1)
    limits = {"selection_rate": {1: (0.5, 0.6)}} if has_limit else None
    model = fk.ExponentiatedGradient(
        DecisionTreeClassifier(), criterion, 0.03, validation=None, precision=1e-5, error_costs=costs, limits=limits
    ).fit(kinds[:, None], y, sensitive_features=groups, sample_weight=weights)
    best = naive.least_error(criterion, kinds, y, groups, 0.03, costs, weights, [(1, 0.5, 0.6)] * has_limit)
    chances = model.decision_proba(kinds[:, None])
    assert model.status_ == "converged"
    assert model.error_ == pytest.approx(best, abs=5e-5)
    assert naive.error(chances, y, costs, weights) == pytest.approx(model.error_)
    assert naive.gap(criterion, chances, y, groups, weights=weights) <= 0.03 + 1e-6


@given(generators, st.integers(3, 6), st.sampled_from([3, 10, 10**6]))
def test_every_stop_of_a_line_is_measured_as_argmax_decides(rng, n_classes, n_levels):
    y = np.arange(60) % n_classes
    weights = rng.integers(1, 4, size=60) * (np.arange(60) % 7 > 0) / 2
    cells = read_cells(y, rng.integers(2, size=60), sample_weight=weights, target=Target.CLASSES)
    scores = rng.integers(n_levels, size=(60, n_classes)) / n_levels  # tenths tie but for rounding
    costs = rng.random((n_classes, cells.size))

    def sums(offsets):
        chosen = (scores + offsets).argmax(axis=1)
        return np.array([cells.sums(chosen == each).ravel() for each in range(n_classes)])

    rows = OffsetRows(scores, cells)
    for moving in rng.integers(n_classes, size=4):
        line = rows.line(moving)
        stops = np.arange(len(line.stops))
        expected = np.array(list(map(sums, rows.offsets_at(line, stops))))
        assert_allclose(rows.sums_at(line, stops), expected)
        totals = np.tensordot(expected, costs)
        assert_allclose(rows.savings(line, costs)[0], totals[line.start] - totals, atol=1e-9)
        rows.move(line, rng.choice(stops))
        assert_allclose(rows.sums(), sums(rows.offsets))


def test_identical_rows_are_split_among_the_classes_in_proportion():
    chances = np.tile([0.2, 0.0, 0.5, 0.3], (1000, 1))
    drawn = decide(lambda X: Chances(chances, X), {"X": np.zeros((1000, 1))}, None, np.arange(chances.shape[1]), 1)
    assert_allclose(np.bincount(drawn), [200, 0, 500, 300], atol=3)
