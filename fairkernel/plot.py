"""Plots. Each takes `ax=` and returns the axes. They need matplotlib, the `plot` extra."""

import warnings
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.class_views import ClassExtremes
from fairkernel.assessment.render import label_text
from fairkernel.assessment.report import Report
from fairkernel.data.cells import Target, read_cells
from fairkernel.data.columns import frozen, numbers, split_columns
from fairkernel.kernels.leads import class_leads
from fairkernel.support.errors import FairnessWarning, checked

_BLUE = "#2166ac"
_RED = "#d6604d"
_GREY = "#9a9a9a"
_MOST_ROWS = 120  # labelled rows that stay readable in one figure
_MOST_POINTS = 20_000  # more would only cover each other, and be slow to draw
_LONGEST_NAME = 48  # characters; longer names would squeeze the plot
_ROUNDING = 1e-9  # a weight that fell by a smaller part was kept
_JITTER = 0.35  # of the distance between rows, so that neighbouring bands do not touch
_RATIO_AXIS = "worst ratio between groups"


def _axes(ax: Any, height: float = 4.0) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(7, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _name_rows(ax: Any, names: list[str]) -> None:
    if len(names) > _MOST_ROWS:
        raise ValueError(f"{len(names)} rows would not be readable in one plot. Merge groups, or select some.")
    # Names are users' text: no $...$ mathematics and no TeX.
    ax.set_yticks(
        range(len(names)),
        [name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…" for name in names],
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
    """Each group's rate with its interval, beside the overall rate.

    Several classes lie one under another, and the one with the widest gap is red. Of too many, the widest are shown.

    Parameters
    ----------
    report : Report
        From `assess`.
    metric : str
        A rate or `mean_score`.
    level : float
        The confidence level.
    weights_are : str
        As in `Report.interval`.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    values = report.by_group(metric)
    report._flag_tied_median(metric)
    intervals = report.group_intervals(metric, level, weights_are=weights_are)
    if values.shape != (len(report.groups),):
        return _class_rates(report, metric, values, intervals, level, ax)
    ax = _axes(ax, 1.6 + 0.3 * min(len(values), _MOST_ROWS))
    _name_rows(ax, _group_names(report, values))
    ax.axvline(report.overall(metric), color=_GREY, linestyle="--", label="everyone")
    _draw_rates(ax, np.arange(len(values)), values, intervals, _BLUE, f"group, with {level:.0%} interval")
    if not (intervals < 0).any():  # a mean score may be negative
        ax.set_xlim(left=0)
    ax.set_xlabel(metric.replace("_", " "))
    _legend(ax)
    return ax


def _group_names(report: Report, values: Array) -> list[str]:
    pairs = zip(report.groups, values, strict=True)
    return [label_text(group) + " (undefined)" * bool(value != value) for group, value in pairs]


def _draw_rates(ax: Any, rows: Array, values: Array, intervals: Array, colour: str, label: str) -> None:
    low, high = intervals.T
    ax.errorbar(values, rows, xerr=[values - low, high - values], fmt="o", color=colour, capsize=3, label=label)


def _class_rates(report: Report, metric: str, values: Array, intervals: Array, level: float, ax: Any) -> Any:
    """values: (n_groups, n_classes). intervals: (n_groups, n_classes, 2)."""
    classes = report.classes
    n_groups = len(values)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FairnessWarning)  # the rows' names say what is undefined
        gaps = np.array([report.of_class(label).gap(metric, skip_undefined=True) for label in classes])
        widest = ClassExtremes(*report.extremes(metric, skip_undefined=True)).label
        overall = report.overall(metric)
    shown = np.sort(np.argsort(-gaps, kind="stable")[: max(_MOST_ROWS // n_groups, 1)])
    names = [f"{label_text(classes[at])}: {name}" for at in shown for name in _group_names(report, values[:, at])]
    ax = _axes(ax, 1.6 + 0.3 * min(len(names), _MOST_ROWS))
    _name_rows(ax, names)
    tops = np.arange(len(shown)) * n_groups - 0.5
    ax.vlines(overall[shown], tops, tops + n_groups, color=_GREY, linestyle="--", label="everyone")
    for top in tops[1:]:
        ax.axhline(top, color=_GREY, linewidth=0.5)
    by_row = values.T[shown].ravel()
    ends = intervals.swapaxes(0, 1)[shown].reshape(-1, 2)
    is_widest = np.repeat([classes[at] == widest for at in shown], n_groups)
    for mask, colour, label in (
        (~is_widest, _BLUE, f"group, with {level:.0%} interval"),
        (is_widest, _RED, f"widest gap: class {label_text(widest)[:_LONGEST_NAME]}"),
    ):
        if mask.any():
            _draw_rates(ax, np.flatnonzero(mask), by_row[mask], ends[mask], colour, label)
    ax.set_xlim(left=0)
    left_out = f" (the {len(shown)} of {len(classes)} classes with the widest gaps)" * (len(shown) < len(classes))
    ax.set_xlabel(metric.replace("_", " ") + left_out)
    _legend(ax)
    return ax


def _mark_plain(ax: Any, x: float, y: float, colour: str) -> None:
    ax.scatter([x], [y], marker="*", s=110, color=colour, zorder=3)
    ax.annotate("plain", (x, y), xytext=(8, 0), textcoords="offset points", va="center", color=colour)


def alternatives(curve: Any, *, axes: Any = None) -> Any:
    """AUC, error and selection rate against the worst ratio between groups. A star is the plain model.

    Parameters
    ----------
    curve : Frontier
        From `fairkernel.frontier`.
    axes : sequence of three matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    sequence of three Axes
        The axes drawn on.
    """
    if axes is None:
        import matplotlib.pyplot as plt

        _, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained", sharex=True)
    panels = {
        "AUC": (curve.aucs, curve.plain.auc),
        "error": (curve.errors, curve.plain.error),
        "selection rate": (curve.selection_rates, curve.plain.selection_rate),
    }
    order = np.argsort(curve.worst_ratios)
    for ax, (title, (values, plain_value)) in zip(map(_axes, axes), panels.items(), strict=True):
        ax.plot(curve.worst_ratios[order], values[order], "o-", markersize=4, color=_BLUE)
        _mark_plain(ax, curve.plain.worst_ratio, plain_value, _RED)
        ax.set_xlabel(_RATIO_AXIS)
        ax.set_ylabel(f"{title} on {curve.measured_on} rows")
        ax.grid(visible=True, alpha=0.25)
    return axes


def frontier(curve: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Error against the measured gap, or on a curve over ratios against the worst ratio. A star is the plain model.

    Parameters
    ----------
    curve : Frontier
        From `fairkernel.frontier`.
    label : str, optional
        Its name in the legend. Draw several curves on one `ax` to compare them.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    ax = _axes(ax)
    by_ratio = curve.ratios is not None
    order = np.argsort(curve.ratios if by_ratio else curve.tolerances)
    unfairness = curve.worst_ratios if by_ratio else curve.violations
    (line,) = ax.plot(unfairness[order], curve.errors[order], "o-", markersize=4, label=label)
    _mark_plain(ax, curve.plain.worst_ratio if by_ratio else curve.plain.violation, curve.plain.error, line.get_color())
    ax.set_xlabel(_RATIO_AXIS if by_ratio else "largest gap between groups")
    ax.set_ylabel(f"error on {curve.measured_on} rows")
    ax.grid(visible=True, alpha=0.25)
    if not by_ratio:
        ax.set_xlim(0, 1.05 * max(ax.dataLim.x1, 1e-3))
    if label is not None:
        _legend(ax)
    return ax


def history(model: Any, *, ax: Any = None) -> Any:
    """How a reduction's error, violation and optimality gap moved from fit to fit.

    Parameters
    ----------
    model : estimator
        A fitted reduction, such as `ExponentiatedGradient`.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    if not model.history_ or "error" not in model.history_[0]:
        raise ValueError("history needs a reduction that has made iterations of its own.")
    ax = _axes(ax)
    steps = np.arange(1, len(model.history_) + 1)
    for key, title, colour in (
        ("error", "error", _BLUE),
        ("violation", "violation", _RED),
        ("optimality_gap", "error left to save (estimate)", _GREY),
    ):
        if key in model.history_[0]:  # one training run has no optimality gap
            ax.plot(steps, [record[key] for record in model.history_], "o-", markersize=3, color=colour, label=title)
    ax.set_ylim(bottom=0)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set_xlabel("iteration")
    ax.grid(visible=True, alpha=0.25)
    _legend(ax)
    return ax


def influence(weigher: Any, *, sample_weight: Any = None, ax: Any = None) -> Any:
    """Each training row's influence on the gap and on the loss.

    Parameters
    ----------
    weigher : InfluenceReweigher
        A fitted one.
    sample_weight : array-like of shape (n_rows,), optional
        The weights that `fit` was given.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    if not isinstance(weigher.sample_weight_, np.ndarray):
        raise TypeError("This model was fitted on Dask collections, so its rows are not in memory to be drawn.")
    ax = _axes(ax, 4.5)
    trained = ~weigher.validation_mask_
    given = 1 if sample_weight is None else numbers(sample_weight, "sample_weight")
    removed = trained & (weigher.sample_weight_ < given * (1 - _ROUNDING))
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


def _leads(scores: Any, labels: Array, n_classes: int) -> Array:
    """Each row's score for its own class, minus the best of the others."""
    table = np.column_stack([numbers(column, "scores") for column in split_columns(scores, "scores")])
    if table.shape[1] != n_classes:
        raise ValueError(f"y has {n_classes} classes, so scores needs a column for each; got {table.shape[1]}.")
    leads = np.empty(len(labels))
    checked(class_leads(frozen(labels), frozen(table), leads))
    return leads


def sampling(y: Any, scores: Any, rows: Any, *, sensitive_features: Any, pos_label: Any = None, ax: Any = None) -> Any:
    """Where, along the score, each group's copied and dropped rows lie.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels.
    scores : array-like of shape (n_rows,) or (n_rows, n_classes)
        Higher for the positive label. Several classes have a column each, in sorted order.
    rows : array-like of shape (n_sampled,)
        The sampled row numbers, as from `preferential_sample`.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        Each row's group. Several columns give their intersections.
    pos_label : object, optional
        The positive label. Labels other than 0/1, -1/1 and booleans need it.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    cells = read_cells(y, sensitive_features, None, None, pos_label, target=Target.CLASSES, scores=scores)
    if cells.layout.has_several_classes:
        values = _leads(scores, cells.labels, cells.layout.n_classes)
        classes = list(map(label_text, cells.layout.classes))
        axis = "score of the row's class, minus the best other"
    else:
        values = numbers(scores, "scores")
        classes = ["negative", "positive"]
        axis = "score"
    counts = np.bincount(rows, minlength=len(cells))
    ax = _axes(ax, 1.6 + 0.55 * min(cells.size, 40))
    _name_rows(ax, [f"{label_text(group)}, {label}" for group in cells.layout.groups for label in classes])
    heights = cells.codes + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(cells))
    for mask, title, colour in (
        (counts == 1, "kept", _GREY),
        (counts > 1, "copied", _BLUE),
        (counts == 0, "dropped", _RED),
    ):
        shown = _thinned(np.flatnonzero(mask))
        ax.scatter(
            values[shown], heights[shown], s=4, color=colour, alpha=0.6, linewidths=0, label=f"{title} ({mask.sum():,})"
        )
    ax.set_xlabel(axis)
    _legend(ax, markerscale=3.5)
    return ax
