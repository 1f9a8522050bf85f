"""Runs each case of a method through every adapter that offers the method."""

import pkgutil
import statistics
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from threadpoolctl import threadpool_limits

from bench import measure
from bench.methods import Case, Options

Record = dict[str, Any]


def modules(package: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(import_module(f"bench.{package}").__path__)]


def load_adapters() -> tuple[dict[str, ModuleType], dict[str, str]]:
    """The adapters that import, ours first, and the reason for each that does not."""
    adapters, skipped = {}, {}
    for name in sorted(modules("adapters"), key=lambda name: name != "fairkernel"):
        try:
            adapters[name] = import_module(f"bench.adapters.{name}")
        except ImportError as error:
            skipped[name] = str(error)
    return adapters, skipped


def _measure(call: Any, case: Case, threads: dict[Any, int | None], key: Any, budget: float) -> Record:
    if key not in threads:  # BLAS and OpenMP threads help some problems and ruin others, so try both
        times = {}
        for setting in (1, None, 1):  # the first run also warms up
            with threadpool_limits(setting):
                if not (setting == 1 and times.get(1, 0) > 5):
                    times[setting] = statistics.median(measure.repeated(call, budget / 20))
        threads[key] = min(times, key=times.get)
    with threadpool_limits(threads[key]):
        result, first, memory = measure.once(call)
        times = measure.repeated(call, budget, [first])
        figures = {
            "seconds": statistics.median(times),
            "runs": len(times),
            "threads": threads[key] or "all",
            "peak MB": memory,
        }
        return figures | case.quality(result)


def run_method(name: str, adapters: dict[str, ModuleType], options: Options) -> Iterator[Record]:
    threads: dict[Any, int | None] = {}
    for case in import_module(f"bench.methods.{name}").cases(options):
        ours = None
        for title, adapter in adapters.items():
            if not hasattr(adapter, name) or title in case.leave_out:
                continue
            record = case.labels | {"implementation": title}
            try:
                call = getattr(adapter, name)(**case.inputs)
                record |= _measure(call, case, threads, (title, case.family), 0.3 if options.quick else 1.0)
            except Exception as error:
                if title == "fairkernel":
                    raise
                yield record | {"note": f"failed: {type(error).__name__}: {error}"[:120]}
                continue
            ours = ours or record
            yield record | {"x ours": record["seconds"] / ours["seconds"]}
