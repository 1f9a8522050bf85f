"""`fairkernel.bench` as its users call it. No time is judged here."""

import json
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer
from imblearn.pipeline import make_pipeline as sampling_pipeline
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.bench import Method, Problem, Results, judge, measure, our_methods

DATA = fk.datasets.make_biased(800, 4, 3, bias=2.0)
X, Y, GROUPS = DATA.X, DATA.y, DATA.sensitive["group"]
PROBLEM = Problem("made", X, Y, sensitive_features=GROUPS)
PLAIN = Method("plain", LogisticRegression())
FIGURES = "error", "auc", "demographic_parity", "equalized_odds"


def run(methods, problem=PROBLEM, **settings):
    return fk.bench.run(problem, methods, **{"n_splits": 2, "progress": False} | settings)


def figures(results, method=None):
    own = [record for record in results.records if method in (None, record["method"])]
    assert own and [record["failure"] for record in own] == [None] * len(own)
    return np.array([[record[name] for name in FIGURES] for record in own], float)


def spied_split():
    """The first split's training rows and test rows, as a function sees them."""
    seen = {}

    def spy(X, y, groups):
        seen["train"] = X, y, groups
        return lambda X: seen.update(test=X) or np.zeros(len(X))

    run(Method("spy", spy), n_splits=1)
    is_test = np.isin(X[:, 0], seen["test"][:, 0])
    return seen["train"], (X[is_test], Y[is_test], GROUPS[is_test])


def test_figures_are_those_of_the_test_rows():
    (train_X, train_y, _), (test_X, test_y, test_groups) = spied_split()
    assert len(train_y) + len(test_y) == 800 and abs(len(test_y) - 200) <= 3
    assert not np.isin(train_X[:, 0], test_X[:, 0]).any()
    model = LogisticRegression().fit(train_X, train_y)
    report = fk.assess(test_y, model.predict(test_X), sensitive_features=test_groups)
    for compare in ("pairwise", "overall"):
        (record,) = run(PLAIN, n_splits=1, criteria=list(judge.COUNTED_LABELS), compare=compare).records
        for criterion in judge.COUNTED_LABELS:
            assert record[criterion] == pytest.approx(report.gap(criterion, compare))
    assert record["error"] == pytest.approx(1 - model.score(test_X, test_y))
    assert record["auc"] == pytest.approx(roc_auc_score(test_y, model.decision_function(test_X)))
    assert record["fits"] == 1


def test_auc_counts_a_tie_as_half():
    scores = X[:, 1].round()
    assert judge.auc(judge.Rows(None, Y, GROUPS), scores) == pytest.approx(roc_auc_score(Y, scores))


@pytest.mark.parametrize(
    ("model", "chances"),
    [
        (fk.ExponentiatedGradient(), lambda model, X, groups: model.decision_proba(X)),
        (fk.FairPostprocessor(), lambda model, X, groups: model.decision_proba(X, sensitive_features=groups)),
        (
            reductions.ExponentiatedGradient(LogisticRegression(), reductions.DemographicParity(), max_iter=3),
            lambda model, X, groups: model._pmf_predict(X)[:, 1],
        ),
        (
            ThresholdOptimizer(estimator=LogisticRegression(), grid_size=50),
            lambda model, X, groups: model._pmf_predict(X, sensitive_features=groups)[:, 1],
        ),
    ],
)
def test_randomised_classifiers_are_judged_by_their_chances_and_have_no_auc(model, chances):
    methods = [Method("bare", model), Method("piped", make_pipeline("passthrough", model))]
    records = run(methods, n_splits=1).records
    (train_X, train_y, train_groups), (test_X, test_y, test_groups) = spied_split()
    model.fit(train_X, train_y, sensitive_features=train_groups)
    expected = abs(chances(model, test_X, test_groups) - test_y).mean()
    assert [(record["error"], record["auc"]) for record in records] == [(pytest.approx(expected), None)] * 2


