"""A row's columns stay together: whatever the graph and the scheduler, Dask input gives what NumPy input gives."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairkernel as fk

N_ROWS = 1200
N_PARTITIONS = 4
FEATURES = ["u", "v"]
PADDING = [f"padding_{number}" for number in range(12)]  # so wide that Dask batches the files for a narrow read
GROUPS = ["group", "senior"]


@pytest.fixture
def scheduler(request):
    name = getattr(request, "param", "threads")
    if name == "workers":
        request.getfixturevalue("client")
        yield
    else:
        with dask.config.set(scheduler=name, num_workers=4):
            yield


pytestmark = pytest.mark.usefixtures("scheduler")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=N_ROWS)
    y = (rng.random(N_ROWS) < np.where(group, 0.6, 0.2)).astype(int)
    columns = {
        "id": rng.permutation(N_ROWS),
        "tied": rng.integers(40, size=N_ROWS),
        "group": group,
        "senior": (rng.random(N_ROWS) < 0.3).astype(int),
        "y": y,
        "decision": np.where(rng.random(N_ROWS) < 0.9, y, 1 - y),
        "weight": rng.uniform(0.5, 2, N_ROWS),
        "u": rng.normal(2 * y),
        "v": rng.normal(group),
    }
    return pd.DataFrame(columns | {name: rng.random(N_ROWS) for name in PADDING})


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(table, N_PARTITIONS).to_parquet(path, compute_kwargs={"scheduler": "sync"})
    return path


def merged(frame):
    truth = frame[["id", "y", "group"]]
    return frame.drop(columns=["y", "group"]).merge(truth, on="id", broadcast=False)


STEPS = {
    "merge": merged,
    "sort": lambda frame: frame.sort_values("tied"),
    "shuffle": lambda frame: frame.shuffle("tied"),
    "index": lambda frame: frame.set_index("tied", drop=False).rename_axis(None),
    "filter": lambda frame: frame[frame.weight > 0.7],
    "assign": lambda frame: frame.assign(u=frame.u + 1, decision=1 - frame.decision),
    "sample": lambda frame: frame.sample(frac=0.8, random_state=0),
    "repartition": lambda frame: frame.repartition(npartitions=3),
}
SHUFFLING = {"merge", "sort", "shuffle", "index"}


def random_steps(seed):
    # Not "sample": after a shuffle it draws other rows on each run, which leaves nothing to compare with.
    rng = np.random.default_rng(seed)
    steps = [
        rng.choice(sorted(SHUFFLING)),
        *rng.choice(["filter", "assign", "repartition", "shuffle"], 2, replace=False),
    ]
    return "-".join(rng.permutation(steps))


GRAPHS = [
    "parquet",
    "parquet-filter",
    "sample",
    "shuffle",
    "sort",
    "index",
    "merge",
    "parquet-merge-filter",
    *map(random_steps, range(3)),
]
CASES = [(graph, "threads") for graph in GRAPHS]
CASES += [("merge", "sync"), ("parquet", "workers"), ("sort", "workers"), ("parquet-merge-filter", "workers")]
every_case = pytest.mark.parametrize(("graph", "scheduler"), CASES, indirect=["scheduler"])


@pytest.fixture
def frame(graph, scheduler, table, folder):
    steps = graph.split("-")
    result = dd.read_parquet(folder) if steps[0] == "parquet" else dd.from_pandas(table, N_PARTITIONS)
    for step in steps:
        if step != "parquet":
            result = STEPS[step](result)
    return result


def assert_assessed_alike(report, rows):
    expected = fk.assess(
        rows.y.to_numpy(),
        rows.decision.to_numpy(),
        sensitive_features=rows[GROUPS].to_numpy(),
        sample_weight=rows.weight.to_numpy(),
    )
    assert report.groups == expected.groups
    for metric in ("accuracy", "selection_rate", "true_positive_rate"):
        assert_allclose(report.by_stratum(metric), expected.by_stratum(metric), err_msg=metric)


def weights_of(rows):
    return fk.reweigh(rows.y.to_numpy(), sensitive_features=rows[GROUPS].to_numpy())


@every_case
def test_assess(frame):
    groups = {name: frame[name] for name in GROUPS}
    report = fk.assess(frame.y, frame.decision, sensitive_features=groups, sample_weight=frame.weight)
    assert_assessed_alike(report, frame.compute())


@every_case
def test_weights_stay_with_their_rows(graph, frame):
    weights = fk.reweigh(frame.y, sensitive_features=frame[GROUPS])
    assert isinstance(weights, dd.Series if SHUFFLING & set(graph.split("-")) else da.Array)
    assert weights.npartitions == frame.npartitions

    rows = frame.assign(weight=weights).compute()
    assert_allclose(rows.weight, weights_of(rows))
    report = fk.assess(frame.y, frame.decision, sensitive_features=frame[GROUPS], sample_weight=weights)
    assert_assessed_alike(report, rows)

    values, y, groups = dask.compute(weights, frame.y, frame[GROUPS])
    assert_allclose(values, fk.reweigh(y.to_numpy(), sensitive_features=groups.to_numpy()))
    if "sort" not in graph:  # Dask sorts a whole frame afresh to compute it, with ties unlike those of its own columns
        values, rows = dask.compute(weights, frame)
        assert_allclose(values, weights_of(rows))


@pytest.mark.parametrize(
    ("graph", "scheduler"),
    [("parquet", "threads"), ("merge", "threads"), ("sort-filter", "sync"), ("merge", "workers")],
    indirect=["scheduler"],
)
def test_the_reduction(graph, frame):
    columns = FEATURES + PADDING if graph == "parquet" else FEATURES
    rows = frame.compute()
    X = rows[columns]
    there = fk.ExponentiatedGradient(tolerance=0.2).fit(frame[columns], frame.y, sensitive_features=frame.group)
    here = fk.ExponentiatedGradient(tolerance=0.2, validation=None).fit(X, rows.y, sensitive_features=rows.group)
    assert there.error_ == pytest.approx(here.error_, abs=2e-3)
    assert np.mean(abs(there.decision_proba(X) - here.decision_proba(X))) < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_arrays_are_cut_to_match_each_other_and_the_frames(table, folder, seed):
    rng = np.random.default_rng(seed)
    frame = dd.read_parquet(folder)

    def cut_at_random(name):
        edges = np.sort(rng.choice([0, 100, 450, 1000, N_ROWS], N_PARTITIONS - 1))  # some chunks are empty
        return da.from_array(table[name].to_numpy(), (tuple(np.diff([0, *edges, N_ROWS]).tolist()),))

    def of_unknown_length(name):
        array = cut_at_random(name)
        return array[array >= 0]

    # The first seeds give only arrays, in as many chunks each, so that just their lengths tell them apart.
    forms = [cut_at_random, of_unknown_length]
    if seed >= 2:
        forms += [lambda name: frame[name].to_dask_array(), lambda name: frame[name]]
    names = rng.permutation(["y", "decision", "weight", *GROUPS]).tolist()
    lazy = {name: forms[position % len(forms)](name) for position, name in enumerate(names)}
    groups = {name: lazy[name] for name in GROUPS}
    report = fk.assess(lazy["y"], lazy["decision"], sensitive_features=groups, sample_weight=lazy["weight"])
    assert_assessed_alike(report, table)
    assert_allclose(fk.reweigh(lazy["y"], sensitive_features=groups).compute(), weights_of(table))


def test_columns_that_were_read_apart(table, folder):
    narrow = {name: dd.read_parquet(folder, columns=[name])[name] for name in ("y", "decision", "weight")}
    wide = dd.read_parquet(folder).map_partitions(lambda part: part[GROUPS])
    report = fk.assess(narrow["y"], narrow["decision"], sensitive_features=wide, sample_weight=narrow["weight"])
    assert_assessed_alike(report, table)


def test_columns_from_separate_disk_shuffles_are_refused(table):
    plain = dd.from_pandas(table, N_PARTITIONS)
    frame = merged(plain)
    pairs = [
        (frame.y.to_dask_array(), frame.group.to_dask_array()),
        (frame.y, frame.group.to_dask_array(lengths=True)),
        (frame.y, dd.from_dask_array(frame.group.to_dask_array())),
        (frame.y, plain.group),
        (plain.y.shuffle(on_index=True), plain.group.shuffle(on_index=True)),
    ]
    for y, groups in pairs:
        with pytest.raises(ValueError, match=r"same run of a Dask shuffle.*\.persist\(\)"):
            fk.assess(y, y, sensitive_features=groups)


@pytest.mark.parametrize(
    ("remedy", "scheduler"),
    [("persist", "threads"), ("one array", "threads"), ("none needed", "workers")],
    indirect=["scheduler"],
)
def test_arrays_from_a_merge(table, remedy):
    frame = merged(dd.from_pandas(table, N_PARTITIONS))
    names = ["y", "decision", "weight", *GROUPS]
    if remedy == "persist":
        frame = frame.persist()
    if remedy == "one array":
        y, decision, weight, *groups = frame[names].to_dask_array(lengths=True).T
    else:
        y, decision, weight, *groups = (frame[name].to_dask_array() for name in names)
    report = fk.assess(y, decision, sensitive_features=dict(enumerate(groups)), sample_weight=weight)
    assert_assessed_alike(report, table)


def test_a_shuffle_that_only_gives_a_number_is_no_obstacle(table):
    frame = dd.from_pandas(table, N_PARTITIONS)
    weight = frame.weight / frame.groupby("tied").weight.median().max()
    assert_assessed_alike(
        fk.assess(frame.y, frame.decision, sensitive_features=frame[GROUPS], sample_weight=weight), table
    )


def test_the_columns_of_a_partition_go_by_name(table):
    def lazy(first, second):
        halves = [dask.delayed(table[first][:600]), dask.delayed(table[second][600:])]
        return dd.from_delayed(halves, meta=table[first][:0], verify_meta=False)

    frame = lazy(list(table), list(table))
    rows = {"y_true": frame.y, "y_pred": frame.decision, "sample_weight": frame.weight}
    assert_assessed_alike(fk.assess(**rows, sensitive_features=lazy(GROUPS, GROUPS[::-1])), table)
    with pytest.raises(ValueError, match=r"sensitive_features lacks the columns \['senior'\]"):
        fk.assess(**rows, sensitive_features=lazy(GROUPS, ["group", "tied"]))


def test_frames_with_other_partitions_are_refused(table):
    frame = dd.from_pandas(table, N_PARTITIONS)
    with pytest.raises(ValueError, match="y has 4, sensitive_features has 1"):
        fk.reweigh(frame.y, sensitive_features=frame.group.repartition(npartitions=1))


def test_a_result_is_attached_to_some_columns_of_filtered_files(table, folder):
    frame = dd.read_parquet(folder)
    frame = frame[frame.senior == 0]
    weights = fk.reweigh(frame.y, sensitive_features=frame.group)
    rows = frame.assign(own=weights).map_partitions(lambda rows: rows[["id", "own"]]).compute()
    kept = table[table.senior == 0]
    assert rows.id.tolist() == kept.id.tolist()
    np.testing.assert_allclose(rows.own, fk.reweigh(kept.y, sensitive_features=kept.group))
