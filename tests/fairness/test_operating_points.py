"""limits, group_limits, reference and missing_groups, against an LP written straight from the rows."""

import warnings
from datetime import date
from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.optimize import linprog
from sklearn.naive_bayes import GaussianNB

import fairkernel as fk
from fairkernel.data.cells import read_cells


def sample(seed, n_rows=12_000):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=n_rows)
    X = np.column_stack([rng.normal(0.4 * groups - 0.4), rng.normal(size=n_rows), groups == 1, groups == 2])
    y = (2 * X[:, 0] + X[:, 1] + rng.logistic(size=n_rows) > 0).astype(int)
    return X, y, groups


X, Y, GROUPS = sample(0)
SCORES = np.round(X[:, 0]).clip(-2, 2)
IS_UNKNOWN = X[:, 1] > 1
GAPPY = np.where(IS_UNKNOWN, np.nan, GROUPS)
EVERYONE = np.ones(len(Y), bool)
BUDGET = {"selection_rate": (0.7, 0.7)}
FORMS = {
    "reduction": fk.ExponentiatedGradient,
    "cut-offs": fk.FairPostprocessor,
    "plug-in": lambda **settings: fk.FairPostprocessor(use_groups=False, **settings),
}


def rate(name, chances, rows=EVERYONE, y=Y):
    """`chances` may have one line per classifier."""
    counted = {"true_positive": y == 1, "false_negative": y == 1, "false_positive": y == 0, "true_negative": y == 0}
    name = name.removesuffix("_rate")
    hits = {"error": abs(chances - y), "accuracy": 1 - abs(chances - y)}.get(name, chances)
    hits = 1 - hits if name.endswith("negative") else hits
    return hits[..., rows & counted.get(name, True)].mean(axis=-1)


def chances_of(model, X, groups):
    needs_groups = getattr(model, "use_groups", False)
    return model.decision_proba(X, sensitive_features=groups) if needs_groups else model.decision_proba(X)


def exact_error(excesses, groups):
    """The least error of any mixture of cut-offs on SCORES in each group."""
    members = [np.nan_to_num(groups, nan=3) == group for group in range(4)]
    picks = np.array([rows & (cutoff <= SCORES) for rows in members for cutoff in range(-2, 4)], float)
    nobody = np.zeros(len(Y))
    offsets = np.array(excesses(nobody))
    slopes = np.array(excesses(picks)) - offsets[:, None]
    errors = rate("error_rate", picks) - Y.mean()
    return Y.mean() + linprog(errors, slopes, -offsets, np.kron(np.eye(4), np.ones(6)), np.ones(4)).fun


def selected(chances, group, groups=GROUPS):
    return rate("selection_rate", chances, groups == group)


def pairs(chances, groups=GROUPS):
    return [selected(chances, a, groups) - selected(chances, b, groups) - 0.01 for a, b in permutations(range(3), 2)]


def budget(chances):
    return [rate("selection_rate", chances) - 0.7, 0.7 - rate("selection_rate", chances)]


