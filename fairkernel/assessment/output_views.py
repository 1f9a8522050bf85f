"""The parts of `Report` that give it as a dict, a frame or a printed table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairkernel.assessment import export, render, sample
from fairkernel.assessment.class_views import with_class
from fairkernel.assessment.comparing import (
    Extremes,
)
from fairkernel.assessment.evidence import SMALL_CELL
from fairkernel.assessment.functions import MetricLike, title, titled
from fairkernel.assessment.gap_views import GapViews
from fairkernel.assessment.measurements import GROUPS, STRATA
from fairkernel.support.arguments import choice


class OutputViews(GapViews):
    def to_dict(self, metrics: Sequence[MetricLike] | None = None) -> dict[str, dict[str, Any]]:
        """The figures as plain values. Undefined ones are NaN, without a warning.

        Groups that JSON cannot take as keys, such as tuples and dates, become text: `"Female / Black"`.

        Parameters
        ----------
        metrics : list of str or callable, optional
            By default, those that need no further pass over the rows, and the mean score.

        Returns
        -------
        dict
            For each metric: `by_group` (a dict), `overall`, `gap`, `ratio`, `lowest` and `highest`. Where each class
            has the metric, a figure in the first two is a dict by class, `class` is the one behind the gap, and
            `by_class` has the last four for each.
        """
        named = titled(self._default_metrics() if metrics is None else metrics)
        groups = self._table.layout.groups
        key_of = dict(zip(groups, export.json_keys(groups), strict=True))
        return {name: self._entry(metric, key_of) for name, metric in named.items()}

    def _entry(self, metric: MetricLike, key_of: dict[Any, Any]) -> dict[str, Any]:
        if not self._is_per_class(metric):
            return export.as_dict(self._summary(metric), key_of)
        keys = export.json_keys(self.classes)
        by_class = [export.as_dict(report._summary(metric), key_of) for report in self._class_reports]
        label, widest = self._widest(metric)
        key = None if label is None else keys[self.classes.index(label)]
        return export.with_classes(export.as_dict(widest, key_of), dict(zip(keys, by_class, strict=True)), key)

    def _widest(self, metric: MetricLike) -> tuple[Any, render.Summary]:
        """The class with the widest gap, or None, and a summary whose comparisons are the worst of any class."""
        report, name = self._as_yes_or_no(metric)
        summary = report._summary(name)
        return None if summary.lowest is None else with_class(report.extremes(name), name).label, summary

    def _summary(self, name: MetricLike) -> render.Summary:
        values = self._values(name)[self._comparable()]
        is_defined = not np.isnan(values).any() and not self._too_few_remain()
        is_compared = is_defined and len(self._table.layout.groups) > 1
        if is_compared:
            extremes = self.extremes(name)
        else:
            extremes = Extremes(0.0 if is_defined else np.nan, title(name), None, None, None)
        has_ratio = is_compared and values.min() >= 0 and values.any()
        return render.Summary(
            by_group=self._values(name, STRATA)[0].tolist(),
            overall=float(self._values(name, STRATA, GROUPS)[0, 0]),
            gap=extremes.gap,
            ratio=self.ratio(name) if has_ratio else np.nan,
            lowest=extremes.lowest,
            highest=extremes.highest,
        )

    def to_frame(self, metrics: Sequence[MetricLike] | None = None, backend: str = "pandas") -> Any:
        """The metrics of each group as a table.

        Parameters
        ----------
        metrics : list of str or callable, optional
            By default, those that need no further pass over the rows, and the mean score.
        backend : str
            "pandas", "polars" or "pyarrow".

        Returns
        -------
        frame of shape (n_groups, 1 + n_metrics)
            A `group` column, and one column per metric. If each class has one of the metrics, there is a row for each
            group and class, and a `class` column. A figure of all classes is then repeated.
        """
        import narwhals

        choice("backend", backend, ("pandas", "polars", "pyarrow"))
        labels = list(self._table.layout.groups)
        groups = labels if backend == "pandas" else export.typed_column(labels)
        named = titled(self._default_metrics() if metrics is None else metrics)
        values = {name: self._values(metric, STRATA)[0] for name, metric in named.items()}
        columns: dict[str, Any] = {"group": groups, **values}
        if any(map(self._is_per_class, named.values())):
            classes = self.classes if backend == "pandas" else export.typed_column(self.classes)
            columns = export.by_group_and_class(groups, classes, values)
        return narwhals.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]

    def _displays(self) -> list[render.Display]:
        """One table, or one for all classes together and one for each."""
        available = self._available_metrics()
        names = [name for name in render.HEADINGS if name in available]
        if not (classes := self.classes):
            return [self._display(names)]
        per_class = list(filter(self._is_per_class, names))
        widest = {name: self._widest(name) for name in per_class}
        notes = [render.widest_note(name, *found) for name, found in widest.items() if found[0] is not None]
        named = [label for label, _ in widest.values() if label is not None]
        shown = list(dict.fromkeys([*named, *classes]))[: render.MOST_CLASSES]
        if len(shown) < len(classes):
            notes.append(f"{len(classes) - len(shown)} more classes are not shown; to_frame() has them all.")
        displays = [self._all_classes._display([name for name in names if name not in per_class], "all classes")]
        displays += [
            self.of_class(label)._display(per_class, f"class {render.label_text(label)}", len(classes))
            for label in sorted(shown)
        ]
        return render.together(displays, notes)

    def _display(self, names: list[str], heading: str = "group", n_tables: int = 1) -> render.Display:
        summaries = {name: self._summary(name) for name in names}
        compared = [name for name in names if name != "count" and not np.isnan(summaries[name].gap)]
        return render.lay_out(
            self._table.layout.groups,
            summaries,
            evidence={name: self._evidence(name, n_tables) for name in compared},
            small=set(self._small_groups(names, SMALL_CELL, "auto")),
            n_strata=len(self._table.layout.strata),
            compared=self._is_compared.tolist(),
            min_share=self._min_share,
            ambiguous_weights=sample.weights_are_ambiguous(self._sums),
            heading=heading,
        )

    def __repr__(self) -> str:
        return "\n\n".join(map(render.as_text, self._displays()))

    def _repr_html_(self) -> str:
        return "".join(map(render.as_html, self._displays()))
