"""Timestamps in sparse Dask partitions."""

import dask
import dask.array as da
import pytest
from scipy.sparse import csr_matrix

import fairkernel as fk
from tests.linear.test_timestamps import GROUPS, Y, each_time

pytestmark = pytest.mark.filterwarnings(
    "ignore::fairkernel.FairnessWarning", "error:The logistic solver did not converge"
)


@each_time
def test_sparse_partitions_give_the_model_of_memory(times):
    X, y, groups = (da.from_array(values, (400, *values.shape[1:])) for values in (times.X, Y, GROUPS))
    model = fk.ExponentiatedGradient(validation=None)
    with dask.config.set(scheduler="synchronous"):
        error = model.fit(X.map_blocks(csr_matrix), y, sensitive_features=groups).error_
    assert error == pytest.approx(model.fit(times.X, Y, sensitive_features=GROUPS).error_, abs=1e-6)
