"""The printed tables."""

import math
from collections import Counter

from fairkernel.assessment.render import Display, label_text
from fairkernel.bench.report import Record

_SIGNIFICANT = "three significant digits"
# Each figure's heading and format.
_COLUMNS = {
    "seconds": ("seconds", _SIGNIFICANT),
    "peak_mb": ("peak MB", ".0f"),
    "fits": ("fits", ".1f"),
    "error": ("error", ".4f"),
    "auc": ("AUC", ".4f"),
}
_ANSWERS = {True: "yes", False: "no", None: "n/a"}
_LONGEST_NOTE = 300  # characters; the records hold the whole text


def _figure(row: Record, name: str, form: str) -> str:
    mean, spread = row[name], row[f"{name}_sd"]
    if mean is None:
        return "n/a"
    if form == _SIGNIFICANT:  # a time may be microseconds or hours
        form = f".{max(2 - math.floor(math.log10(mean or 1)), 0)}f"
    return f"{mean:{form}}" if spread is None else f"{mean:{form}} ± {spread:{form}}"


def _notes(records: list[Record]) -> list[str]:
    notes = []
    for key, verb in (("failure", "failed"), ("warning", "warned")):
        noted = [record for record in records if record[key] is not None]
        for method, count in Counter(record["method"] for record in noted).items():
            first = next(record[key] for record in noted if record["method"] == method)
            text = " ".join(first.split())
            text = text if len(text) <= _LONGEST_NOTE else text[:_LONGEST_NOTE] + "..."
            notes.append(label_text(f"{method} {verb} on {count} of the splits. {text}"))
    return notes


def _undefined_gaps(records: list[Record], criteria: list[str]) -> list[str]:
    judged = [record for record in records if record["failure"] is None]
    return [
        f"The {name.replace('_', ' ')} gap is undefined: a group has no test rows for one of its rates."
        for name in criteria
        if any(record[name] is None for record in judged)
    ]


def displays(summary: list[Record], records: list[Record], settings: Record, interrupted: bool) -> list[Display]:
    """A table for each problem."""
    columns = _COLUMNS | {name: (f"{name.replace('_', ' ')} gap", ".4f") for name in settings["criteria"]}
    tables = []
    for problem in dict.fromkeys(row["problem"] for row in summary):
        lines = [[label_text(problem), "splits", *(heading for heading, _ in columns.values()), "needs groups"]]
        for row in summary:
            if row["problem"] == problem:
                figures = (_figure(row, name, form) for name, (_, form) in columns.items())
                lines.append([label_text(row["method"]), str(row["splits"]), *figures, _ANSWERS[row["needs_groups"]]])
        own = [record for record in records if record["problem"] == problem]
        tables.append(Display(lines, _notes(own) + _undefined_gaps(own, settings["criteria"])))
    tables = tables or [Display([["No results."]], [])]
    against = "between two groups" if settings["compare"] == "pairwise" else "between a group and everyone"
    tables[-1].notes.append(f"Mean ± standard deviation over the splits. Gaps are on test rows, {against}.")
    if interrupted:
        tables[-1].notes.append("The run was interrupted, so some methods, splits or problems are missing.")
    return tables
