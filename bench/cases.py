"""Runs each case of a method through every adapter that offers the method."""

import pkgutil
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from threadpoolctl import threadpool_limits

from bench.methods import Case, Options, Tuning
from bench.summary import is_ours
from fairkernel.bench import measure
from fairkernel.bench.report import Record
from fairkernel.bench.runner import attempt

_BUDGET = 1.0  # seconds for the runs behind one median
_QUICK_BUDGET = 0.3
_TUNING_SHARE = 0.05  # of the budget, for each thread setting that is tried
_LONG_RUN = 2.0  # seconds; such a run is steady enough to be made once
_LONG_TRIAL = 5.0  # seconds; the first thread setting is not tried again after so long a run


def modules(package: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(import_module(f"bench.{package}").__path__)]


def load_adapters() -> tuple[dict[str, ModuleType], dict[str, str]]:
    """The adapters that import, ours first, and the reason for each that does not."""
    adapters, skipped = {}, {}
    for name in sorted(modules("adapters"), key=lambda name: (not is_ours(name), name)):
        try:
            adapters[name] = import_module(f"bench.adapters.{name}")
        except ImportError as error:
            skipped[name] = str(error)
    return adapters, skipped


def _fastest_threads(call: Callable[[], Any], budget: float) -> Tuning:
    """BLAS and OpenMP threads help some problems and ruin others, so both settings are tried."""
    times: dict[int | None, float] = {}
    for threads in (1, None, 1):  # the first run also warms up
        if times.get(threads, 0) < _LONG_TRIAL:
            with threadpool_limits(threads):
                times[threads] = statistics.median(measure.repeated(call, _TUNING_SHARE * budget))
    return Tuning(min(times, key=times.get), {}, {})


@dataclass
class _Timer:
    budget: float
    tunings: dict[tuple[str, Any], Tuning] = field(default_factory=dict)
    warm: set[tuple[str, Any]] = field(default_factory=set)

    def figures(self, title: str, adapt: Callable[..., Callable[[], Any]], case: Case) -> Record:
        key = title, case.family
        if key not in self.tunings:
            self.tunings[key] = case.tune(title) or _fastest_threads(adapt(**case.inputs), self.budget)
        tuning = self.tunings[key]
        call = adapt(**case.inputs | tuning.inputs)
        with threadpool_limits(tuning.threads):
            if is_ours(title) and (title, case.labels.get("learner")) not in self.warm:
                call()  # it loads the kernels, which tuning by a plain fit does not
                self.warm.add((title, case.labels.get("learner")))
            result, first, peak_mb = measure.once(call)
            times = [first] if first > _LONG_RUN else measure.repeated(call, self.budget, [first])
            figures = {"seconds": statistics.median(times), "runs": len(times), "threads": tuning.threads or "all"}
            return figures | tuning.labels | {"peak MB": peak_mb} | case.quality(result)


def _saved_record(saved: Sequence[Record], labels: Record) -> Record | None:
    return next((record for record in saved if "seconds" in record and labels.items() <= record.items()), None)


def run_method(
    name: str, adapters: dict[str, ModuleType], options: Options, saved: Sequence[Record] = ()
) -> Iterator[Record]:
    """A peer that has a record of the same case in `saved` is not run again."""
    module = import_module(f"bench.methods.{name}")
    function = getattr(module, "SELECTS_FROM", name)
    timer = _Timer(_QUICK_BUDGET if options.quick else _BUDGET)
    for number, case in enumerate(module.cases(options)):
        our_seconds = None
        for title, adapter in adapters.items():
            if not hasattr(adapter, function) or title in case.leave_out:
                continue
            labels = case.labels | {"implementation": title}
            if not is_ours(title) and (earlier := _saved_record(saved, labels)):
                record = earlier | {"reused": True}
                record.pop("x ours", None)
            else:
                record = labels | attempt(partial(timer.figures, title, getattr(adapter, function), case))
            if title == "fairkernel":
                our_seconds = record.get("seconds")
            if our_seconds and "seconds" in record:
                record["x ours"] = record["seconds"] / our_seconds
            yield record | {"case": number}