def test_the_groups_reach_a_search_and_an_estimator_that_asks_for_them():
    class ByGroup:
        def fit(self, X, y, protected):
            self.favoured = protected.max()

        def predict(self, X, groups=None):
            return groups == self.favoured

    methods = [
        Method("own", ByGroup()),
        Method("function", lambda X, y, g: lambda X, g: g == 2),
        Method("searched", GridSearchCV(fk.FairClassifier(), {"tolerance": [0.01]}, cv=2)),
        Method("bare", fk.FairClassifier()),
        Method("plain search", GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=2)),
        Method("no groups", lambda X, y: LogisticRegression().fit(X, y)),
    ]
    results = run(methods, n_splits=1)
    assert figures(results, "own")[0, 2] == 1
    for one, other in (("own", "function"), ("searched", "bare"), ("plain search", "no groups")):
        np.testing.assert_allclose(figures(results, one), figures(results, other))
    assert {record["fits"] for record in results.records} == {None}


class AcceptsAll:
    def predict(self, X):
        return np.ones(len(X), int)


class OwnSearch(AcceptsAll):
    steps = 100

    def fit(self, X, y):
        self.best_estimator_ = LogisticRegression().fit(X, y)


class OwnPipeline(AcceptsAll, Pipeline):
    pass


class OwnReduction(AcceptsAll, fk.ExponentiatedGradient):
    pass


class Borrower(AcceptsAll):
    def __init__(self, X, y, groups):
        self.inner = fk.ExponentiatedGradient().fit(X, y, sensitive_features=groups)

    def __getattr__(self, name):
        return getattr(self.inner, name)


@pytest.mark.parametrize(
    "method",
    [OwnSearch(), OwnPipeline([("last", LogisticRegression())]), OwnReduction(), lambda X, y, g: Borrower(X, y, g)],
)
def test_a_model_is_judged_by_its_own_predict_and_not_by_what_it_holds(method):
    expected = figures(run(Method("all", lambda X, y: AcceptsAll())))
    np.testing.assert_array_equal(figures(run(Method("own", method)))[:, [0, 2, 3]], expected[:, [0, 2, 3]])


@pytest.mark.parametrize(
    ("model", "scoring"), [(fk.FairClassifier(), fk.gap_scorer()), (fk.FairPostprocessor(), None)], ids=["gap", "own"]
)
def test_the_groups_reach_the_scorer_of_a_search(model, scoring):
    # The first candidate, which a search without scores falls back on, is the worse one.
    tolerances = [0.01, 0.5] if scoring is None else [0.5, 0.01]
    steps = Pipeline([("scale", StandardScaler()), ("fair", model)])
    search = GridSearchCV(steps, {"fair__tolerance": tolerances}, scoring=scoring, cv=2)

    def by_hand(X, y, groups):
        with config_context(enable_metadata_routing=True):
            assert search.fit(X, y, sensitive_features=groups).best_index_ == 1
        return FrozenEstimator(search)

    results = run([Method("given", search), Method("by hand", by_hand)], n_splits=1)
    np.testing.assert_allclose(figures(results, "given"), figures(results, "by hand"))


def test_the_groups_reach_a_transformer_on_the_test_rows():
    class Shift(BaseEstimator):
        def fit(self, X, y, sensitive_features=None):
            return self

        def transform(self, X, sensitive_features=None):
            return X if sensitive_features is None else X + sensitive_features[:, None]

        def fit_transform(self, X, y, sensitive_features=None):
            return self.transform(X, sensitive_features)

    def by_hand(X, y, groups):
        model = LogisticRegression().fit(X + groups[:, None], y)
        return lambda X, groups: model.predict(X + groups[:, None])

    expected = figures(run(Method("by hand", by_hand)))[:, [0, 2, 3]]
    for front in (Shift(), make_pipeline(Shift())):
        piped = run(Method("piped", make_pipeline(front, LogisticRegression())))
        np.testing.assert_allclose(figures(piped)[:, [0, 2, 3]], expected)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_decisions_in_another_order_are_refused(container):
    def by_group(X, groups):
        return pd.concat([part[0] > 0 for _, part in pd.DataFrame(X).groupby(groups)])

    def in_place(X):
        X.sort_values(0, inplace=True)
        return X[0].to_numpy() > 0

    deciders = {
        "by group": by_group,
        "put back": lambda X, groups: by_group(X, groups).sort_index(),
        "new index": lambda X: pd.Series(np.asarray(X)[:, 0] > 0),
    } | ({"in place": in_place} if container is pd.DataFrame else {})
    methods = [Method(name, lambda X, y, *, decide=decide: decide) for name, decide in deciders.items()]
    results = run(methods, Problem("own", container(X), Y, sensitive_features=GROUPS), n_splits=1)
    np.testing.assert_array_equal(figures(results, "put back"), figures(results, "new index"))
    assert all("another order" in record["failure"] for record in results.records[::3])