CASES = {
    "budget": ({"limits": BUDGET}, lambda d: pairs(d) + budget(d)),
    "true negatives": (
        {"limits": {"true_negative_rate": (0.95, None)}},
        lambda d: [*pairs(d), 0.95 - rate("true_negative_rate", d)],
    ),
    "group ceilings": (
        {"constraint": None, "group_limits": {"false_negative_rate": (None, 0.1), "accuracy": (0.6, 1)}},
        lambda d: (
            [rate("false_negative_rate", d, group == GROUPS) - 0.1 for group in range(3)]
            + [0.6 - rate("accuracy", d, group == GROUPS) for group in range(3)]
        ),
    ),
    "reference": (
        {"reference": 1},
        lambda d: [sign * (selected(d, group) - selected(d, 1)) - 0.01 for group in (0, 2) for sign in (1, -1)],
    ),
    "ratio to a reference": (
        {"reference": 1, "ratio": 0.98},
        lambda d: [0.98 * selected(d, 1) - selected(d, group) for group in (0, 2)],
    ),
    "unknown, counted": ({"limits": BUDGET, "missing_groups": "unknown"}, lambda d: pairs(d, GAPPY) + budget(d)),
    "unknown, not everyone": (
        {"compare": "overall", "missing_groups": "unknown"},
        lambda d: [
            sign * (selected(d, group, GAPPY) - rate("selection_rate", d, ~IS_UNKNOWN)) - 0.01
            for group in range(3)
            for sign in (1, -1)
        ],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_cutoffs_reach_the_exact_optimum(case):
    settings, excesses = CASES[case]
    groups = GAPPY if "missing_groups" in settings else GROUPS
    model = fk.FairPostprocessor("precomputed", **settings).fit(SCORES, Y, sensitive_features=groups)
    chances = model.decision_proba(SCORES, sensitive_features=groups)
    assert max(excesses(chances)) < 1e-7
    assert model.error_ == pytest.approx(exact_error(excesses, groups), abs=1e-7)
    assert model.rates_ == pytest.approx({name: rate(name, chances) for name in settings.get("limits", ())})


@pytest.mark.parametrize("form", ["reduction", "plug-in"])
@pytest.mark.parametrize("case", CASES)
def test_the_search_meets_the_limits(case, form):
    settings, excesses = CASES[case]
    model = FORMS[form](**settings).fit(X, Y, sensitive_features=GAPPY if "missing_groups" in settings else GROUPS)
    assert (model.status_, model.measured_on_) == ("converged", "training")
    assert max(excesses(model.decision_proba(X))) < 1e-6


@pytest.mark.parametrize("form", FORMS)
def test_confident_limits_hold_on_fresh_rows(form):
    floors = {"true_positive_rate": (0.91, None)}
    model = FORMS[form](tolerance=0.15, limits=BUDGET, group_limits=floors, confidence=0.95)
    model.fit(X, Y, sensitive_features=GROUPS)
    assert model.rates_ == pytest.approx({"selection_rate": 0.7})
    own = chances_of(model, X, GROUPS)
    if model.measured_on_ == "training":  # folds measure each row by its own model alone
        assert model.violation_ == pytest.approx(np.ptp([selected(own, group) for group in range(3)]))
    assert model.violation_interval_[0] <= model.violation_ <= model.violation_interval_[1]
    new_X, new_y, new_groups = sample(1, 100_000)
    chances = chances_of(model, new_X, new_groups)
    assert chances.mean() == pytest.approx(0.7, abs=0.015)
    assert min(rate("true_positive_rate", chances, new_groups == group, new_y) for group in range(3)) > 0.91


def test_weights_costs_strata_and_separate_columns():
    rng = np.random.default_rng(2)
    weights = rng.uniform(0.5, 2, len(Y))
    strata = rng.integers(2, size=len(Y))
    frame = pd.DataFrame({"race": GAPPY, "sex": rng.choice(["f", "m"], len(Y))})
    model = fk.FairPostprocessor(
        limits=BUDGET,
        reference={"sex": "m", "race": 2},
        ratio=0.9,
        intersectional=False,
        missing_groups="unknown",
        false_positive_cost=3,
    ).fit(X, Y, sensitive_features=frame, control_features=strata, sample_weight=weights)
    chances = model.decision_proba(X, sensitive_features=frame[["sex", "race"]], control_features=strata)
    assert np.average(chances, weights=weights) == pytest.approx(0.7)
    for stratum in range(2):
        for column, reference in model.reference.items():
            rows = {
                own: (frame[column] == own) & ~IS_UNKNOWN & (strata == stratum)
                for own in frame[column].dropna().unique()
            }
            rates = {own: np.average(chances[mask], weights=weights[mask]) for own, mask in rows.items()}
            assert min(rates.values()) >= 0.9 * rates[reference] - 1e-7


@pytest.mark.parametrize("learner", [None, GaussianNB()])
def test_one_model_meets_an_equality_to_a_thousandth(learner):
    model = fk.ExponentiatedGradient(learner, tolerance=0.03, limits=BUDGET, randomized=False, validation=None)
    model.fit(X, Y, sensitive_features=GROUPS)
    assert model.status_ == "converged"
    assert model.violation_ <= 0.03 + 1e-7
    assert model.predict(X).mean() == pytest.approx(0.7, abs=0.001 + 1e-7)


def test_frontier_keeps_the_limits():
    curve = fk.frontier(None, X, Y, sensitive_features=GAPPY, tolerances=[0.01, 0.1], **CASES["unknown, counted"][0])
    assert curve.model(0.1).rates_ == pytest.approx({"selection_rate": 0.7})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"selection_rate": (0.8, 0.7)}, "low end is above"),
        ({"selection_rate": (0.7, 0.7), "false_positive_rate": (None, 0.05)}, "No classifier .*selection.*false_pos"),
        ({"true_positive_rate": (0.95, None), "false_positive_rate": (None, 0.05)}, "true_pos.*false_pos.*nearest"),
    ],
)
def test_a_conflict_is_named_and_leaves_the_earlier_model(form, limits, message):
    model = FORMS[form]().fit(X, Y, sensitive_features=GROUPS)
    before = chances_of(model, X, GROUPS)
    with pytest.raises(fk.InfeasibleError, match=message) as caught:
        model.set_params(tolerance=0.5, limits={"error_rate": (None, 0.9)} | limits).fit(
            X, Y, sensitive_features=GROUPS
        )
    assert "error_rate" not in str(caught.value)
    assert "demographic_parity" not in str(caught.value)
    assert model.rates_ == {}
    np.testing.assert_array_equal(chances_of(model, X, GROUPS), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limits": {"precision": (0.9, None)}}, "linear in the decisions"),
        ({"limits": {"accuracy": 0.9}}, "must be a pair"),
        ({"group_limits": {"accuracy": (90, None)}}, r"in \[0, 1\]"),
        ({"limits": [0.1, 0.2]}, "must be a dict"),
        ({"constraint": None}, "unless there are limits"),
        ({"constraint": None, "limits": BUDGET, "reference": 0}, "need a constraint"),
        ({"reference": "White"}, "The groups are 0, 1, 2"),
        ({"reference": (0, 1)}, "one value for each"),
        ({"missing_groups": "drop"}, "missing_groups must be"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fk.ExponentiatedGradient(**settings).fit(X, Y, sensitive_features=GROUPS)


@pytest.mark.parametrize(
    ("groups", "reference"),
    [
        (GROUPS.astype("M8[D]").astype("M8[ns]"), date(1970, 1, 2)),
        (GROUPS / 2, Decimal("0.5")),
        ({"a": GROUPS, "b": GROUPS > 0}, {"b": True, "a": 1}),
        (np.column_stack([GROUPS, GROUPS]), (1, 1)),
        (pd.Series(GROUPS, name="a"), {"a": 1}),
    ],
)
def test_a_reference_matches_any_spelling(groups, reference):
    expected = fk.FairPostprocessor("precomputed", reference=1, ratio=0.9).fit(SCORES, Y, sensitive_features=GROUPS)
    model = fk.FairPostprocessor("precomputed", reference=reference, ratio=0.9)
    assert model.fit(SCORES, Y, sensitive_features=groups).error_ == expected.error_


def test_a_budget_is_not_called_levelling_down():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fk.FairPostprocessor(limits={"selection_rate": (None, 0.1)}).fit(X, Y, sensitive_features=GROUPS)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        pd.Series,
        pd.Categorical,
        pl.Series,
        pa.array,
        lambda labels: pa.chunked_array([labels[:2], labels[2:]]),
        lambda labels: np.ma.masked_equal([label or "" for label in labels], ""),
    ],
)
def test_missing_groups_come_last_from_any_container(wrap):
    groups = wrap(["unknown", None, "a", None])
    cells = read_cells([0, 1, 0, 1], groups, missing_groups="unknown")
    assert cells.layout.groups == ["a", "unknown", None]
    assert cells.layout.compared_groups == ["a", "unknown"]
    assert cells.slots.tolist() == [1, 2, 0, 2]
    with pytest.raises(ValueError, match='missing_groups="unknown"'):
        read_cells([0, 1, 0, 1], groups)


