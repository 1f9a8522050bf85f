"""Everything that differs between the supported releases of other libraries.

Each check looks for the feature and not for a version number, so nothing here imports the library.
"""

from typing import Any

import numpy as np

from fairkernel.support.arguments import number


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