def test_the_groups_reach_a_sampler_in_a_pipeline():
    ready = our_methods(LogisticRegression())[-1]
    piped = Method("piped", sampling_pipeline(fk.PreferentialSampler(LogisticRegression()), LogisticRegression()))
    results = run([ready, piped], n_splits=1)
    np.testing.assert_allclose(figures(results, "piped"), figures(results, "PreferentialSampler"))


def test_only_methods_that_suit_the_learner_and_the_constraint_are_listed():
    methods = our_methods(KNeighborsClassifier(), "equalized_odds", [0.1, 0.02])
    assert [method.name for method in methods] == ["plain", "FairPostprocessor 0.02", "FairPostprocessor 0.1"]


def test_containers_spellings_and_row_order_change_nothing():
    order = np.random.default_rng(0).permutation(len(Y))
    words, names = np.array(["yes", "no"])[Y], np.array(["z", "b", "k"])[GROUPS]
    columns = {f"x{position}": column for position, column in enumerate(X.T)}
    problems = [
        Problem("shuffled", X[order], Y[order], sensitive_features=GROUPS[order]),
        Problem("lists", X.tolist(), words.tolist(), sensitive_features=names.tolist(), pos_label="no"),
        Problem("pandas", pd.DataFrame(columns), pd.Series(Y == 1), sensitive_features=pd.Categorical(names)),
        Problem("polars", pl.DataFrame(columns), pl.Series(2 * Y - 1), sensitive_features=pl.Series(names)),
        Problem("arrow", pa.table(columns), pa.array(1 - Y), sensitive_features=pa.array(names), pos_label=0),
        Problem("sparse", csr_matrix(X), Y, sensitive_features={"a": GROUPS > 0, "b": GROUPS > 1}),
    ]
    expected = figures(run(PLAIN))
    for problem in problems:
        np.testing.assert_allclose(figures(run(PLAIN, problem)), expected, atol=1e-9, err_msg=problem.name)


def test_a_pipeline_reads_text_columns_in_all_of_our_methods():
    frame = pd.DataFrame({"amount": X[:, 1], "town": np.where(X[:, 2] > 0, "Ayr", "Ely")}, index=np.arange(800)[::-1])
    front = make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), ["amount"]))
    methods = our_methods(make_pipeline(front, LogisticRegression()), tolerances=[0.05])
    assert [method.family for method in methods] == [
        *("plain", "ExponentiatedGradient", "FairPostprocessor", "FairClassifier", "InfluenceReweigher"),
        *("reweigh", "PreferentialSampler"),
    ]
    results = run(methods, Problem("towns", frame, Y, sensitive_features=GROUPS), n_splits=1)
    assert (figures(results)[:, 0] < 0.45).all()


def test_the_fits_reported_are_the_fits_made(monkeypatch):
    calls = []
    fit = DecisionTreeClassifier.fit

    def counted(self, X, y, sample_weight=None):
        calls.append(1)
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(DecisionTreeClassifier, "fit", counted)
    monkeypatch.setattr(measure, "traced_peak_mb", lambda call: 0.0)
    for method in our_methods(DecisionTreeClassifier(max_depth=3), tolerances=0.1):
        calls.clear()
        (record,) = run(method, n_splits=1).records
        assert 2 * record["fits"] == len(calls), method.name  # the warm-up makes as many


