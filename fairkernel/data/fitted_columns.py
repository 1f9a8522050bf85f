"""The fitted attributes that say which columns X has."""

from typing import Any

import numpy as np

from fairkernel.data.feature_names import FeatureColumns


def describe_columns(X: Any) -> dict[str, Any]:
    columns = FeatureColumns.of(X)
    described: dict[str, Any] = {}
    if columns.count is not None:
        described["n_features_in_"] = columns.count
    if columns.names and all(isinstance(name, str) for name in columns.names):
        described["feature_names_in_"] = np.array(columns.names, object)
    elif columns.names:  # scikit-learn keeps text names only
        described["column_labels_"] = tuple(columns.names)
    return described


def fitted_columns(model: Any) -> FeatureColumns:
    fitted = vars(model)
    names = fitted.get("feature_names_in_", fitted.get("column_labels_"))
    return FeatureColumns(fitted.get("n_features_in_"), None if names is None else tuple(names))
