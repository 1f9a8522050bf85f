import pickle
import pickletools
from itertools import combinations

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairkernel as fk

pytestmark = pytest.mark.filterwarnings("error::fairkernel.FairnessWarning")

KINDS = {
    "normal": lambda z: z,
    "probability": lambda z: 1 / (1 + np.exp(-z)),
    "saturated": lambda z: 1 / (1 + np.exp(-30 * z)),
    "heavy tails": lambda z: np.sinh(4 * z),
    "deciles": lambda z: np.clip(np.rint(2 * z + 4), 1, 10).astype(int),
    "mass at zero": lambda z: np.maximum(z - 1, 0),
    "two values": lambda z: z > 1,
    "leaves": lambda z: np.tanh(np.rint(8 * z) / 8) / 3,
}


def sample(kind="normal", n_rows=30_000, seed=0, shares=(0.5, 0.3, 0.2)):
    rng = np.random.default_rng(seed)
    groups = rng.choice(len(shares), n_rows, p=shares)
    return KINDS[kind](rng.normal(0.5 * groups, 1 + 0.2 * groups)), groups


def distance(scores, groups):
    pairs = combinations((scores[groups == group] for group in np.unique(groups)), 2)
    return max(ks_2samp(*pair, method="asymp").statistic for pair in pairs)


def fit(scores, groups, sample_weight=None, **settings):
    return fk.ScoreRepair(**settings).fit(scores, sensitive_features=groups, sample_weight=sample_weight)


@pytest.mark.parametrize("kind", KINDS)
def test_every_cutoff_is_fair_and_order_and_range_are_kept(kind):
    scores, groups = sample(kind)
    model = fit(scores, groups)
    assert distance(scores * 1.0, groups) > 0.3
    assert distance(model.transform(scores, sensitive_features=groups), groups) < 0.004
    new, groups = sample(kind, seed=1)
    for row_ids in (None, np.arange(len(new))):
        repaired = model.transform(new, sensitive_features=groups, row_ids=row_ids)
        assert distance(repaired, groups) < 0.04  # 1.63 * sqrt(2 / 6000 + 2 / 9000) is noise's 99th percentile
        assert min(new.min(), scores.min()) <= repaired.min() and repaired.max() <= max(new.max(), scores.max())
        order = np.lexsort((repaired, new, groups))
        assert (np.diff(repaired[order])[np.diff(groups[order]) == 0] >= 0).all()


def test_normal_groups_go_to_their_known_barycentre():
    scores, groups = sample(n_rows=300_000)  # enough for several threads
    repaired = fk.ScoreRepair().fit_transform(scores, sensitive_features=groups)
    expected = 0.35 + 1.14 * (scores - 0.5 * groups) / (1 + 0.2 * groups)
    assert np.sqrt(np.mean((repaired - expected) ** 2)) < 0.01
    assert repaired.mean() == pytest.approx(scores.mean(), abs=1e-4)
    with fk.thread_limit(1):
        assert_array_equal(fk.ScoreRepair().fit_transform(scores, sensitive_features=groups), repaired)


@pytest.mark.parametrize("kind", ["normal", "heavy tails", "deciles", "small blocks"])
def test_large_inputs_get_the_exact_quantiles(kind):
    scores, groups = sample("normal" if kind == "small blocks" else kind, 270_000)
    scores = scores.round(3) if kind == "small blocks" else scores
    for weights in (None, np.ones(len(scores))):
        model = fit(scores, groups, weights)
        expected = [np.quantile(scores[groups == group], model.levels_, method="weibull") for group in range(3)]
        assert_allclose(model.quantiles_[0], expected, rtol=1e-7, atol=1e-9)


def test_groups_of_one_size_meet_at_the_mean_of_their_sorted_scores():
    scores = np.sort(np.random.default_rng(0).lognormal(size=(2, 63)) * [[1], [3]])
    repaired = fk.ScoreRepair().fit_transform(scores.ravel(), sensitive_features=np.repeat(["a", "b"], 63))
    assert_allclose(repaired, np.tile(scores.mean(axis=0), 2))


def test_strength_goes_that_part_of_the_way():
    scores, groups = sample("deciles", 2000)
    model = fit(scores, groups)
    full = model.transform(scores, sensitive_features=groups)
    for strength in (0, 0.3):
        repaired = model.set_params(strength=strength).transform(scores, sensitive_features=groups)
        assert_allclose(repaired, scores + strength * (full - scores))


