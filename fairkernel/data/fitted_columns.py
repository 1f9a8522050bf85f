"""The fitted attributes that say which columns X has."""

from typing import Any

import numpy as np

from fairkernel.data.feature_names import FeatureColumns


def record_columns(model: Any, columns: FeatureColumns) -> None:
    """As in scikit-learn, an attribute is absent where X did not tell."""
    for name in ("n_features_in_", "feature_names_in_", "column_labels_"):
        vars(model).pop(name, None)
    if columns.count is not None:
        model.n_features_in_ = columns.count
    if columns.names and all(isinstance(name, str) for name in columns.names):
        model.feature_names_in_ = np.array(columns.names, object)
    elif columns.names:  # scikit-learn keeps text names only
        model.column_labels_ = tuple(columns.names)


def fitted_columns(model: Any) -> FeatureColumns:
    fitted = vars(model)
    names = fitted.get("feature_names_in_", fitted.get("column_labels_"))
    return FeatureColumns(fitted.get("n_features_in_"), None if names is None else tuple(names))
