"""The harness itself. No time is judged here."""

import json
from types import SimpleNamespace

import pytest

from bench import report, runner
from bench.kernel_calls import checked_call
from bench.methods import Options
from fairkernel import kernels


def test_a_run_is_recorded_with_what_failed_or_was_skipped(tmp_path):
    adapters, options = runner.load_adapters()[0], Options(quick=True, data=None)
    chosen = {name: adapters[name] for name in ("fairkernel", "numpy")} | {
        "broken": SimpleNamespace(reweighing=lambda rows: 1 / 0)
    }
    assert not list(options.problems("german"))
    report.write(tmp_path, "reweighing", list(runner.run_method("reweighing", chosen, options)), options.skipped)
    ours, baseline, broken = json.loads((tmp_path / "reweighing.json").read_text())["records"]
    assert max(ours["label gap"], baseline["label gap"]) < 1e-9 and "ZeroDivisionError" in broken["note"]
    assert "Skipped german: needs --data" in (tmp_path / "reweighing.md").read_text()


@pytest.mark.parametrize("name", kernels.__all__)
def test_every_public_kernel_has_a_benchmark_that_it_accepts(name):
    checked_call(name, 64, 2)


def test_a_kernel_that_refuses_rows_is_not_timed(monkeypatch):
    cell_counts = kernels.cell_counts
    monkeypatch.setattr(kernels, "cell_counts", lambda cells, out: cell_counts(cells + 1, out))  # one cell too high
    with pytest.raises(AssertionError, match=r"cell_counts returned [1-9]"):
        checked_call("cell_counts", 64, 2)
