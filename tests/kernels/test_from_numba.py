import gc
import os

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fairkernel import kernels
from fairkernel.kernels._pipeline import Pipeline
from tests.helpers import run_python

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="needs compiled code")


def test_nan_is_still_seen_when_the_first_caller_uses_fastmath():
    @numba.njit(fastmath=True)
    def refused(cells, scores, out):
        return kernels.score_sums(cells, scores, None, out)

    assert refused(np.zeros(2, np.int16), np.array([0.5, np.nan], np.float32), np.zeros((1, 2, 4))) == 1


def test_kernels_accept_strided_and_boolean_arrays(rng):
    table, out = rng.integers(2, size=(500, 3)), np.zeros((2, 2, 4), np.int64)
    assert kernels.group_counts(table[:, 0] == 1, table[:, 1], table[:, 2].astype(np.uint16), out[:, :, ::2]) == 0
    assert_array_equal(out[:, :, ::2].ravel(), np.bincount(table @ [2, 1, 4]))


def test_kernels_run_in_prange_and_allocate_nothing():
    # In its own process, since a parallel loop makes later forks unsafe.
    code = """
        import numba, numpy as np
        from numba.core.runtime import rtsys
        from fairkernel import kernels

        @numba.njit(parallel=True)
        def by_blocks(y, groups, out):
            for block in numba.prange(len(out)):
                kernels.group_counts(y[block], y[block], groups[block], out[block])

        y, out = np.ones((4, 1000), np.int64), np.zeros((4, 2, 2, 2), np.int64)
        by_blocks(y, y, out)
        assert out[:, 1, 1, 1].tolist() == [1000] * 4

        @numba.njit
        def repeat(times, codes, values, X, counts, marks, table, other, work):
            for _ in range(times):
                kernels.group_counts(codes, codes, codes, counts)
                kernels.cell_sums(codes, values, None, work[0])
                kernels.logistic_gradient(X, values, work[1], work[2], work[3], other[0])
                kernels.influence_scores(X, values, table, work[:2])
                kernels.mark_nearest(codes, values, codes[:2], work[0], marks, other[:, :2])
                kernels.expgrad_step(table, table, 0.1, 1.0, codes, work, table)

        arrays = np.zeros(4, int), np.ones(4), np.ones((4, 3)), out[0], np.zeros(4, "u1")
        arrays += np.zeros((2, 4)), np.zeros((2, 5)), np.zeros((4, 4))

        def allocations(times):
            before = rtsys.get_allocation_stats().alloc
            repeat(times, *arrays)
            return rtsys.get_allocation_stats().alloc - before

        allocations(1)
        print(allocations(100) - allocations(1))
    """
    assert run_python(code, env=os.environ | {"NUMBA_NRT_STATS": "1"}) == "0"


def test_compiling_leaves_the_collector_as_it_was():
    try:
        for switch, expected in ((gc.disable, False), (gc.enable, True)):
            switch()
            compiled = numba.njit(pipeline_class=Pipeline)(lambda rows: rows[1] if isinstance(rows, tuple) else rows)
            assert (compiled((1, 2)), compiled(3)) == (2, 3)
            assert gc.isenabled() == expected
    finally:
        gc.enable()
