"""Weights are sampling weights everywhere, unless they are said to be frequencies."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fairkernel as fk

N_ROWS = 400
RNG = np.random.default_rng(0)
GROUPS = RNG.integers(2, size=N_ROWS)
SCORES = RNG.random(N_ROWS) + 0.3 * GROUPS
TRUTH = RNG.random(N_ROWS) < SCORES
COUNTS = RNG.integers(1, 9, N_ROWS)


def interval(weights, **meaning):
    return fk.assess(TRUTH, sensitive_features=GROUPS, sample_weight=weights).interval("base_rate", **meaning)


def streamed(weights, **meaning):
    moments = fk.GroupMoments().update(TRUTH, sensitive_features=GROUPS, sample_weight=weights)
    return moments.report().group_intervals("base_rate", **meaning)


def slices(weights, **meaning):
    return fk.worst_slices(TRUTH, None, GROUPS, metric="base_rate", sample_weight=weights, **meaning)[0].p_value


def repair(weights, **meaning):
    return fk.ScoreRepair(**meaning).fit(SCORES, sensitive_features=GROUPS, sample_weight=weights).quantiles_


def fit(weights, **meaning):
    model = fk.FairPostprocessor("precomputed", **meaning).fit(
        SCORES, TRUTH, sensitive_features=GROUPS, sample_weight=weights
    )
    return model.violation_interval_


@pytest.mark.parametrize("call", [interval, streamed, slices, repair, fit])
def test_whole_weights_are_sampling_weights(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        unsaid = call(COUNTS)
    assert any('weights_are="frequencies"' in str(each.message) for each in caught) == (call is not fit)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*weights_are")
        assert_allclose(unsaid, call(COUNTS, weights_are="sampling"))
        assert_allclose(unsaid, call(COUNTS / 16), atol=1e-12)
        assert not np.allclose(unsaid, call(COUNTS, weights_are="frequencies"), atol=0)
        assert_allclose(call(COUNTS > 1), call(COUNTS > 1, weights_are="frequencies"))
    with pytest.raises(ValueError, match="weights_are"):
        call(COUNTS, weights_are="counts")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_slices_of_a_table_of_counts_are_those_of_its_rows(n_classes):
    rng = np.random.default_rng(1)
    features = {"age": rng.integers(18, 80, 300) * 1.0, "region": rng.choice(list("abcdefghijkl"), 300)}
    features["age"][:10] = np.nan
    truth, decisions = rng.integers(n_classes, size=(2, 300))
    counts = rng.integers(0, 30, 300) * np.where((features["age"] > 60) & (truth != decisions), 4, 1)
    found = fk.worst_slices(truth, decisions, features, sample_weight=counts, weights_are="frequencies")
    rows = {name: column.repeat(counts) for name, column in features.items()}
    assert found == fk.worst_slices(truth.repeat(counts), decisions.repeat(counts), rows, row_ids=range(counts.sum()))
    assert found[0].p_value < 1e-10


@pytest.mark.parametrize("scale", [1, 10**4, 10**9])
def test_a_table_of_few_rows_and_large_counts(scale):
    counts = scale * np.array([3000, 7000, 1000, 9000])
    (found,) = fk.worst_slices([0] * 4, [1, 0, 1, 0], list("aabb"), sample_weight=counts, weights_are="frequencies")
    assert (found.count, found.value, found.rest_value) == (10_000 * scale, 0.3, 0.1)
    assert found.p_value < 1e-99


def test_frequencies_with_ids_count_each_person_once():
    def p_value(copies):
        truth, groups, counts, ids = (np.tile(own, copies) for own in (TRUTH, GROUPS, COUNTS, np.arange(N_ROWS)))
        options = {"metric": "base_rate", "sample_weight": counts, "weights_are": "frequencies", "row_ids": ids}
        return fk.worst_slices(truth, None, groups, **options)[0].p_value

    assert_allclose(p_value(3), p_value(1))
