"""Several rows about one person are one observation."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import fairkernel as fk

N_PEOPLE = 600
COPIES = 4


def people(n_classes=2):
    rng = np.random.default_rng(0)
    return {
        "y_true": rng.integers(n_classes, size=N_PEOPLE),
        "y_pred": rng.integers(n_classes, size=N_PEOPLE),
        "sensitive_features": rng.integers(3, size=N_PEOPLE),
    }


def scored():
    return people() | {"y_score": np.random.default_rng(1).random(N_PEOPLE)}


def copied(columns):
    return {name: np.tile(column, COPIES) for name, column in (columns | {"row_ids": np.arange(N_PEOPLE)}).items()}


@pytest.mark.parametrize("weights_are", [None, "sampling", "frequencies"])
def test_copies_with_ids_give_the_intervals_of_the_people(weights_are):
    columns = scored() | ({"sample_weight": np.arange(N_PEOPLE) % 3} if weights_are else {})
    once, repeated = fk.assess(**columns), fk.assess(**copied(columns))
    meaning = {"weights_are": weights_are or "auto"}
    for name in (*once.metrics, "equalized_odds", "average_odds", "score_distribution"):
        scale = COPIES if name == "count" or name.endswith(("positives", "negatives")) else 1
        expected = scale * np.array(once.interval(name, **meaning))
        assert_allclose(repeated.interval(name, **meaning), expected, atol=1e-9, err_msg=name)
    assert_allclose(repeated.disparities(**meaning)["p_value"], once.disparities(**meaning)["p_value"])
    assert repeated.small_groups("tpr", 150, **meaning) == once.small_groups("tpr", 150, **meaning)


def test_several_classes():
    once, repeated = fk.assess(**people(3)), fk.assess(**copied(people(3)))
    for name in ("equalized_odds", "accuracy", "f1"):
        assert_allclose(repeated.interval(name), once.interval(name))


def test_the_top_scores():
    once, repeated = (fk.assess(**own).top(share=0.25) for own in (scored(), copied(scored())))
    assert_allclose(repeated.interval("selection_rate"), once.interval("selection_rate"))


def test_regression():
    columns = people() | {"y_pred": scored()["y_score"]}
    once, repeated = (fk.assess(**own, task="regression") for own in (columns, copied(columns)))
    for name in ("mean_prediction", "mean_error", "mae", "rmse"):
        assert_allclose(repeated.group_intervals(name), once.group_intervals(name))


def test_a_function_of_scores():
    def area(y_true, y_score):
        return roc_auc_score(y_true, y_score)

    columns = scored() | {"sensitive_features": np.arange(N_PEOPLE) % 2}
    once, repeated = (fk.assess(**own).interval(area, n_resamples=40) for own in (columns, copied(columns)))
    assert repeated[1] == pytest.approx(once[1], rel=0.25)


def test_distinct_ids_change_nothing():
    plain, with_ids = fk.assess(**people()), fk.assess(**people(), row_ids=[f"p{i}" for i in range(N_PEOPLE)])
    assert with_ids.interval("equalized_odds") == plain.interval("equalized_odds")
    assert with_ids.disparities()["test"] == plain.disparities()["test"]


def test_many_models_and_cutoffs():
    columns = copied(scored())
    scores, decisions = columns.pop("y_score"), columns.pop("y_pred")
    expected = fk.assess(y_pred=scores > 0.5, **columns).interval("tpr")
    assert_allclose(fk.assess_many(y_score=scores, cutoffs=[0.5], **columns)[0.5].interval("tpr"), expected)
    assert_allclose(fk.assess_many(y_pred={0: scores > 0.5, 1: decisions}, **columns)[0].interval("tpr"), expected)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_batches_of_whole_people_add_and_subtract(task):
    columns = copied(people())
    name = "tpr" if task == "classification" else "mean_error"
    parts = [{key: own[columns["row_ids"] % 2 == half] for key, own in columns.items()} for half in (0, 1)]
    first, second = (fk.GroupMoments(task=task).update(**part) for part in parts)
    both = pickle.loads(pickle.dumps(first + second))
    assert_allclose(both.report().interval(name), fk.assess(**columns, task=task).interval(name))
    assert_allclose((both - second).report().interval(name), first.report().interval(name))
    with pytest.warns(fk.FairnessWarning, match="several batches"):
        both.update(**parts[0])
    with pytest.raises(ValueError, match="every batch or for none"):
        first.update(**people())


@pytest.mark.parametrize("weights_are", [None, "sampling", "frequencies"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_people_in_several_partitions(weights_are, is_sorted):
    array = pytest.importorskip("dask.array")
    columns = copied(scored())
    if is_sorted:
        columns["row_ids"] = np.sort(columns["row_ids"])
    if weights_are:
        columns["sample_weight"] = np.random.default_rng(2).integers(4, size=COPIES * N_PEOPLE)
    lazy = fk.assess(**{name: array.from_array(column, 800) for name, column in columns.items()})
    for name in ("equalized_odds",) if weights_are else ("equalized_odds", "scoring_rate"):
        found, expected = (
            own.interval(name, weights_are=weights_are or "auto") for own in (lazy, fk.assess(**columns))
        )
        assert_allclose(found, expected)


@pytest.mark.parametrize(("row_ids", "message"), [([1, None, 2], "row_ids has a missing"), ([1, 2], "Lengths differ")])
def test_bad_ids_are_refused(row_ids, message):
    with pytest.raises(ValueError, match=message):
        fk.assess(None, [0, 1, 1], sensitive_features=[0, 0, 1], row_ids=row_ids)
