"""Scores that run backwards are refused, as the post-processor refuses them."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fairkernel as fk

every_function = pytest.mark.parametrize("function", [fk.preferential_sample, fk.massage])


def draw(n_rows, signal, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=n_rows)
    y = (rng.random(n_rows) < 0.3 + 0.3 * groups).astype(int)
    return y, signal * y + rng.normal(size=n_rows), groups


def is_refused(call, *arguments, **settings):
    try:
        call(*arguments, **settings)
    except ValueError as error:
        return "runs against the label" in str(error)
    return False


@every_function
@pytest.mark.parametrize("n_rows", [40, 30_000])
def test_the_column_of_the_other_label_is_refused(function, n_rows):
    y, scores, groups = draw(n_rows, 2.0)
    labels = np.where(y, "approved", "refused")
    rows = {"sensitive_features": groups, "pos_label": "approved"}
    function(labels, scores, **rows)
    for backwards in (-scores, np.column_stack([-scores, scores])):
        with pytest.raises(ValueError, match="positive label 'approved' score lower"):
            function(labels, backwards, **rows)


def test_the_auc_is_taken_within_groups_and_allows_for_ties_and_outliers():
    y, scores, groups = draw(3000, -1.0)
    scores = scores.round() + 50 * groups  # over all rows, this score rises with the label
    scores[y.argmax()] = 1e12
    pairs = [np.bincount(y[groups == group]).prod() for group in (0, 1)]
    auc = np.average([roc_auc_score(y[groups == group], scores[groups == group]) for group in (0, 1)], weights=pairs)
    with pytest.raises(ValueError, match=f"AUC {auc:.2f}"):
        fk.preferential_sample(y, scores, sensitive_features=groups)


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
def test_the_verdict_is_the_postprocessors_in_any_row_order():
    verdicts = []
    for seed in range(12):
        y, scores, groups = draw(5000, -0.09, seed)  # about three standard errors
        verdicts.append(is_refused(fk.FairPostprocessor("precomputed").fit, scores, y, sensitive_features=groups))
        for order in (np.arange(5000), scores.argsort(), y.argsort()):
            refused = is_refused(fk.massage, y[order], scores[order], sensitive_features=groups[order])
            assert refused == verdicts[-1]
    assert 0 < sum(verdicts) < 12


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
@pytest.mark.parametrize(
    "reshape", [np.round, np.float32, lambda s: np.exp(9 * s), lambda s: 4e307 * s.clip(-4, 4), lambda s: s > 3.2]
)
def test_bins_clear_no_score_that_sorting_refuses(reshape):
    for seed, signal in enumerate([0, -0.03, -0.04, -0.05, -0.06, -0.5]):
        y, scores, groups = draw(20_000, signal, seed)
        scores = reshape(scores)
        expected = is_refused(fk.FairPostprocessor("precomputed").fit, scores, y, sensitive_features=groups)
        assert is_refused(fk.massage, y, scores, sensitive_features=groups) == expected


@every_function
def test_mixed_up_columns_are_refused(rng, function):
    y = rng.integers(3, size=600)
    scores = np.eye(3)[y] + rng.normal(size=(600, 3))
    with pytest.raises(ValueError, match="not in the sorted order of the classes"):
        function(y, scores[:, [1, 0, 2]], sensitive_features=np.arange(600) % 2)


def test_a_frozen_ranker_of_the_opposite_coding_is_refused():
    y, scores, groups = draw(500, 2.0)
    ranker = FrozenEstimator(LogisticRegression().fit(scores[:, None], 1 - y))
    with pytest.raises(ValueError, match="runs against the label"):
        fk.PreferentialSampler(ranker).fit(scores[:, None], y, sensitive_features=groups)
