"""The short cuts that only many rows take give what the plain way gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fairkernel as fk
from fairkernel.lp.mixture import MixtureLP
from fairkernel.postprocessing import ranked_scores
from fairkernel.rules import given_cutoffs

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")


def drawn(rng, n_rows, n_groups=3):
    groups = rng.integers(n_groups, size=n_rows)
    scores = rng.normal(size=n_rows) + 0.5 * groups
    return scores, (scores + rng.logistic(size=n_rows) > 0.5).astype(int), groups


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds", "error_rate_parity"])
@pytest.mark.parametrize(("digits", "dtype"), [(0, np.int8), (12, np.int64), (2, str)])
def test_one_pass_gives_the_decisions_of_the_chances(rng, monkeypatch, constraint, digits, dtype):
    scores, y, groups = drawn(rng, 20_000)
    scores, by = scores.round(digits), {"sensitive_features": groups.astype(dtype)}
    model = fk.FairPostprocessor("precomputed", constraint).fit(scores, y, **by)
    cutoffs = model.cutoffs_[np.isfinite(model.cutoffs_)]
    scores[:200] = rng.choice(cutoffs, 200)
    quick = model.predict(scores, **by), model.predict(scores, **by, row_ids=np.arange(20_000))
    monkeypatch.setattr(given_cutoffs, "_FEWEST_ROWS", np.inf)
    assert_array_equal(quick, [model.predict(scores, **by), model.predict(scores, **by, row_ids=np.arange(20_000))])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_one_pass_names_the_row_of_a_bad_score(rng, bad):
    scores, y, groups = drawn(rng, 20_000)
    model = fk.FairPostprocessor("precomputed").fit(scores, y, sensitive_features=groups)
    scores[12_345] = bad
    with pytest.raises(ValueError, match=r"row 12,?345"):
        model.predict(scores, sensitive_features=groups)


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds", "error_rate_parity"])
def test_no_less_lottery_is_missed_where_the_optimum_is_called_the_only_one(rng, monkeypatch, constraint):
    problems = [drawn(rng, 300, 2) for _ in range(8)]

    def weights():
        model = fk.FairPostprocessor("precomputed", constraint)
        return [model.fit(scores, y, sensitive_features=groups).weights_ for scores, y, groups in problems]

    quick = weights()
    monkeypatch.setattr(MixtureLP, "has_one_optimum", lambda _: False)
    assert_allclose(quick, weights(), atol=1e-9)


WEIGHTS = {
    "whole": lambda rng, n: rng.integers(4, size=n),
    "even": lambda rng, n: rng.uniform(0.5, 2, n),
    "heavy tail": lambda rng, n: rng.lognormal(0, 2, n),
    "tiny": lambda rng, n: 1e-30 * rng.random(n),
}


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("digits", [3, 12])
def test_binned_weighted_quantiles_are_those_of_a_full_sort(rng, monkeypatch, kind, digits):
    scores, _, groups = drawn(rng, 200_000, 2)
    scores, weights = scores.round(digits), WEIGHTS[kind](rng, 200_000)
    quick = fk.ScoreRepair().fit(scores, sensitive_features=groups, sample_weight=weights)
    monkeypatch.setattr(ranked_scores, "_ROWS_PER_BIN", np.inf)
    plain = fk.ScoreRepair().fit(scores, sensitive_features=groups, sample_weight=weights)
    assert_allclose(quick.quantiles_, plain.quantiles_, atol=1e-7)
    assert_array_equal(quick.runs_, plain.runs_)
