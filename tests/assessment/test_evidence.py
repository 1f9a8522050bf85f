"""A printed gap or ratio looks like a finding only where the rows bear it out."""

import numpy as np
import pytest

import fairkernel as fk


def printed(report):
    """The last column's largest gap and smallest ratio."""
    return [line.split()[-1] for line in repr(report).splitlines() if line.startswith(("(largest", "(smallest"))]


def hiring(*cells):
    """A report from (stratum, group, hired, applicants)."""
    rows = [(stratum, group, at < hired) for stratum, group, hired, size in cells for at in range(size)]
    strata, groups, decisions = zip(*rows, strict=True)
    return fk.assess(None, list(decisions), sensitive_features=list(groups), control_features=list(strata))


def test_coin_flips_in_many_strata_are_withheld(rng):
    decisions, groups = rng.integers(2, size=(2, 20_000))
    report = fk.assess(None, decisions, sensitive_features=groups, control_features=rng.integers(100, size=20_000))
    ratio = report.ratio("selection_rate")
    assert ratio == report.to_dict()["selection_rate"]["ratio"] < 0.8
    assert printed(report) == ["?", "?"]
    for text in (repr(report), report._repr_html_()):
        assert f"{ratio:.4f}" not in text
        assert "ratio() give it" in text


def test_a_real_disparity_in_one_of_many_strata_shows():
    fair = [(stratum, group, 50, 100) for stratum in range(1, 100) for group in "ab"]
    assert printed(hiring((0, "a", 20, 100), (0, "b", 80, 100), *fair)) == ["0.6000", "0.2500"]


@pytest.mark.parametrize(
    ("hired", "size", "expected"),
    [
        (0, 3, ["?", "?"]),
        (0, 20, ["*0.5000", "*0.0000"]),
        (45, 100, ["~0.0500", "~0.9000"]),
        (25, 100, ["0.2500", "0.5000"]),
    ],
)
def test_a_figure_is_marked_by_its_evidence(hired, size, expected):
    assert printed(hiring((0, "a", hired, size), (0, "b", 500, 1000))) == expected


def test_a_tiny_group_does_not_hide_a_real_disparity():
    report = hiring((0, "a", 0, 2), (0, "b", 300, 1000), (0, "c", 600, 1000))
    assert printed(report) == ["?", "?"]
    assert f"by at least {report.interval('selection_rate')[0]:.4f}" in repr(report)


def test_regression_figures_on_a_handful_of_rows_are_withheld(rng):
    report = fk.assess(*rng.normal(5, 1, (2, 200)), sensitive_features=np.arange(200) < 3, task="regression")
    gaps = next(line for line in repr(report).splitlines() if line.startswith("(largest"))
    assert gaps.split()[2:] == ["?"] * 4
