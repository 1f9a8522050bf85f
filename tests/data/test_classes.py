"""What a set of labels means: yes and no, several classes, or a mistake."""

from decimal import Decimal

import numpy as np
import pytest

from fairkernel.data.labels import encode_labels, encode_outcomes, encode_part
from fairkernel.data.vocabulary import MAX_CLASSES, classes_of, rest_label


def encoded(y_true, y_pred=None, pos_label=None):
    return encode_outcomes(pos_label, {"y_true": y_true} | ({} if y_pred is None else {"y_pred": y_pred}))


def test_classes_are_sorted_and_shared():
    outcomes = encoded(["c", "a", "b"], ["a", "d", "a"])
    assert outcomes.several == ("a", "b", "c", "d")
    assert [codes.tolist() for codes in outcomes.codes] == [[2, 0, 1], [0, 3, 0]]


def test_the_limit():
    labels = np.arange(4 * MAX_CLASSES) // 4
    assert encoded(labels).codes[0].tolist() == labels.tolist()
    with pytest.raises(ValueError, match="limit of 128"):
        encoded(np.arange(1000) % 129)
    with pytest.raises(ValueError, match="limit of 128"):
        encoded(labels, labels + 1)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "pos_label", "message"),
    [
        ([0.1, 0.5, 0.9], None, None, "continuous"),
        ([Decimal("0.1"), Decimal("0.5"), Decimal("0.9")], None, None, "continuous"),
        ([0, 1, np.inf], None, None, "continuous"),
        (list(range(30)), None, None, "looks continuous"),
        (["yes", "no", "Yes "], None, None, "'Yes ' and 'yes'"),
        (["yes", "no", "Yes "], None, "yes", "'Yes ' and 'yes'"),
        (["yes", "no"], ["Yes", "no"], "yes", "one way"),
        (["Yes", "no"], ["yes", "not yes"], "yes", "one way"),
        (["Yes", "no", "maybe"], ["yes", "not yes", "yes"], "yes", "one way"),
        (["a", "b", ""], None, None, "missing value"),
        ([1, "1", 2], None, None, "one way"),
        ([1, "a", 2], None, None, "mix types"),
        ([1, 2, 3], ["a", "b", "c"], None, "mix types"),
        ([1, 2, 3], [0, 1, 2], None, "same labels"),
        ([0, 1, 2], [1, 2, 3], None, "same labels"),
        ([10, 20, 30], [1, 2, 3], None, "same labels"),
        ([0, 1, 1], [0, 1, 2], None, "same labels"),
        ([0, 1, 2], [True, False, True], 2, "holds False, True"),
        ([1, 2, 3], [0, 1, 1], 3, "same labels"),
        (["a", "b", "c"], None, "d", "not among"),
        (["a", "b"], None, None, "Pass pos_label"),
    ],
)
def test_mistakes_are_named(y_true, y_pred, pos_label, message):
    with pytest.raises(ValueError, match=message):
        encoded(y_true, y_pred, pos_label)


@pytest.mark.parametrize("labels", [[0, 1, 2], [-3, 0, 5], ["a", "b", "c"], ["a", "not a", "b"]])
def test_decisions_may_name_the_rest(labels):
    positive = labels[0]
    rest = rest_label(set(labels), positive)
    assert rest not in labels
    assert classes_of(set(labels), positive) == (rest, positive)
    outcomes = encoded(labels, [rest, positive, rest], positive)
    assert [codes.tolist() for codes in outcomes.codes] == [[1, 0, 0], [0, 1, 0]]


def test_rows_to_score_may_lack_classes_that_the_model_saw():
    assert encoded([0, 2], [-4, 2], 2).codes[1].tolist() == [0, 1]
    assert encoded(["a", "a"], ["not c", "c"], "c").codes[1].tolist() == [0, 1]


def test_a_part_is_refused_only_for_what_more_rows_cannot_mend():
    assert encode_part(None, {"y_true": ["b", "a"]}).several == ("a", "b")
    assert encode_part(None, {"y_true": [0, 1]}).several is None
    assert encode_part("c", {"y_true": ["b", "a"]}).codes[0].tolist() == [0, 0]
    with pytest.raises(ValueError, match="one way"):
        encode_part(None, {"y_true": ["a", "A"]})


def test_what_is_binary_points_to_what_is_not():
    with pytest.raises(ValueError, match=r"Only binary.*pos_label"):
        encode_labels(None, y=[0, 1, 2])