def test_dask_partitions_with_no_known_group_or_no_unknown_one():
    dask_array = pytest.importorskip("dask.array")
    rows = np.arange(len(Y))
    groups = np.column_stack([np.where(rows < 4000, np.nan, GROUPS), rows % 2])
    model = fk.ExponentiatedGradient(limits=BUDGET, missing_groups="unknown", validation=None)
    expected = model.fit(X, Y, sensitive_features=groups).error_
    lazy_X, lazy_y, lazy_groups = (dask_array.from_array(each, chunks={0: 4000}) for each in (X, Y, groups))
    model.fit(lazy_X, lazy_y, sensitive_features=lazy_groups)
    assert model.groups_[-2:] == [(2, 1), None]
    assert model.error_ == pytest.approx(expected, abs=2e-3)


def test_rows_without_a_group_get_the_pooled_cutoff_if_fit_saw_none():
    model = fk.FairPostprocessor("precomputed", missing_groups="unknown").fit(X[:, 0], Y, sensitive_features=GROUPS)
    chances = model.decision_proba(X[:, 0], sensitive_features=GAPPY)
    np.testing.assert_array_equal(chances[IS_UNKNOWN], X[IS_UNKNOWN, 0] > model.pooled_cutoffs_[0])
    usual = model.decision_proba(X[:, 0], sensitive_features=GROUPS)
    np.testing.assert_array_equal(chances[~IS_UNKNOWN], usual[~IS_UNKNOWN])
    assert abs(model.pooled_cutoffs_[0]) < 0.2
    assert model.predict([3.0], sensitive_features=[None]).tolist() == [1]
    with pytest.raises(ValueError, match="no cut-off for group 7"):
        model.predict([3.0, 3.0], sensitive_features=[None, 7])
