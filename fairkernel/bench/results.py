"""The records of a run, and the forms in which they are shown and saved."""

import json
import os
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from fairkernel.assessment.render import as_html, as_text
from fairkernel.bench import plotting
from fairkernel.bench.display import displays
from fairkernel.bench.report import Record, column_names, strict_json
from fairkernel.support.arguments import choice, flag

MEASURES = "seconds", "peak_mb", "fits", "error", "auc"
_TEXTS = "problem", "method", "family", "failure", "warning"
_COUNTS = "split", "splits", "failures"


@dataclass(frozen=True, repr=False)
class Results:
    """What `run` measured. Printing it gives a table for each problem.

    Attributes
    ----------
    records : list of dict
        One for each problem, split and method, with `seconds`, `peak_mb`, `fits`, `error`, `auc`, each criterion's gap,
        whether the method `needs_groups` at prediction, and the text of any `failure` and first `warning`. What is not
        known is None.
    settings : dict
        The arguments of `run`.
    environment : dict
        The hardware and the packages' versions.
    interrupted : bool
        Whether Ctrl-C ended the run.
    """

    records: list[Record]
    settings: Record
    environment: Record
    interrupted: bool = False

    def summary(self) -> list[Record]:
        """A row per problem and method: each figure's mean over the splits, and its spread as in `error_sd`."""
        trials = defaultdict(list)
        for record in self.records:
            trials[record["problem"], record["method"], record["family"]].append(record)
        rows = []
        for (problem, method, family), own in trials.items():
            n_failed = sum(record["failure"] is not None for record in own)
            row = {"problem": problem, "method": method, "family": family}
            row |= {"splits": len(own) - n_failed, "failures": n_failed}
            for name in (*MEASURES, *self.settings["criteria"]):
                values = [record[name] for record in own if record[name] is not None]
                row[name] = statistics.fmean(values) if values else None
                row[f"{name}_sd"] = statistics.stdev(values) if len(values) > 1 else None
            known = [record["needs_groups"] for record in own if record.get("needs_groups") is not None]
            rows.append(row | {"needs_groups": any(known) if known else None})
        return rows

    def to_frame(self, backend: str = "pandas", *, summary: bool = False) -> Any:
        """The records, or the rows of `summary()`, as a "pandas", "polars" or "pyarrow" table."""
        import narwhals

        choice("backend", backend, ("pandas", "polars", "pyarrow"))
        rows = self.summary() if flag("summary", summary) else self.records
        columns: dict[str, Any] = {}
        for name in column_names(rows):
            values = [row[name] for row in rows]
            columns[name] = values if name in (*_TEXTS, *_COUNTS, "needs_groups") else np.array(values, float)
        return narwhals.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """All four attributes as strict JSON, which is also written to `path` if one is given."""
        text = strict_json(asdict(self))
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return text

    @classmethod
    def from_json(cls, source: str | os.PathLike[str]) -> "Results":
        """The results in the text that `to_json` gave, or in the file that it wrote."""
        is_text = isinstance(source, str) and source.lstrip().startswith("{")
        content = json.loads(str(source) if is_text else Path(source).read_text(encoding="utf-8"))
        names = [field.name for field in fields(cls)]
        if not isinstance(content, dict) or not all(name in content for name in names):
            raise ValueError(f"This JSON is not from Results.to_json, which writes {', '.join(names)}.")
        return cls(*(content[name] for name in names))

    def plot(self, criterion: str | None = None, *, problem: str | None = None, ax: Any = None) -> Any:
        """Each method's mean error against its mean gap, with bars of one standard deviation. It needs matplotlib.

        Parameters
        ----------
        criterion : str, optional
            By default, the first that was measured.
        problem : str, optional
            The name of the problem to show, if there are several.
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
            The axes drawn on.
        """
        criteria = self.settings["criteria"]
        criterion = criteria[0] if criterion is None else choice("criterion", criterion, criteria)
        problems = list(dict.fromkeys(record["problem"] for record in self.records))
        if len(problems) > 1 or problem is not None:
            problems = [choice("problem", problem, problems)]
        rows = [row for row in self.summary() if row["problem"] in problems and row[criterion] is not None]
        if not rows:
            raise ValueError(f"No method has a {criterion} gap to plot. Print the results to see why.")
        return plotting.trade_off(rows, criterion, ax)

    def __repr__(self) -> str:
        return "\n\n".join(map(as_text, displays(self.summary(), self.records, self.settings, self.interrupted)))

    def _repr_html_(self) -> str:
        return "".join(map(as_html, displays(self.summary(), self.records, self.settings, self.interrupted)))
