"""Records as strict JSON and as Markdown, with what they were measured on."""

import hashlib
import json
import math
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

Record = dict[str, Any]  # one row of a table

_PACKAGES = (
    "fairkernel",
    "numba",
    "numpy",
    "scipy",
    "highspy",
    "scikit-learn",
    "pandas",
    "polars",
    "lightgbm",
    "xgboost",
    "fairlearn",
)
_DIGEST_LENGTH = 8  # enough to tell a few machines apart


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def environment(more_packages: Iterable[str] = ()) -> Record:
    """The hardware, and the versions of those packages that are installed."""
    described: Record = {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "system": platform.system(),
        "machine": hashlib.sha256(platform.node().encode()).hexdigest()[:_DIGEST_LENGTH],  # results get published
        "python": platform.python_version(),
    }
    for package in (*_PACKAGES, *more_packages):
        with suppress(PackageNotFoundError):
            described[package] = version(package)
    return described


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def strict_json(content: Record) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return json.dumps(_plain(content), indent=1, allow_nan=False)


def column_names(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record))


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else " ".join(str(value).split()).replace("|", "\\|")


def markdown(records: list[Record]) -> str:
    columns = column_names(records)
    lines = [columns, ["---"] * len(columns)]
    lines += [[cell(record.get(name)) for name in columns] for record in records]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
