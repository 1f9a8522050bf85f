"""A report as a text or HTML table. Group names stay text in both."""

import math
from html import escape
from typing import Any, NamedTuple

from fairkernel.assessment.evidence import LEVEL, SMALL_CELL, Evidence, Verdict
from fairkernel.data.groups import UNKNOWN

HEADINGS = {
    "count": "count",
    "base_rate": "base rate",
    "selection_rate": "selected",
    "true_positive_rate": "TPR",
    "false_positive_rate": "FPR",
    "precision": "precision",
    "accuracy": "accuracy",
    "mean_score": "mean score",
    "mean_prediction": "mean prediction",
    "mean_error": "mean error",
    "mean_absolute_error": "MAE",
    "root_mean_squared_error": "RMSE",
}
_MOST_GROUPS = 40  # about one screen
MOST_CLASSES = 6  # each has a table, and so many of a few groups fill a screen

_MARKED = {
    Verdict.SOUND: "{}",
    Verdict.FEW_ROWS: "*{}",
    Verdict.CHANCE: "~{}",
    Verdict.UNTESTED: "^{}",
    Verdict.WITHHELD: "?",
}
_NOTES = {
    Verdict.FEW_ROWS: f"* Some figure rests on fewer than {SMALL_CELL} rows.",
    Verdict.CHANCE: f"~ May be chance: the {LEVEL:.0%} interval for this difference includes zero.",
    Verdict.UNTESTED: "^ May be chance: the worst of many strata, for a metric that has no interval.",
    Verdict.WITHHELD: (
        "? Withheld: may be chance, and rests on few rows or is the worst of many strata. gap() and ratio() give it."
    ),
}
_WEIGHTS_NOTE = (
    'Whole weights are read as sampling weights. If they count rows, see interval(weights_are="frequencies").'
)


class Summary(NamedTuple):
    """One metric's figures."""

    by_group: list[float]
    overall: float
    gap: float
    ratio: float
    lowest: Any  # the groups behind the gap, or None
    highest: Any


class Display(NamedTuple):
    rows: list[list[str]]  # the first is the header
    notes: list[str]


def label_text(label: Any) -> str:
    """A label on one line, with control characters spelled out."""
    if label is UNKNOWN:
        return "(unknown)"
    text = " / ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _figure(metric: str, value: float) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if metric == "count" and value % 1 == 0 else f"{value:,.4f}"


def _left_out_note(groups: list[Any], compared: list[bool], min_share: float) -> str:
    has_unknown = groups[-1] is UNKNOWN
    reasons = ["rows of unknown group"] if has_unknown else []
    if compared.count(False) > has_unknown:
        reasons.append(f"groups under {100 * min_share:g}% of all rows")
    return f"- Counted, and compared with nobody: {' and '.join(reasons)}."


def lay_out(
    groups: list[Any],
    summaries: dict[str, Summary],
    evidence: dict[str, Evidence],
    small: set[Any],
    n_strata: int,
    ambiguous_weights: bool,
    compared: list[bool],
    min_share: float,
    heading: str = "group",
) -> Display:
    """The rows and notes of a report. `evidence` has an entry for each metric with a gap."""
    rows = [[heading, *(HEADINGS[name] for name in summaries)]]
    shown = [position for position, group in enumerate(groups) if position < _MOST_GROUPS or group is UNKNOWN]
    for position in shown:
        group = groups[position]
        figures = (_figure(name, summary.by_group[position]) for name, summary in summaries.items())
        mark = " *" if group in small else ""
        mark += "" if compared[position] else " -"
        rows.append([label_text(group) + mark, *figures])
    rows.append(["(overall)", *(_figure(name, summary.overall) for name, summary in summaries.items())])
    verdicts = {Verdict.FEW_ROWS} if small else set()
    for key, title in (("gap", "(largest gap)"), ("ratio", "(smallest ratio)")):
        row = [title]
        for name, summary in summaries.items():
            value = getattr(summary, key)
            is_judged = name in evidence and not math.isnan(value)
            verdict = getattr(evidence[name], key) if is_judged else Verdict.SOUND
            verdicts.add(verdict)
            row.append("" if name == "count" else _MARKED[verdict].format(_figure(name, value)))
        rows.append(row)
    notes = [note for verdict, note in _NOTES.items() if verdict in verdicts]
    if notes and ambiguous_weights:
        notes.append(_WEIGHTS_NOTE)
    where = "" if heading == "group" else f" in {heading}"
    notes += [
        f"{HEADINGS[name]}{where}: some groups do differ, by at least {_figure(name, found.least_gap)} "
        f"({LEVEL:.0%} interval)."
        for name, found in evidence.items()
        if found.least_gap > 0
    ]
    if not all(compared):
        notes.append(_left_out_note(groups, compared, min_share))
    if len(groups) > len(shown):
        notes.append(f"{len(groups) - len(shown):,} more groups are not shown; to_frame() has them all.")
    if n_strata > 1:
        notes.append(f"Gaps and ratios are the worst within any of the {n_strata:,} strata.")
    return Display(rows, notes)


def widest_note(metric: str, label: Any, summary: Summary) -> str:
    """It gives no figure, since the class's table may withhold that."""
    ends = f"from {label_text(summary.lowest)} up to {label_text(summary.highest)}"
    return f"{HEADINGS[metric]}: the widest gap is in class {label_text(label)}, {ends}."


def together(displays: list[Display], notes: list[str]) -> list[Display]:
    """Tables one under another, with each note once, after the last."""
    all_notes = list(dict.fromkeys([*notes, *(note for display in displays for note in display.notes)]))
    return [*(Display(display.rows, []) for display in displays[:-1]), Display(displays[-1].rows, all_notes)]


def as_text(display: Display) -> str:
    widths = [max(map(len, column)) for column in zip(*display.rows, strict=True)]
    lines = [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]) for first, *others in display.rows
    ]
    return "\n".join(lines + display.notes)


def as_html(display: Display) -> str:
    def line(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    header, *body = display.rows
    table = f"<thead>{line(header, 'th')}</thead><tbody>{''.join(line(row, 'td') for row in body)}</tbody>"
    notes = "".join(f"<p>{escape(note)}</p>" for note in display.notes)
    # The classes keep a notebook from typesetting a name that holds dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore">{table}</table>{notes}'