def test_seeds_fix_the_splits_and_unseeded_learners():
    forest = Method("forest", RandomForestClassifier(3))
    first = figures(run(forest))
    np.testing.assert_array_equal(figures(run([PLAIN, forest]), "forest"), first)
    assert first[0, 1] != first[1, 1] and not np.isin(figures(run(forest, random_state=1))[:, 1], first[:, 1]).any()
    assert forest.estimator.random_state is None and not hasattr(forest.estimator, "estimators_")


def test_a_method_cannot_spoil_the_rows():
    def vandal(X, y, groups):
        X[:], y[:], groups[:] = 0, 0, 0

        def decide(X, groups):
            X[:], groups[:] = 0, 0
            return np.ones(len(X))

        return decide

    results = run([Method("vandal", vandal), PLAIN])
    np.testing.assert_array_equal(figures(results, "plain"), figures(run(PLAIN)))
    assert X.all()


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (lambda X, y: 1 / 0, "ZeroDivisionError"),
        (lambda X, y: sys.exit(3), "SystemExit"),
        (lambda X, y: None, "a model with predict"),
        (lambda X, y: lambda X: X[:, 0], "chances between them"),
        (lambda X, y: lambda X: X[:, :2] > 0, "one number for each"),
        (lambda X, y: lambda X: np.full(len(X), np.nan), "gave NaN"),
        (lambda X, y: lambda X: np.ma.masked_less(np.ones(len(X)), 2), "masked"),
        (lambda X, y: lambda X: ["yes"] * len(X), "a number for every row"),
        (lambda X, y: lambda X: pd.array([None] * len(X), "boolean"), "a number for every row"),
        (LinearRegression(), "0 and 1"),
    ],
)
def test_a_failure_is_recorded_and_the_others_go_on(broken, message):
    results = run([Method("broken", broken), PLAIN])
    failed, plain = results.summary()
    assert (failed["splits"], failed["failures"], failed["error"], plain["splits"]) == (0, 2, None, 2)
    assert "broken failed on 2 of the splits" in str(results) and message in str(results)


def test_ctrl_c_keeps_the_results_so_far():
    def interrupted(X, y):
        raise KeyboardInterrupt

    results = run([PLAIN, Method("slow", interrupted)])
    assert results.interrupted and [record["method"] for record in results.records] == ["plain"]
    assert "interrupted" in str(results) and "No results" in str(run(Method("slow", interrupted)))


def test_the_warm_up_is_not_timed(monkeypatch):
    clock = [0.0]

    def compiling(X, y):
        clock[0] += 1 if clock[0] else 100
        return lambda X: np.ones(len(X))

    monkeypatch.setattr(measure.time, "perf_counter", lambda: clock[0])
    assert [record["seconds"] for record in run(Method("compiling", compiling)).records] == [1, 1]


@pytest.mark.parametrize("proc", ["as it is", "missing", "not writable"])
def test_peak_memory_is_measured_with_or_without_proc(proc, monkeypatch, tmp_path):
    def hungry(X, y):
        np.ones(60 * 2**17).sum()  # 60 MB
        return lambda X: np.ones(len(X))

    if proc == "not writable":
        (tmp_path / "status").write_text("VmRSS: 1 kB\nVmHWM: 1 kB\n")
        (tmp_path / "clear_refs").mkdir()
    if proc != "as it is":
        monkeypatch.setattr(measure, "_PROCESS", tmp_path)
    results = run(Method("hungry", hungry))
    assert results.summary()[0]["peak_mb"] == pytest.approx(60, abs=5)
    assert proc == "as it is" or results.environment["memory"] == "traced"


def test_a_gap_that_would_leave_out_a_group_is_undefined():
    groups = GROUPS.copy()
    groups[np.flatnonzero(Y == 0)[:40]] = 9
    with pytest.warns(fk.FairnessWarning, match=r"equalized_odds gap of 'few' is undefined.*\[9\]"):
        results = run(PLAIN, Problem("few", X, Y, sensitive_features=groups))
    (row,) = results.summary()
    assert row["equalized_odds"] is None and row["demographic_parity"] > 0
    assert "equalized odds gap is undefined" in str(results) and "parity gap is undefined" not in str(results)


