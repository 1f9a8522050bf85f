"""The peers' benchmarks in bench/. No time is judged here."""

import json
from collections import Counter
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from bench import cases, files
from bench.adapters import fairkernel as ours
from bench.adapters import numpy as baseline
from bench.kernel_calls import checked_call
from bench.methods import Options, headline, reduction
from bench.summary import summary
from fairkernel import kernels

QUICK = Options(quick=True, data=None)


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(cases, "_QUICK_BUDGET", 0.0)


def test_a_run_is_recorded_with_what_failed_or_was_skipped(tmp_path):
    options = Options(quick=True, data=None)
    adapters = {"fairkernel": ours, "numpy": baseline, "broken": SimpleNamespace(reweighing=lambda rows: 1 / 0)}
    assert not list(options.problems("german"))
    files.write(tmp_path, "reweighing", list(cases.run_method("reweighing", adapters, options)), options.skipped)
    own, plain, broken = json.loads((tmp_path / "reweighing.json").read_text())["records"]
    assert max(own["label gap"], plain["label gap"]) < 1e-9 and "ZeroDivisionError" in broken["failure"]
    assert "Skipped german: needs --data" in (tmp_path / "reweighing.md").read_text()


def test_only_a_peers_record_of_the_same_case_on_the_same_machine_is_reused(tmp_path):
    first = list(cases.run_method("reweighing", {"fairkernel": ours, "numpy": baseline}, QUICK))
    files.write(tmp_path, "first", [record | {"seconds": 1234.0} for record in first], {})
    path = tmp_path / "first.json"
    saved = files.reusable_records(path)
    adapters = {"fairkernel": ours, "numpy": SimpleNamespace(reweighing=lambda rows: 1 / 0)}
    own, peer = cases.run_method("reweighing", adapters, QUICK, saved)
    assert "reused" not in own and peer["reused"] and peer["x ours"] == 1234.0 / own["seconds"]
    _, peer = cases.run_method("reweighing", adapters, QUICK, [record | {"rows": 7} for record in saved])
    assert "failure" in peer
    path.write_text(path.read_text().replace('"machine": "', '"machine": "other'))
    with pytest.raises(ValueError, match="another machine"):
        files.reusable_records(path)


def test_the_summary_pairs_each_form_of_ours_with_the_peer_of_its_case():
    def record(case, data, implementation, seconds, fits, error):
        figures = {"train error": error, "test error": 2 * error, "train gap": 0.01, "test gap": 0.02}
        labels = {"case": case, "data": data, "learner": "tree", "implementation": implementation}
        return labels | {"seconds": seconds, "fits": fits} | figures

    rows = summary(
        [
            record(0, "a", "fairkernel", 1, 2, 0.10),
            record(0, "a", "fairkernel_defaults", 4, 2, 0.10),
            record(0, "a", "peer", 2, 8, 0.13),
            record(1, "a", "fairkernel", 1, 1, 0.21),
            record(1, "a", "peer", 8, 9, 0.20),
            {"case": 2, "data": "a", "learner": "tree", "implementation": "fairkernel", "failure": "..."},
            record(2, "a", "peer", 1000, 9, 0.20),
            record(3, "b", "fairkernel", 1, 1, 0.2),
            record(3, "b", "peer", 32, 6, 0.2),
        ]
    )
    found = {(row["ours"], row["data"]): row for row in rows}
    names = "cases", "time ratio", "least", "most", "fits ratio", "mean extra train error", "worst extra test error"
    assert [found["fairkernel", "a"][name] for name in names] == pytest.approx([2, 4, 2, 8, 6, -0.01, 0.02])
    assert found["fairkernel", "all"]["time ratio"] == pytest.approx(8)
    assert found["fairkernel_defaults", "a"]["time ratio"] == pytest.approx(0.5)


def test_the_headline_needs_no_outside_data(monkeypatch):
    settings = []
    monkeypatch.setattr(headline, "cases_of", lambda given, options: settings.extend(given) or [])
    list(headline.cases(QUICK))
    assert Counter(setting.learner for setting in settings) == {"logistic": 16, "tree": 4, "lightgbm": 4}
    assert {setting.source.kind for setting in settings} == {"adult", *reduction.DENSE}


def test_problems_and_learners_can_be_picked():
    options = Options(False, None, only_problems=["counts_20000x13"], only_learners=["tree"])
    picked = list(reduction.cases(options))
    assert [(case.labels["problem"], case.labels["learner"]) for case in picked] == [("counts_20000x13", "tree")] * 4
    train = picked[0].inputs["train"]
    assert train.X.shape == (20_000, 13) and 0.05 < train.y.mean() < 0.15
    np.testing.assert_allclose(train.X.std(axis=0), 1)


@pytest.mark.parametrize("name", kernels.__all__)
def test_every_public_kernel_has_a_benchmark_that_it_accepts(name):
    checked_call(name, 64, 2)


def test_a_kernel_that_refuses_rows_is_not_timed(monkeypatch):
    cell_counts = kernels.cell_counts
    monkeypatch.setattr(kernels, "cell_counts", lambda cells, out: cell_counts(cells + 1, out))  # one cell too high
    with pytest.raises(AssertionError, match=r"cell_counts returned [1-9]"):
        checked_call("cell_counts", 64, 2)


@pytest.mark.parametrize("name", cases.modules("studies"))
def test_every_study_can_be_run(name):
    assert callable(import_module(f"bench.studies.{name}").run)
