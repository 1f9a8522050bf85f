"""Plots. Each takes `ax=` and returns the axes. They need matplotlib, the `plot` extra."""

from typing import Any

import numpy as np

from fairkernel.assessment.render import label_text
from fairkernel.assessment.report import Report
from fairkernel.data.cells import read_cells
from fairkernel.data.columns import numbers

_BLUE, _RED, _GREY = "#2166ac", "#d6604d", "#9a9a9a"
_MOST_GROUPS = 60
_MOST_POINTS = 20_000


def _axes(ax: Any, height: float = 4.0) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(7, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _name_rows(ax: Any, names: list[str]) -> None:
    if len(names) > 2 * _MOST_GROUPS:
        raise ValueError(f"{len(names)} rows would not be readable in one plot. Merge groups, or select some.")
    # Names are users' text: no $...$ mathematics and no TeX.
    ax.set_yticks(
        range(len(names)),
        [name if len(name) <= 48 else name[:47] + "…" for name in names],
        parse_math=False,
        usetex=False,
    )
    ax.set_ylim(len(names) - 0.5, -0.5)


def _legend(ax: Any, markerscale: float = 1.0) -> None:
    above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    for text in ax.legend(**above, ncols=3, frameon=False, markerscale=markerscale).get_texts():
        text.set(parse_math=False, usetex=False)


def _thinned(rows: Any) -> Any:
    return rows[:: len(rows) // _MOST_POINTS + 1]


def rates(
    report: Report, metric: str = "selection_rate", *, level: float = 0.95, weights_are: str = "auto", ax: Any = None
) -> Any:
    """Each group's rate with its interval, beside the overall rate. `weights_are` is that of `Report.interval`."""
    values = report.by_group(metric)
    low, high = report.group_intervals(metric, level, weights_are=weights_are).T
    ax = _axes(ax, 1.6 + 0.3 * min(len(values), 2 * _MOST_GROUPS))
    _name_rows(
        ax,
        [
            label_text(group) + " (undefined)" * bool(value != value)
            for group, value in zip(report.groups, values, strict=True)
        ],
    )
    ax.axvline(report.overall(metric), color=_GREY, linestyle="--", label="everyone")
    ax.errorbar(
        values,
        range(len(values)),
        xerr=[values - low, high - values],
        fmt="o",
        color=_BLUE,
        capsize=3,
        label=f"group, with {level:.0%} interval",
    )
    if not (low < 0).any():  # a mean score may be negative
        ax.set_xlim(left=0)
    ax.set_xlabel(metric.replace("_", " "))
    _legend(ax)
    return ax


def frontier(curve: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Error against the measured gap. Draw several curves on one `ax`, each with a `label`, to compare them."""
    ax, order = _axes(ax), np.argsort(curve.tolerances)
    ax.plot(curve.violations[order], curve.errors[order], "o-", markersize=4, label=label)
    ax.set_xlabel("largest gap between groups")
    ax.set_ylabel(f"error on {curve.measured_on} rows")
    ax.grid(visible=True, alpha=0.25)
    ax.set_xlim(0, 1.05 * max(ax.dataLim.x1, 1e-3))
    if label is not None:
        _legend(ax)
    return ax


def history(model: Any, *, ax: Any = None) -> Any:
    """How a reduction's error, violation and gap estimate moved from fit to fit."""
    if not model.history_ or "error" not in model.history_[0]:
        raise ValueError("history needs a reduction that has made iterations of its own.")
    ax, steps = _axes(ax), np.arange(1, len(model.history_) + 1)
    for key, title, colour in (
        ("error", "error", _BLUE),
        ("violation", "violation", _RED),
        ("optimality_gap", "error left to save (estimate)", _GREY),
    ):
        ax.plot(steps, [record[key] for record in model.history_], "o-", markersize=3, color=colour, label=title)
    ax.set_ylim(bottom=0)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set_xlabel("iteration")
    ax.grid(visible=True, alpha=0.25)
    _legend(ax)
    return ax


def influence(weigher: Any, *, sample_weight: Any = None, ax: Any = None) -> Any:
    """Each training row's influence on the gap and on the loss. Pass the `sample_weight` that `fit` was given."""
    ax, trained = _axes(ax, 4.5), ~weigher.validation_mask_
    removed = trained & (
        weigher.sample_weight_ < (1 if sample_weight is None else numbers(sample_weight, "sample_weight")) * (1 - 1e-9)
    )
    ax.axhline(0, color="black", linewidth=0.5)
    ax.axvline(0, color="black", linewidth=0.5)
    for mask, title, colour in ((trained & ~removed, "kept", _GREY), (removed, "weight removed", _RED)):
        rows = _thinned(np.flatnonzero(mask))
        ax.scatter(
            weigher.fairness_influence_[rows],
            weigher.utility_influence_[rows],
            s=7,
            color=colour,
            alpha=0.6,
            linewidths=0,
            label=f"{title} ({mask.sum():,} rows)",
        )
    ax.ticklabel_format(scilimits=(-2, 3))
    ax.set_xlabel("change in the gap if the row is removed (left is fairer)")
    ax.set_ylabel("change in validation loss (down is better)")
    _legend(ax, markerscale=2.5)
    return ax


def sampling(y: Any, scores: Any, rows: Any, *, sensitive_features: Any, pos_label: Any = None, ax: Any = None) -> Any:
    """Where, along the score, each group's copied and dropped rows lie. `rows` are the sampled row numbers."""
    cells = read_cells(y, sensitive_features, None, None, pos_label, scores=scores)
    values, counts = numbers(scores, "scores"), np.bincount(rows, minlength=len(cells))
    ax = _axes(ax, 1.6 + 0.55 * min(cells.size, 40))
    _name_rows(
        ax, [f"{label_text(group)}, {label}" for group in cells.layout.groups for label in ("negative", "positive")]
    )
    heights = cells.codes + np.random.default_rng(0).uniform(-0.35, 0.35, len(cells))
    for mask, title, colour in (
        (counts == 1, "kept", _GREY),
        (counts > 1, "copied", _BLUE),
        (counts == 0, "dropped", _RED),
    ):
        shown = _thinned(np.flatnonzero(mask))
        ax.scatter(
            values[shown], heights[shown], s=4, color=colour, alpha=0.6, linewidths=0, label=f"{title} ({mask.sum():,})"
        )
    ax.set_xlabel("score")
    _legend(ax, markerscale=3.5)
    return ax