def test_scores_beyond_the_fitted_range_keep_their_order_and_their_bounds():
    scores, groups = sample("probability", 300)
    model = fit(scores, groups)
    grid = np.linspace(0, 1, 2001)
    for group in range(3):
        repaired = model.transform(grid, sensitive_features=np.full(len(grid), group))
        assert (np.diff(repaired) > 0).all() and repaired[0] >= 0 and repaired[-1] <= 1
        assert np.diff(repaired).max() < 0.05
        assert_allclose(model.transform([-1e3, 1e3], sensitive_features=[group] * 2), [-1e3, 1e3], atol=1)


def test_an_outlier_moves_only_the_rows_of_its_own_rank():
    scores, groups = sample(n_rows=100_000)
    scores[0] = 1e9
    repaired = fk.ScoreRepair().fit_transform(scores, sensitive_features=groups)
    for group in range(3):  # only the ranks above the second highest of the outlier's group can feel it
        assert 0 < (repaired[groups == group] > 10).mean() <= 2 / (groups == groups[0]).sum()


def test_a_small_group_gets_a_warning_and_is_not_sent_to_the_extremes():
    scores, groups = sample("heavy tails")
    groups[:5] = 3
    with pytest.warns(fk.FairnessWarning, match="fewer than 30 rows in group 3"):
        model = fit(scores, groups)
    repaired = model.transform(np.sort(scores[:5]), sensitive_features=groups[:5])
    assert_allclose(
        [(model.targets_[0] < value) @ np.gradient(model.levels_) for value in repaired],
        np.arange(1, 6) / 6,
        atol=0.003,
    )


def test_one_group_stays_as_it_is():
    scores, _ = sample("deciles", 500)
    with pytest.warns(fk.FairnessWarning, match="only one group"):
        model = fit(scores, np.zeros(500, int))
    assert_array_equal(model.transform(scores[:9], sensitive_features=[0] * 9), scores[:9])


def test_a_small_call_on_tied_scores_needs_ids_and_then_agrees_with_any_batch():
    scores, groups = sample("deciles", 5000)
    model = fit(scores, groups)
    with pytest.raises(ValueError, match="Pass row_ids"):
        model.transform([4], sensitive_features=[0])
    ids = [f"person {row}" for row in range(len(scores))]
    together = model.transform(scores, sensitive_features=groups, row_ids=ids)
    alone = [model.transform(scores[[i]], sensitive_features=groups[[i]], row_ids=[ids[i]])[0] for i in range(50)]
    assert_array_equal(alone, together[:50])
    other = fit(scores, groups, random_state=1).transform(scores, sensitive_features=groups, row_ids=ids)
    assert (other != together).mean() > 0.1


def test_a_row_with_a_score_of_its_own_needs_no_id():
    scores, groups = sample("mass at zero", 1000)
    model = fit(scores, groups)
    rows = np.flatnonzero(scores)[:40]
    alone = [model.transform(scores[[row]], sensitive_features=groups[[row]])[0] for row in rows]
    assert_array_equal(alone, model.transform(scores, sensitive_features=groups)[rows])


@pytest.mark.parametrize("kind", ["deciles", "mass at zero", "two values"])
def test_batches_without_ids_are_fair_to_a_rare_group(kind):
    scores, groups = sample(kind, 100_000, shares=(0.02, 0.49, 0.49))
    model = fit(scores, groups)
    batches = zip(scores.reshape(-1, 100), groups.reshape(-1, 100), strict=True)
    repaired = np.concatenate([model.transform(own, sensitive_features=labels) for own, labels in batches])
    assert distance(repaired, groups) < 0.037  # noise's 99th percentile with 2,000 rows


def test_kept_ties_stay_together_with_a_warning():
    scores, groups = sample("deciles", 3000)
    with pytest.warns(fk.FairnessWarning, match="some cut-offs will be unfair"):
        model = fit(scores, groups, ties="keep")
    repaired = model.transform(scores, sensitive_features=groups)
    assert len(set(zip(groups, scores, repaired, strict=True))) == len(set(zip(groups, scores, strict=True)))
    assert model.transform(scores[:1], sensitive_features=groups[:1]) == repaired[0]
    fit(*sample(), ties="keep")


@pytest.mark.parametrize("fitted, given", [("f4", "f8"), ("f8", "f4")])
def test_blocks_are_found_after_a_trip_through_float32(fitted, given):
    scores, groups = sample("leaves")
    repaired = fit(scores.astype(fitted), groups).transform(scores.astype(given), sensitive_features=groups)
    assert distance(repaired, groups) < 0.004