def test_a_gap_that_rests_on_a_few_rows_is_named():
    groups = GROUPS.copy()
    groups[np.flatnonzero(Y == 0)[:8]] = 9
    with pytest.warns(fk.FairnessWarning, match="group 9 rests on 2 of the test rows"):
        run(PLAIN, Problem("few", X, Y, sensitive_features=groups), criteria="demographic_parity")


def test_groups_that_numpy_would_spell_alike_stay_apart():
    spelled = Problem("spelled", X, Y, sensitive_features=np.array(["a", "b", "a\0"], object)[GROUPS])
    np.testing.assert_allclose(figures(run(PLAIN, spelled)), figures(run(PLAIN)))


def test_results_as_a_summary_frames_and_json(tmp_path):
    results = run([PLAIN, Method("broken", lambda X, y: 1 / 0)], n_splits=3)
    errors = figures(results, "plain")[:, 0]
    row = results.summary()[0]
    assert (row["error"], row["error_sd"]) == pytest.approx((errors.mean(), errors.std(ddof=1)))
    assert f"{errors.mean():.4f} ± {errors.std(ddof=1):.4f}" in str(results)
    for backend in ("pandas", "polars", "pyarrow"):
        np.testing.assert_array_equal(np.asarray(results.to_frame(backend)["error"])[::2], errors)
        assert len(results.to_frame(backend, summary=True)) == 2
    text = results.to_json(tmp_path / "results.json")
    assert json.loads(text, parse_constant=pytest.fail)["environment"]["numpy"] == np.__version__
    assert Results.from_json(text) == Results.from_json(tmp_path / "results.json") == results


def test_names_stay_text():
    matplotlib.use("agg")
    name = "_<b>$\\oops$\n"
    methods = [Method(f"{name}{C}", LogisticRegression(C=C), family=name) for C in (1e-3, 1)]
    results = run(methods, [Problem(name, X, Y, sensitive_features=GROUPS), PROBLEM])
    assert "<b>" not in results._repr_html_() and "$\n" not in str(results)
    ax = results.plot("equalized_odds", problem=name)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_<b>$\\oops$\\n"]
    expected = [[row["equalized_odds"], row["error"]] for row in results.summary()[:2]]
    np.testing.assert_allclose(ax.containers[0].lines[0].get_xydata(), expected)
    matplotlib.pyplot.close(ax.figure)
    with pytest.raises(ValueError, match="problem must be one of"):
        results.plot()


def test_the_progress_bar_can_be_switched_off(capsys):
    run(PLAIN)
    assert capsys.readouterr() == ("", "")
    run(PLAIN, progress=True)
    assert "0/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run([PLAIN, PLAIN]), "2 methods are named 'plain'"),
        (lambda: run([]), "methods is empty"),
        (lambda: run(LogisticRegression()), "must be a Method"),
        (lambda: run(PLAIN, criteria="parity"), "criteria must be one of"),
        (lambda: run(PLAIN, test_share=1e-4), "too few test rows"),
        (lambda: Method("class", LogisticRegression), "Pass an instance"),
        (lambda: Method("flipped", fk.FairClassifier(pos_label=0)), "to the Problem"),
        (lambda: Problem("short", X[1:], Y, sensitive_features=GROUPS), "799"),
        (lambda: Problem("classes", X, GROUPS, sensitive_features=Y), "pos_label"),
        (lambda: Problem("alike", X, Y, sensitive_features=0 * Y), "one group"),
        (lambda: Problem("alike", X, 0 * Y, sensitive_features=GROUPS), "one class"),
    ],
)
def test_bad_input_is_refused_at_once(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_it_is_loaded_on_first_use():
    code = "import sys, fairkernel as fk; assert not {'sklearn', 'fairkernel.bench'} & set(sys.modules); fk.bench"
    subprocess.run([sys.executable, "-c", code], check=True)
