"""Batches and partitions are judged as the same rows in one call."""

from itertools import product

import dask.array as da
import numpy as np
import pytest

import fairkernel as fk
from fairkernel.data.cells import read_cells
from fairkernel.data.vocabulary import check_pair

PAIRS = [(0, 0), (1, 1), (-1, -1), (2, 2), (0, 1), (-1, 1), (-1, 0), (1, 2)]


def outcome(call):
    try:
        return call()
    except ValueError:
        return "refused"


@pytest.mark.parametrize("pos_label", [None, 1, 0, 2])
@pytest.mark.parametrize("wrap", [list, np.array])
def test_labels_in_batches_are_checked_as_in_one_call(pos_label, wrap):
    def in_batches(*batches):
        moments = fk.GroupMoments(pos_label=pos_label)
        for y in batches:
            moments.update(wrap(y), wrap(y), sensitive_features=[0] * len(y))
        return np.asarray(moments.report().overall("base_rate")).tolist()

    def in_one_call(y):
        return fk.assess(y, y, sensitive_features=[0] * len(y), pos_label=pos_label)

    def with_validation(*batches):
        cells = [read_cells(wrap(y), [0] * len(y), pos_label=pos_label) for y in batches]
        check_pair(set().union(*(part.layout.labels_seen for part in cells)), pos_label, "y")
        return np.concatenate([part.labels for part in cells]).mean()

    for first, second in product(PAIRS, repeat=2):
        rows = wrap(first + second)
        expected = outcome(lambda y=rows: np.asarray(in_one_call(y).overall("base_rate")).tolist())
        assert outcome(lambda pair=(first, second): in_batches(*pair)) == expected
        labels = sorted({*first, *second})
        if len(labels) <= 2:
            assert outcome(lambda pair=(first, second): with_validation(*pair)) == expected
        elif pos_label is None:
            assert expected == [(first + second).count(label) / 4 for label in labels]
        else:
            assert expected == ((first + second).count(pos_label) / 4 or "refused")


def test_labels_in_partitions():
    groups = da.from_array(np.array([0, 1, 0, 1]), chunks=2)
    mixed = da.from_array(np.array([0, 1, -1, 1]), chunks=2)
    report = fk.assess(mixed, sensitive_features=groups)
    assert report.classes == [-1, 0, 1]
    assert report.by_group("base_rate").tolist() == [[0.5, 0.5, 0], [0, 0, 1]]
    ones_first = da.from_array(np.array([1, 1, 1, 2]), chunks=2)
    assert fk.assess(ones_first, sensitive_features=groups, pos_label=1).overall("base_rate") == 0.75


def test_each_column_has_its_own_pair():
    moments = fk.GroupMoments()
    for y_true, y_pred in [([-1, 1], [0, 1]), ([1, 1], [0, 1]), ([-1, -1], [0, 0])]:
        moments.update(np.array(y_true), np.array(y_pred), sensitive_features=[0, 1])
    assert moments.report().overall("accuracy") == 5 / 6
    with pytest.raises(ValueError, match="Pass pos_label"):
        fk.assess([-1, 0], sensitive_features=[0, 1])


def test_a_batch_of_fractional_negatives():
    moments = fk.GroupMoments(pos_label=1.5).update([0.5], sensitive_features=[0])
    assert moments.update([1.5], sensitive_features=[0]).report().overall("base_rate") == 0.5


@pytest.mark.parametrize(("task", "given"), [("classification", ("y_true", "y_pred")), ("regression", ("regression",))])
def test_format_1_adds_up(task, given):
    new = fk.GroupMoments(task=task).update([0, 1], [0, 1], sensitive_features={"g": ["a", "b"]})
    table = {key: new._state[key] for key in ("strata", "groups", "sums")} | {"given": given, "labels": []}
    old = fk.GroupMoments()
    vars(old).update(old._migrate({**vars(new), "_state": table}, 1))
    assert (old + new).report().to_dict()["count"]["overall"] == 4
    if task == "classification":
        report = old.update([-1, 1], [-1, 0], sensitive_features=["a", "b"]).report()
        assert report.classes == [-1, 0, 1]
        assert report.confusion_matrix().sum(axis=0).tolist() == [[1, 0, 0], [0, 1, 0], [0, 1, 1]]