def test_scores_close_to_a_block_keep_their_order():
    groups = np.arange(200) % 2
    scores = np.where(np.arange(200) < 100 + 50 * groups, np.linspace(0.1, 0.9, 200), 1.0)
    repaired = fit(scores, groups).transform(1 - np.logspace(-6, -12, 50), sensitive_features=[0] * 50)
    assert (np.diff(repaired) > 0).all()


@pytest.mark.parametrize("kind", ["normal", "deciles", "mass at zero"])
def test_frequencies_are_repeated_rows_and_the_order_of_rows_is_irrelevant(kind):
    scores, groups = sample(kind, 1500)
    rng = np.random.default_rng(1)
    weights, order = rng.integers(4, size=1500), rng.permutation(1500)
    rows = {"sensitive_features": groups, "row_ids": np.arange(1500)}
    repeated = fit(scores.repeat(weights), groups.repeat(weights))
    assert_allclose(
        fit(scores, groups, weights, weights_are="frequencies").transform(scores, **rows),
        repeated.transform(scores, **rows),
        atol=1e-9,
    )
    for own in (None, rng.random(1500)):
        shuffled = fit(scores[order], groups[order], None if own is None else own[order])
        assert_allclose(shuffled.quantiles_, fit(scores, groups, own).quantiles_, atol=1e-9)
    assert_allclose(fit(scores, groups, np.full(1500, 0.25)).quantiles_, fit(scores, groups).quantiles_, atol=1e-9)
    results = [repeated.transform(scores[rows], sensitive_features=groups[rows]) for rows in (order, slice(None))]
    assert_array_equal(*np.sort(results))


@pytest.mark.parametrize("kind", ["normal", "deciles"])
def test_sampling_weights_undo_a_biased_sample(kind):
    scores, groups = sample(kind, 60_000)
    chances = np.where((groups == 0) & (scores > np.median(scores)), 0.3, 0.9)
    seen = np.random.default_rng(2).random(len(scores)) < chances
    model = fit(scores[seen], groups[seen], 1 / chances[seen])
    assert distance(model.transform(scores, sensitive_features=groups), groups) < 0.015


def test_each_stratum_is_repaired_alone():
    scores, groups = sample(n_rows=3000)
    strata = np.where((groups < 2) & (np.arange(3000) % 2 == 0), "north", "south")
    model = fk.ScoreRepair()
    repaired = model.fit_transform(scores, sensitive_features=groups, control_features=strata)
    for own in (strata == "north", strata == "south"):
        assert_allclose(repaired[own], fk.ScoreRepair().fit_transform(scores[own], sensitive_features=groups[own]))
    with pytest.raises(ValueError, match="group 2 in stratum 'north', which fit did not see"):
        model.transform([0.0], sensitive_features=[2], control_features=["north"])
    with pytest.raises(ValueError, match="control_features must be given"):
        model.transform([0.0], sensitive_features=[2])


