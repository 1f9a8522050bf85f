import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.data.cells import Target, read_cells
from fairkernel.data.scored import ScoredRows
from fairkernel.fairness.constraints import Constraints
from fairkernel.lp.highs import Entries
from fairkernel.lp.mixture import MixtureLP
from fairkernel.postprocessing.classes import prices
from fairkernel.postprocessing.classes.solve import best_rule

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
CRITERIA = "demographic_parity", "equal_opportunity", "equalized_odds"
LABELS = np.array(["a", "b", "c", "d"])
precomputed = partial(fk.FairPostprocessor, "precomputed")


def people(n, seed=0):
    """Logits, of which the last class's is rare, with labels and three groups."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(3, n, p=[0.5, 0.35, 0.15])
    logits = 1.5 * rng.normal(size=(n, 4)) + np.eye(3, 4)[groups] - [0, 0, 0, 1]
    return logits, LABELS[(logits + rng.gumbel(size=(n, 4))).argmax(axis=1)], groups


def gap(chances, y, groups, criterion, weights=None):
    def spread(rows):
        own = [rows & (groups == group) for group in np.unique(groups[rows])]
        return np.ptp([np.average(chances[at], 0, None if weights is None else weights[at]) for at in own], axis=0)

    if criterion == "demographic_parity":
        return spread(np.ones(len(y), bool)).max()
    confusions = np.array([spread(y == label) for label in LABELS])
    return confusions.max() if criterion == "equalized_odds" else confusions.diagonal().max()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("learner", "use_groups"),
    [
        (None, True),
        (None, False),
        (DecisionTreeClassifier(max_depth=3), True),
        (DecisionTreeClassifier(max_depth=3, class_weight="balanced"), False),
        (RandomForestClassifier(5), True),
    ],
)
def test_the_constraint_holds_exactly(criterion, learner, use_groups):
    X, y, groups = people(1500)
    weights = np.arange(len(y)) % 4.0
    model = fk.FairPostprocessor(learner, criterion, 0.02, cv=None, use_groups=use_groups)
    model = pickle.loads(pickle.dumps(model.fit(X, y, sensitive_features=groups, sample_weight=weights)))
    chances = model.decision_proba(X, sensitive_features=groups)
    assert model.violation_ <= 0.02 + 1e-9
    assert model.violation_ == pytest.approx(gap(chances, y, groups, criterion, weights), abs=1e-9)
    costs = (chances * model.error_costs_[LABELS.searchsorted(y)]).sum(axis=1)
    assert model.error_ == pytest.approx(np.average(costs, weights=weights))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_overconfident_scores_stay_fair_on_new_rows(criterion):
    X, y, groups = people(40_000)
    model = precomputed(criterion).fit(softmax(3 * X, axis=1), y, sensitive_features=groups)
    X, y, groups = people(150_000, seed=1)
    fresh = gap(model.decision_proba(softmax(3 * X, axis=1), sensitive_features=groups), y, groups, criterion)
    assert fresh <= model.violation_interval_[1]
    assert model.lottery_share_ < 0.03


def calibrated_blocks(seed, n_classes, n_blocks=12):
    """Blocks of tied rows whose scores are the shares of their labels."""
    counts = np.random.default_rng(seed).integers(10, 200, (n_blocks, n_classes))
    blocks, y = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), n_classes)
    return (counts / counts.sum(axis=1, keepdims=True))[blocks], y, blocks


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 999), st.sampled_from(["demographic_parity", "equalized_odds"]), st.sampled_from([0, 0.02, 0.1]))
def test_two_classes_agree_with_the_binary_path(seed, criterion, tolerance):
    scores, y, blocks = calibrated_blocks(seed, 2)
    binary = precomputed(criterion, tolerance).fit(scores[:, 1], y, sensitive_features=blocks % 3)
    cells = read_cells(y, blocks % 3)
    constraints = Constraints.parity(cells.totals, criterion, tolerance, error_costs=1 - np.eye(2))
    general = best_rule(ScoredRows.in_memory(cells, np.log(scores)), constraints, None)
    assert constraints.violation(general.means) <= tolerance + 1e-9
    assert constraints.errors(general.means) == pytest.approx(binary.error_, abs=1e-4)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_groups", [3, 40])
def test_blocks_agree_with_the_exact_lp(criterion, n_groups):
    n_blocks = 4 * n_groups
    scores, y, blocks = calibrated_blocks(0, 4, n_blocks)
    model = precomputed(criterion).fit(scores, y, sensitive_features=blocks % n_groups)
    cells = read_cells(y, blocks % n_groups, target=Target.CLASSES)
    constraints = Constraints.parity(cells.totals, criterion)
    members = [
        np.kron(chosen, cells.selected_shares(blocks == block)) for block in range(n_blocks) for chosen in np.eye(4)
    ]
    lp = MixtureLP(constraints.error_prices, constraints.lp_rows(), 1e4, n_parts=n_blocks)
    lp.add_members(Entries.of_columns(np.array(members)), np.arange(n_blocks).repeat(4))
    assert model.error_ == pytest.approx(constraints.errors(lp.solve().weights @ members), abs=1e-4)


@pytest.mark.parametrize("settings", [{}, {"ratio": 0.9}, {"limits": {"selection_rate": {"a": (0.2, 0.2)}}}])
def test_sparse_and_dense_steps_find_the_same_prices(monkeypatch, settings):
    X, y, groups = people(3000)
    tables = []
    monkeypatch.setattr(prices, "_MOST_SPARSE_FILL", np.inf)
    for most_dense in (0, np.inf):
        monkeypatch.setattr(prices, "_MOST_DENSE_ROWS", most_dense)
        model = precomputed(**settings).fit(X, y, sensitive_features=groups, control_features=np.arange(3000) % 2)
        tables.append(model.cost_tables_)
    assert_allclose(*tables, atol=1e-7)


def test_limits_costs_strata_and_unknown_groups():
    X, y, groups = people(6000)
    rows = {"sensitive_features": groups, "control_features": np.arange(len(y)) % 2}
    settings = {"limits": {"selection_rate": {"d": (0.3, 0.3)}}, "error_costs": {("a", "b"): 50}}
    model = precomputed(ratio=0.9, reference=0, missing_groups="unknown", **settings).fit(X, y, **rows)
    chances = model.decision_proba(X, **rows)
    assert chances[:, 3].mean() == pytest.approx(0.3)
    assert chances[y == "a", 1].mean() < 0.02
    unknown = model.predict(9 * np.eye(4), sensitive_features=[None] * 4, control_features=[0, 0, 1, 1])
    assert_array_equal(unknown, LABELS)
    with pytest.raises(fk.InfeasibleError, match="true_positive_rate"):
        precomputed(group_limits={"true_positive_rate": dict.fromkeys("abcd", (0.9, None))}).fit(X, y, **rows)


def test_confidence_tightens_and_folds_vote():
    X, y, groups = people(12_000)
    model = fk.FairPostprocessor(tolerance=0.08, confidence=0.9, cv=3).fit(X, y, sensitive_features=groups)
    X, y, groups = people(50_000, seed=1)
    chances = model.decision_proba(X, sensitive_features=groups)
    assert_allclose(chances.sum(axis=1), 1)
    assert model.violation_ < 0.06
    assert gap(chances, y, groups, "demographic_parity") <= 0.08


def test_columns_go_by_name_and_wrong_ones_are_refused():
    X, y, groups = people(3000)
    scores = softmax(X, axis=1)
    rows = {"sensitive_features": groups}
    model = precomputed().fit(scores, y, **rows)
    frame = pd.DataFrame(scores, columns=LABELS)[list("cadb")]
    assert_array_equal(precomputed().fit(frame, y, **rows).predict(frame, **rows), model.predict(scores, **rows))
    with pytest.raises(ValueError, match="that for 'a' fits 'b'"):
        precomputed().fit(scores[:, [1, 0, 2, 3]], y, **rows)
    with pytest.raises(ValueError, match="a column for each of the 4 classes"):
        precomputed().fit(scores[:, 0], y, **rows)
    with pytest.raises(ValueError, match="held probabilities in fit"):
        model.predict(X, **rows)


@pytest.mark.parametrize("pos_label", [None, "b"])
def test_a_fitted_model_agrees_with_its_scores(pos_label):
    X, y, groups = people(2000)
    rows = {"sensitive_features": groups}
    learner = LogisticRegression().fit(X, y)
    table = learner.predict_proba(X)
    scores = table if pos_label is None else table[:, 1]
    expected = precomputed(pos_label=pos_label).fit(scores, y, **rows).decision_proba(scores, **rows)
    for estimator, features in (FrozenEstimator(learner), X), (learner, X), ("precomputed", table):
        model = fk.FairPostprocessor(estimator, prefit=estimator is learner, pos_label=pos_label)
        assert_allclose(model.fit(features, y, **rows).decision_proba(features, **rows), expected)


@pytest.mark.filterwarnings("error::fairkernel.FairnessWarning")
def test_only_a_constant_is_called_one():
    logits, y, groups = people(4000)
    precomputed().fit(logits, y, sensitive_features=groups)
    with pytest.warns(fk.FairnessWarning, match="constant classifier"):
        precomputed().fit(np.tile([0.0, 1, 2, 3], (4000, 1)), y, sensitive_features=groups)


def test_the_number_of_threads_changes_no_bit():
    logits, y, groups = people(45_000)
    both = precomputed().fit(logits, y, sensitive_features=groups)
    with fk.thread_limit(1):
        one = precomputed().fit(logits, y, sensitive_features=groups)
    assert_array_equal(*(model.decision_proba(logits, sensitive_features=groups) for model in (one, both)))


def test_columns_named_by_text_match_labels_that_are_floats():
    logits, y, groups = people(2000)
    y = LABELS.searchsorted(y) + 1.0
    reversed_frame = pd.DataFrame(logits[:, ::-1], columns=["4", "3", "2", "1"])
    chances = [
        precomputed().fit(X, y, sensitive_features=groups).decision_proba(X, sensitive_features=groups)
        for X in (reversed_frame, logits)
    ]
    assert_allclose(*chances)
