"""Everything that differs between the supported releases of other libraries.

Nothing here imports a library. Beyond the floors, each check looks for the feature and not for a version number.
"""

import re
import sys
from typing import Any

import numpy as np

from fairkernel.support.arguments import number

FLOORS = {"dask": "2025.5.1", "lightgbm": "4.4", "xgboost": "2.1.4"}  # as in pyproject.toml


def require_supported(library: str) -> None:
    """For an optional library that the user has imported. Unless they named its extra, pip has not seen the floor."""
    floor = FLOORS[library]
    found = getattr(sys.modules.get(library), "__version__", "")
    if () < _release(found) < _release(floor):
        raise ImportError(
            f"fairkernel needs {library} {floor} or later; found {found}. Upgrade it with pip install -U {library}"
        )


def _release(version: str) -> tuple[int, ...]:
    """Empty for a build that has no release number."""
    numbers = re.match(r"\d+(\.\d+)+", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def inverse_strength(estimator: Any) -> Any:
    """From scikit-learn 1.10 the strength is alpha = 1 / C. It refuses both at once, and is left to say so."""
    C = getattr(estimator, "C", "deprecated")
    alpha = getattr(estimator, "alpha", 1.0)
    if C != "deprecated":
        return C if alpha == 1 else None
    return 1 / alpha if number("alpha", alpha, 0) else np.inf


def polars_category_labels(column: Any, physical: Any) -> list[Any]:
    """The labels behind the `physical` codes of a Categorical column. Older polars has no `cat.to`."""
    if hasattr(physical.cat, "to"):
        return list(physical.cat.to(column.dtype, strict=False))
    return list(column.cat.get_categories().gather(physical))
