"""The harness itself. No time is judged here."""

import json
from types import SimpleNamespace

from bench import report, runner
from bench.kernel_calls import kernel_calls
from bench.methods import Options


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


def test_every_public_kernel_has_a_benchmark_that_it_accepts():
    for name, (kernel, arguments) in kernel_calls(64, 2).items():
        status = kernel(*arguments)
        assert (
            status >= 0 if name in ("split_by_bracket", "copy_counts", "repeat_rows", "expgrad_pool") else status == 0
        )
