"""Reports on more than two classes."""

import json
import pickle
import warnings
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from fairkernel.assessment.class_sums import against_rest, by_entry, right_or_wrong
from fairkernel.assessment.sums import count_confusions
from fairkernel.fairness.class_rates import class_outputs, class_rates
from fairkernel.fairness.criteria import CRITERIA
from tests.reference import confusions

OF_DECISIONS = [name for name in CRITERIA if name != "mean_score_parity"]
NAMES = np.array(["high", "low", "mid", "top"])
ROWS = st.lists(
    st.tuples(*[st.integers(0, 3)] * 2, st.integers(0, 2), st.integers(0, 1), st.sampled_from([0.1, 1.0, 2.5])),
    min_size=6,
    max_size=50,
)


def draw(n=900, seed=0):
    """Group 2 is given class 3 too often."""
    rng = np.random.default_rng(seed)
    groups, truth, noise = rng.integers(0, 3, n), rng.integers(0, 4, n), rng.integers(0, 4, n)
    decisions = np.where(rng.random(n) < 0.6, truth, noise)
    return truth, np.where((groups == 2) & (rng.random(n) < 0.4), 3, decisions), groups


TRUTH, DECISIONS, GROUPS = draw()
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, len(TRUTH))
STRATA = np.arange(len(TRUTH)) % 2


def named(**options):
    return fk.assess(NAMES[TRUTH], NAMES[DECISIONS], sensitive_features=GROUPS, **options)


@settings(max_examples=40)
@given(ROWS, st.booleans())
def test_gaps_against_the_twin(rows, has_strata):
    truth, decisions, groups, strata, weights = map(np.array, zip(*rows, strict=True))
    assume(set(truth) >= {0, 1, 2} and len(set(groups)) > 1)
    control = strata if has_strata else None
    report = fk.assess(truth, decisions, sensitive_features=groups, control_features=control, sample_weight=weights)
    for group, matrix in zip(report.groups, report.confusion_matrix(), strict=True):
        own = groups == group
        expected = metrics.confusion_matrix(
            truth[own], decisions[own], labels=report.classes, sample_weight=weights[own]
        )
        assert_allclose(matrix, expected)
    for criterion in OF_DECISIONS:
        for compare in ("pairwise", "overall"):
            expected = confusions.gap(criterion, truth, decisions, groups, strata * has_strata, weights, compare)
            assert report.gap(criterion, compare, skip_undefined=True) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("criterion", OF_DECISIONS)
def test_gaps_are_those_that_the_estimators_bound(criterion):
    report = named()
    matrices = report.confusion_matrix()
    gaps = []
    for rate in class_rates(CRITERIA[criterion], report.classes):
        selected = matrices[:, np.arange(4), rate.outputs_among(class_outputs(4))]
        gaps.append(np.ptp(rate.hits(matrices.sum(axis=2), selected) / rate.base(matrices.sum(axis=2))))
    assert report.gap(criterion) == pytest.approx(max(gaps))


@given(ROWS)
def test_two_classes_through_the_general_path(rows):
    truth, decisions, groups, _, weights = map(np.array, zip(*rows, strict=True))
    columns = truth % 2, decisions % 2, groups, weights
    binary = count_confusions(*columns, 3)[0][..., 0]
    general = count_confusions(*columns, 3, n_classes=3)[0][:, :2, :2, 0]
    assert_allclose(against_rest(general)[:, 1], binary)
    assert_allclose(against_rest(general)[:, 0], binary[:, ::-1, ::-1])
    assert_allclose(by_entry(general)[..., 1, 1], binary)
    assert_allclose(right_or_wrong(general)[:, 1, 1], np.trace(binary, axis1=1, axis2=2))


def test_a_class_without_weight_leaves_the_binary_gaps():
    truth, decisions = np.append(TRUTH % 2, 2), np.append(DECISIONS % 2, 2)
    general = fk.assess(truth, decisions, sensitive_features=[*GROUPS, 0], sample_weight=[*WEIGHTS, 0])
    binary = fk.assess(truth[:-1], decisions[:-1], sensitive_features=GROUPS, sample_weight=WEIGHTS)
    assert (general.classes, binary.classes) == ([0, 1, 2], [])
    for criterion in ("demographic_parity", "equalized_odds", "error_rate_parity"):
        assert general.gap(criterion) == pytest.approx(binary.gap(criterion))