def test_containers_and_several_columns_give_the_same_result():
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    scores, groups = sample("deciles", 600)
    expected = fk.ScoreRepair().fit_transform(scores, sensitive_features=groups)
    names = np.array(["a", "b", "c"])[groups].tolist()
    for container in (list, pd.Series, pl.Series, pa.array):
        repaired = fk.ScoreRepair().fit_transform(container(scores.tolist()), sensitive_features=container(names))
        assert_array_equal(repaired, expected)
    renamed = np.array(["z", "b", "a"])[groups]
    assert_allclose(fk.ScoreRepair().fit_transform(scores, sensitive_features=renamed), expected)
    frame = pd.DataFrame({"first": groups // 2, "second": groups % 2})
    assert_array_equal(fit(scores, frame).transform(scores, sensitive_features=frame[["second", "first"]]), expected)


def test_rows_without_a_group_keep_their_scores():
    scores, groups = sample(n_rows=900)
    labels = [None if group == 1 else group for group in groups.tolist()]
    repaired = fk.ScoreRepair(missing_groups="unknown").fit_transform(scores, sensitive_features=labels)
    known = groups != 1
    assert_array_equal(repaired[~known], scores[~known])
    assert_array_equal(repaired[known], fk.ScoreRepair().fit_transform(scores[known], sensitive_features=groups[known]))
    with pytest.raises(ValueError, match="missing value"):
        fit(scores, labels)
    with pytest.raises(ValueError, match="missing in every row"):
        fit([1, 2], [None, None], missing_groups="unknown")


@pytest.mark.parametrize(
    "scores, groups, message",
    [
        ([0, np.nan], [0, 1], "scores has a missing value .* row 1"),
        ([np.inf, 0], [0, 1], "scores is infinite at row 0"),
        ([[0, 1], [1, 0]], [0, 1], "scores must be one column"),
        (["low", "high"], [0, 1], "scores must hold one real number"),
        ([0, 1], [0], "Lengths differ"),
        ([], [], "no rows"),
        ([0, 1], None, "needs sensitive_features"),
    ],
)
def test_bad_rows_are_refused(scores, groups, message):
    model = fit(*sample(n_rows=300))
    for method in (model.fit, model.transform):
        with pytest.raises((ValueError, TypeError), match=message):
            method(scores, sensitive_features=groups)


def test_bad_settings_and_sizes_are_refused():
    scores, groups = sample(n_rows=300)
    for name, value in {"strength": 1.5, "ties": "first", "random_state": -1, "missing_groups": "drop"}.items():
        with pytest.raises(ValueError, match=name):
            fit(scores, groups, **{name: value})
    with pytest.raises(ValueError, match="at most 20,000"):
        fit(np.zeros(20_001), np.arange(20_001))
    with pytest.raises(ValueError, match="Rescale"):
        fit([-1e308, 1e308], [0, 0])
    with pytest.raises(ValueError, match="group 7, which fit did not see"):
        fit(scores, groups).transform([0.0], sensitive_features=[7])
    with pytest.raises(ValueError, match="row_ids has a missing value"):
        fit(scores, groups).transform([0.0], sensitive_features=[0], row_ids=[None])


def test_it_is_a_scikit_learn_transformer():
    scores, groups = sample(n_rows=600)
    model = clone(fk.ScoreRepair(0.5))
    with pytest.raises(NotFittedError):
        model.transform(scores, sensitive_features=groups)
    rows = {"sensitive_features": groups, "row_ids": np.arange(600)}
    expected = StandardScaler().fit_transform(model.fit_transform(scores[:, None], **rows))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(model), StandardScaler())
        assert_allclose(pipeline.fit_transform(scores[:, None], **rows), expected)
        assert_allclose(pipeline.transform(scores[:, None], **rows), expected)


def test_a_pickle_is_small_public_and_gives_the_same_scores():
    scores, groups = sample("deciles", 100_000)
    model = fit(scores, groups, random_state=None)
    stored = pickle.dumps(model)
    assert len(stored) < 70_000
    assert not [text for _, text, _ in pickletools.genops(stored) if str(text).startswith("fairkernel.")]
    assert_array_equal(*(each.transform(scores, sensitive_features=groups) for each in (model, pickle.loads(stored))))


@pytest.mark.parametrize("kind, is_weighted", [("heavy tails", False), ("deciles", False), ("mass at zero", True)])
def test_dask_agrees_with_memory(kind, is_weighted):
    da = pytest.importorskip("dask.array")
    scores, groups = sample(kind, 60_000)
    order = groups.argsort()  # so that the partitions differ in their groups
    scores, groups, ids = scores[order], groups[order], np.arange(60_000)
    weights = np.random.default_rng(0).random(60_000) * (ids > 16_000) if is_weighted else None

    def lazy(column):
        return None if column is None else da.from_array(column, chunks=16_000)

    model = fit(lazy(scores), lazy(groups), lazy(weights))
    expected = fit(scores, groups, weights)
    assert_allclose(model.sizes_, expected.sizes_)
    assert (model.quantiles_[..., 1:] >= expected.quantiles_[..., :-1]).all()  # within one level
    assert (model.quantiles_[..., :-1] <= expected.quantiles_[..., 1:]).all()
    repaired = model.transform(lazy(scores), sensitive_features=lazy(groups), row_ids=lazy(ids))
    in_memory = model.transform(scores, sensitive_features=groups, row_ids=ids)
    model.set_params(strength=0)
    assert_array_equal(repaired.compute(), in_memory)


def test_a_dask_frame_is_repaired_lazily():
    dd, pd = map(pytest.importorskip, ("dask.dataframe", "pandas"))
    scores, groups = sample("deciles")
    frame = dd.from_pandas(pd.DataFrame({"score": scores, "group": np.array(["a", "b", "c"])[groups]}), npartitions=3)
    repaired = fk.ScoreRepair().fit_transform(frame["score"], sensitive_features=frame["group"])
    assert distance(np.asarray(repaired.compute()), groups) < 0.005
