"""Measurements as groups, tensors, and a pos_label that is not one label."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairkernel as fk

N_ROWS = 600
RNG = np.random.default_rng(0)
AGES = RNG.uniform(18, 80, N_ROWS)
SEX = RNG.integers(2, size=N_ROWS)
SCORES = RNG.integers(65, size=N_ROWS) / 64
TRUTH = (RNG.random(N_ROWS) < SCORES).astype(int)


def streamed(y, scores, groups, **options):
    moments = fk.GroupMoments(**options)
    for rows in (slice(300), slice(300, None)):
        moments.update(y[rows], sensitive_features=groups[rows])
    return moments.report().gap("base_rate")


def postprocessed(y, scores, groups, **options):
    return fk.FairPostprocessor("precomputed", **options).fit(scores, y, sensitive_features=groups).violation_


CALLS = {
    "assess": lambda y, scores, groups, **options: fk.assess(y, sensitive_features=groups, **options).gap("base_rate"),
    "assess_many": lambda y, scores, groups, **options: fk.assess_many(
        y, y_score=scores, cutoffs=[0.5], sensitive_features=groups, **options
    )[0.5].overall("accuracy"),
    "audit": lambda y, scores, groups, **options: fk.audit(y, sensitive_features=groups, **options).to_dict()["n_rows"],
    "stream": streamed,
    "fit": postprocessed,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", CALLS)
def test_ages_as_groups_are_to_be_binned(call):
    with pytest.warns(fk.FairnessWarning, match="600 distinct values in 600 rows.*Bin it"):
        CALLS[call](TRUTH, SCORES, AGES)


@pytest.mark.parametrize(
    "groups",
    [
        AGES.astype(int),
        AGES.astype(str),
        AGES.astype("M8[D]"),
        np.arange(N_ROWS),
        {"sex": SEX, "age": AGES},
        np.tile(AGES.round(1), 50),
    ],
    ids=["whole", "text", "dates", "ids", "beside another column", "in many rows"],
)
def test_measurements_of_any_type(groups):
    n_rows = N_ROWS if isinstance(groups, dict) else len(groups)
    with pytest.warns(fk.FairnessWarning, match="Bin it"):
        fk.assess(np.arange(n_rows) % 3, sensitive_features=groups)


@pytest.mark.filterwarnings("ignore")
def test_measurements_on_dask_in_a_repair_and_as_strata():
    array = pytest.importorskip("dask.array")
    with pytest.warns(fk.FairnessWarning, match="600 distinct"):
        fk.assess(array.from_array(TRUTH, 20), sensitive_features=array.from_array(AGES, 20))
    with pytest.warns(fk.FairnessWarning, match="Bin it"):
        fk.ScoreRepair().fit(SCORES, sensitive_features=AGES)
    with pytest.warns(fk.FairnessWarning, match="Bin it"):
        fk.massage(TRUTH, TRUTH + SCORES, sensitive_features=AGES)
    with pytest.warns(fk.FairnessWarning, match="control_features.*Bin it"):
        fk.assess(TRUTH, sensitive_features=SEX, control_features=AGES)


@pytest.mark.filterwarnings("error")
def test_real_groups_give_no_warning():
    fk.assess(TRUTH, sensitive_features={"sex": SEX, "age": AGES // 5 * 5 + 2.5})
    fk.assess(TRUTH, sensitive_features=SEX, control_features=np.arange(N_ROWS) // 2)
    fk.assess([0, 1] * 50, sensitive_features=np.arange(100) // 2, sample_weight=np.full(100, 500))
    moments = fk.GroupMoments()
    for _ in range(4):  # each batch alone is thin
        moments.update(TRUTH, sensitive_features=AGES.astype(int))
    moments.report()


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("decimals", [1, 2, 9])
def test_group_probabilities_get_no_advice_that_hides_a_gap(call, decimals):
    shares = np.random.default_rng(1).random(3 * N_ROWS).round(decimals)
    with pytest.raises(ValueError, match="group probabilities") as caught:
        CALLS[call](np.tile(TRUTH, 3), np.tile(SCORES, 3), np.c_[shares, 1 - shares])
    assert not any(word in str(caught.value).lower() for word in ("bin ", "repeat", "weight"))


class Tensor:
    """As PyTorch's: it hashes by identity, and NumPy can read neither bfloat16 nor what has a gradient."""

    def __init__(self, values, is_bfloat16=False, has_gradient=False):
        self.values = np.asarray(values)
        self.shape = self.values.shape
        self.ndim = self.values.ndim
        self.is_bfloat16 = is_bfloat16
        self.has_gradient = has_gradient

    def __len__(self):
        return len(self.values)

    def __getitem__(self, rows):
        return Tensor(self.values[rows], self.is_bfloat16, self.has_gradient)

    def __array__(self, dtype=None, copy=None):
        if self.has_gradient:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        if self.is_bfloat16:
            raise TypeError("Got unsupported ScalarType BFloat16")
        return np.asarray(self.values, dtype)

    def detach(self):
        return Tensor(self.values, self.is_bfloat16)

    def cpu(self):
        return self

    def float(self):
        return Tensor(self.values.astype(np.float32), has_gradient=self.has_gradient)


def series_of_tensors(values):
    entries = np.empty(len(values), object)
    for row, value in enumerate(values):
        entries[row] = Tensor(value)
    return pd.Series(entries)


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda values: Tensor(values, is_bfloat16=True),
        lambda values: Tensor(values, has_gradient=True),
        lambda values: [Tensor(value, True, True) for value in values],
        lambda values: [Tensor([value]) for value in values],
        lambda values: [np.array(value) for value in values],
        series_of_tensors,
    ],
    ids=["bfloat16", "gradient", "list of 0-d", "list of rows", "list of 0-d arrays", "series"],
)
def test_tensors_are_read_by_value(call, wrap):
    assert_allclose(CALLS[call](wrap(TRUTH), wrap(SCORES), wrap(SEX)), CALLS[call](TRUTH, SCORES, SEX))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("pos_label", [[1], [1, 2], {1}, np.array([1, 2]), Tensor(1)])
def test_pos_label_is_one_label(call, pos_label):
    for y in (TRUTH, TRUTH + SEX):
        with pytest.raises(TypeError, match="pos_label must be one label"):
            CALLS[call](y, SCORES, SEX, pos_label=pos_label)


def test_x_may_be_a_tensor(biased):
    X, y, groups = biased
    model = fk.FairClassifier().fit(Tensor(X, has_gradient=True), y, sensitive_features=groups)
    expected = fk.FairClassifier().fit(X, y, sensitive_features=groups).decision_function(X)
    assert_allclose(model.decision_function(Tensor(X, is_bfloat16=True)), expected, atol=1e-5)