def test_metrics_are_scikit_learns():
    report = named(sample_weight=WEIGHTS)
    rows = {"y_true": TRUTH, "y_pred": DECISIONS, "sample_weight": WEIGHTS}
    for name, expected in zip(
        ("precision", "recall", "f1"), metrics.precision_recall_fscore_support(**rows), strict=False
    ):
        assert_allclose(report.overall(name), expected)
    assert report.overall("accuracy") == pytest.approx(metrics.accuracy_score(**rows))
    assert report.overall(metrics.balanced_accuracy_score) == pytest.approx(metrics.balanced_accuracy_score(**rows))
    macro = partial(metrics.f1_score, average="macro")
    assert report.gap(macro) == pytest.approx(np.ptp(report.by_group("f1").mean(axis=1)))
    assert report.extremes(macro).label is None


@pytest.mark.parametrize("wrap", [list, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("labels", [NAMES, np.arange(4), np.arange(4.0), np.array([-7, 0, 3, 900])])
def test_any_container_and_spelling(wrap, labels):
    report = fk.assess(wrap(labels[TRUTH].tolist()), wrap(labels[DECISIONS].tolist()), sensitive_features=GROUPS)
    assert report.classes == labels.tolist()
    assert_array_equal(report.confusion_matrix(), named().confusion_matrix())


@pytest.mark.parametrize("rare", [5, 100, -1])
def test_a_class_that_a_glance_misses(rare):
    truth = TRUTH.copy()
    truth[101] = rare
    report = fk.assess(truth, DECISIONS, sensitive_features=GROUPS)
    assert_array_equal(report.confusion_matrix().sum(axis=0), metrics.confusion_matrix(truth, DECISIONS))


@pytest.mark.parametrize("options", [{}, {"control_features": STRATA, "sample_weight": WEIGHTS, "min_share": 0.01}])
def test_one_class_against_the_rest(options):
    report = named(**options)
    for position, label in enumerate(NAMES):
        binarised = fk.assess(position == TRUTH, position == DECISIONS, sensitive_features=GROUPS, **options)
        for one in (named(pos_label=label, **options), report.of_class(label)):
            assert_allclose(one.to_frame().to_numpy(float), binarised.to_frame().to_numpy(float))
            assert one.interval("equalized_odds") == pytest.approx(binarised.interval("equalized_odds"))
        for metric in ("recall", "f1", "false_positives"):
            assert_allclose(report.by_stratum(metric)[..., position], binarised.by_stratum(metric))
            assert_allclose(report.group_intervals(metric)[:, position], binarised.group_intervals(metric))
    for name in ("precision", "f1", "average_odds"):
        parts = [report.of_class(label) for label in NAMES]
        assert report.gap(name) == max(part.gap(name) for part in parts)
        assert report.ratio(name, "overall") == pytest.approx(min(part.ratio(name, "overall") for part in parts))
        assert report.interval(name)[1] > max(part.interval(name)[1] for part in parts)


def test_the_widest_class_is_named():
    report = named(control_features=STRATA)
    widest = report.extremes("demographic_parity")
    assert (widest.label, widest.highest, widest.true_label) == ("top", 2, None)
    assert widest[:5] == report.of_class("top").extremes("selection_rate")
    entry = named().extremes("equalized_odds")
    shares = named().confusion_matrix() / named().confusion_matrix().sum(axis=2, keepdims=True)
    gaps = pd.DataFrame(np.ptp(shares, axis=0), NAMES, NAMES)
    assert entry.gap == pytest.approx(gaps.loc[entry.true_label, entry.label]) == gaps.max(axis=None)
    assert "selected: the widest gap is in class top" in str(report)
    assert json.loads(json.dumps(report.to_dict()))["selection_rate"]["class"] == "top"


def test_tables():
    report = named()
    rates = report.by_group("selection_rate")
    for backend in ("pandas", "polars", "pyarrow"):
        frame = report.to_frame(["accuracy", "selection_rate"], backend)
        assert np.asarray(frame["class"]).tolist() == NAMES.tolist() * 3
        assert_array_equal(np.asarray(frame["selection_rate"]), rates.ravel())
        assert_array_equal(np.asarray(frame["accuracy"])[::4], report.by_group("accuracy"))
    entry = report.to_dict()["selection_rate"]
    assert entry["by_group"][2]["low"] == rates[2, 1]
    assert entry["by_class"]["low"]["gap"] == pytest.approx(np.ptp(rates[:, 1]))
    table = pd.DataFrame(report.disparities())
    assert_allclose(table["ratio"], (rates / rates.max(axis=0)).ravel())
    alone = report.of_class("low").disparities()["p_adjusted"]
    assert_allclose(table[table["class"] == "low"]["p_adjusted"], np.minimum(4 * alone, 1))
    assert_array_equal(report.disparities("accuracy")["rate"], report.by_group("accuracy"))
    assert report.decompose("accuracy").gap == report.gap("accuracy")


def test_undefined_rates():
    report = fk.assess(list("abcab"), list("abcad"), sensitive_features=list("xxxyy"))
    for criterion in ("equal_opportunity", "equalized_odds"):
        with pytest.warns(fk.FairnessWarning, match="group 'y' and class 'c':"):
            assert np.isnan(report.gap(criterion))
        assert report.gap(criterion, skip_undefined=True) == 1
    assert report.small_groups("equal_opportunity") == ["x", "y"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "n/a" in str(report) and report.to_dict()["true_positive_rate"]["class"] is None
        assert fk.assess(list("abcabc"), list("abcabd"), sensitive_features=list("xxxyyy")).gap("recall") == 1


def test_groups_that_are_left_out():
    groups = np.where(GROUPS == 2, None, GROUPS)
    report = fk.assess(TRUTH, DECISIONS, sensitive_features=groups, missing_groups="unknown")
    known = fk.assess(TRUTH[GROUPS < 2], DECISIONS[GROUPS < 2], sensitive_features=GROUPS[GROUPS < 2])
    for criterion in OF_DECISIONS:
        assert report.gap(criterion, "overall") == known.gap(criterion, "overall")
        assert report.interval(criterion) == known.interval(criterion)


@pytest.mark.parametrize("criterion", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("shift", [0, 0.1])
def test_intervals_cover(criterion, shift):
    rng = np.random.default_rng(0)
    chances = np.full((3, 5, 5), 0.2)
    chances[0, :, :2] += shift, -shift
    group, true, chosen = np.indices(chances.shape).reshape(3, -1)
    covered = 0
    for _ in range(150):
        counts = rng.multinomial(600, chances).ravel()
        report = fk.assess(true, chosen, sensitive_features=group, sample_weight=counts)
        low, high = report.interval(criterion, 0.9, weights_are="frequencies")
        covered += low <= shift <= high
        assert high - low < 0.2
    assert covered >= 135


def result(call):
    try:
        report = call()
    except ValueError:
        return "refused"
    return report.classes, report.confusion_matrix().tolist()


@given(
    st.lists(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=4), min_size=2, max_size=4),
    st.sampled_from([(0, 1, 2, 3), (0, 1, -1, 1), (1, 2, 3, 0), tuple("abcd"), ("a", "b", "A", "b")]),
    st.booleans(),
)
def test_batches_give_what_one_call_gives(batches, labels, has_positive):
    pos_label = labels[1] if has_positive else None

    def columns(rows):
        truth, decisions, groups = np.array(rows).T
        return {"y_true": np.take(labels, truth), "y_pred": np.take(labels, decisions), "sensitive_features": groups}

    def streamed(parts):
        total = sum(fk.GroupMoments(pos_label=pos_label).update(**columns(rows)) for rows in parts)
        return pickle.loads(pickle.dumps(total))

    def at_once(parts):
        return result(lambda: fk.assess(**columns([row for rows in parts for row in rows]), pos_label=pos_label))

    assert result(lambda: streamed(batches).report()) == at_once(batches)
    if pos_label is None and "A" not in labels:
        assert result(lambda: (streamed(batches) - streamed(batches[:1])).report()) == at_once(batches[1:])


@pytest.mark.parametrize("labels", [np.arange(4), NAMES])
@pytest.mark.parametrize("has_positive", [False, True])
def test_partitions_that_lack_classes(labels, has_positive):
    order = np.argsort(np.maximum(TRUTH, DECISIONS), kind="stable")
    rows = {"y_true": labels[TRUTH[order]], "y_pred": labels[DECISIONS[order]], "sensitive_features": GROUPS[order]}
    lazy = {name: da.from_array(column, chunks=100) for name, column in rows.items()}
    pos_label = labels[3] if has_positive else None
    for call in (fk.assess, fk.audit):
        assert_equal(call(**lazy, pos_label=pos_label).to_dict(), call(**rows, pos_label=pos_label).to_dict())
        with pytest.raises(ValueError, match="pos_label"):
            call(**lazy, pos_label=labels.dtype.type(9))


def test_many_models_shortcuts_and_scorers():
    reports = fk.assess_many(TRUTH, {"model": DECISIONS, "constant": 0 * TRUTH}, sensitive_features=GROUPS)
    assert_array_equal(reports["model"].confusion_matrix(), named().confusion_matrix())
    assert reports["constant"].overall("selection_rate").tolist() == [1, 0, 0, 0]
    assert fk.equalized_odds_gap(TRUTH, DECISIONS, sensitive_features=GROUPS) == named().gap("equalized_odds")
    X = np.eye(4)[DECISIONS]
    model = LogisticRegression().fit(X, NAMES[TRUTH])
    rows = {"estimator": model, "X": X, "y": NAMES[TRUTH], "sensitive_features": GROUPS}
    assert fk.gap_scorer("equal_opportunity")(**rows) == -named().gap("equal_opportunity")
    fold = {"X": np.eye(4)[[0, 1, 0, 2]], "y": NAMES[[0, 1, 0, 1]], "sensitive_features": list("aabb")}
    assert fk.gap_scorer("equalized_odds")(model, **fold) == -1
    means = pd.Series(model.predict_proba(X)[:, 3]).groupby(GROUPS).mean()
    assert fk.gap_scorer("mean_score_parity", pos_label="top")(**rows) == pytest.approx(means.min() - means.max())
    with pytest.raises(ValueError, match="pos_label"):
        fk.gap_scorer("mean_score_parity")(**rows)


def test_what_needs_one_class_says_so():
    chances = np.eye(4)[DECISIONS]
    assess = partial(fk.assess, TRUTH, sensitive_features=GROUPS)
    scored = fk.GroupMoments().update([0, 1], y_score=[0.2, 0.4], sensitive_features=[0, 1])
    for call, message in [
        (lambda: assess(chances), "argmax"),
        (lambda: assess(y_score=chances), "pos_label"),
        (lambda: assess(y_score=WEIGHTS), "pos_label"),
        (lambda: scored.update([-1, 1], y_score=[0.2, 0.4], sensitive_features=[0, 1]), "pos_label"),
        (lambda: fk.assess_many(TRUTH, y_score=WEIGHTS, cutoffs=[1], sensitive_features=GROUPS), "pos_label"),
        (lambda: fk.audit(TRUTH, sensitive_features=GROUPS, positive_is_favourable=False), "pos_label"),
        (lambda: named().gap("balanced_accuracy"), "two classes"),
        (lambda: named().decompose(), "of_class"),
        (lambda: named().interval(metrics.accuracy_score), "of_class"),
        (lambda: named().of_class("other"), "not among"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_limits():
    rows = np.arange(128 * 129)
    report = fk.assess(rows % 128, rows % 127, sensitive_features=rows % 3)
    assert report.by_group("recall").shape == (3, 128)
    assert report.gap("equalized_odds") == pytest.approx(1 / 43)
    assert "122 more classes" in str(report)
    with pytest.raises(ValueError, match="limit of 2,097,152"):
        fk.assess(rows % 128, rows % 128, sensitive_features=rows // 128)


def test_an_audit():
    labels = np.array(["<b>", "low", "mid", "top"])
    rows = {"y_true": labels[TRUTH], "y_pred": labels[DECISIONS], "sensitive_features": {"g": GROUPS, "s": STRATA}}
    audit = fk.audit(**rows)
    figures = json.loads(json.dumps(audit.to_dict(), allow_nan=False))
    assert figures["classes"] == audit["g"].classes == labels.tolist()
    alone = fk.audit(**rows, pos_label="top").to_dict()
    assert [own["groups"] for own in figures["sections"] if own["class"] == "top"] == [
        own["groups"] for own in alone["sections"]
    ]
    assert figures["n_pairs"] == 4 * alone["n_pairs"]
    widest = figures["widest_gaps"][0]
    assert (widest["class"], widest["gap"]) == ("top", named().gap("selection_rate"))
    assert "g: the widest gap in selection_rate is in class top" in str(audit)
    for page in (
        audit.to_html(),
        audit["g"]._repr_html_(),
        fk.audit(labels[TRUTH], sensitive_features=GROUPS).to_html(),
    ):
        assert "<b>" not in page and "&lt;b&gt;" in page


def test_plots():
    ax = fk.plot.rates(named(), ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()][2:4] == ["high: 2", "low: 0"]
    assert ax.get_legend().get_texts()[-1].get_text() == "widest gap: class top"
    assert_allclose(ax.containers[1][0].get_xdata().astype(float), named().by_group("selection_rate")[:, 3])
    ax = fk.plot.sampling(TRUTH, np.eye(4)[DECISIONS], range(900), sensitive_features=GROUPS, ax=Figure().subplots())
    assert_array_equal(ax.collections[0].get_offsets()[:, 0], np.where(TRUTH == DECISIONS, 1, -1))
