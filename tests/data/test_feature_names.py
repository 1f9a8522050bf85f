"""A later X must have the columns of the first."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fairkernel as fk
from fairkernel.data.feature_names import FeatureColumns

COLUMNS = {"a": [0.0, 1, 2, 3], "b": [1.0, 0, 5, 2]}
Y = [0, 1, 0, 1]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_influence_refuses_columns_in_another_order(frame):
    influence = fk.LogisticInfluence(frame(COLUMNS), Y)
    with pytest.raises(ValueError, match="column 0 of X is 'b', and was 'a'"):
        influence.loss_gradient(frame(dict(reversed(COLUMNS.items()))), Y)
    with pytest.raises(ValueError, match="X has 1 features, but LogisticInfluence is expecting 2"):
        influence.loss_gradient(np.ones((4, 1)), Y)
    unnamed = np.column_stack(list(COLUMNS.values()))
    assert_allclose(influence.loss_gradient(unnamed, Y), influence.loss_gradient(frame(COLUMNS), Y))


def test_labels_other_than_text_count_only_when_reordered():
    numbered = pd.DataFrame(np.eye(2))
    columns = FeatureColumns.of(numbered)
    columns.check(pd.DataFrame(COLUMNS), "Model")
    columns.check(numbered.set_axis([5, 6], axis=1), "Model")
    with pytest.raises(ValueError, match="column 0 of X is 1, and was 0"):
        columns.check(numbered[[1, 0]], "Model")
