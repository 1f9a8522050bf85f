"""The result of an audit."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import fairkernel
from fairkernel.assessment import sample
from fairkernel.assessment.auditing.classes import class_figures, class_texts, widest_gaps
from fairkernel.assessment.auditing.favoured import Favoured, oriented
from fairkernel.assessment.auditing.findings import Plain, Section, compared_groups, shown_metrics, tests_used
from fairkernel.assessment.auditing.joint import Joint
from fairkernel.assessment.auditing.reference import labels_by_attribute, position_among, reference_of
from fairkernel.assessment.auditing.summary import summary
from fairkernel.assessment.render import label_text
from fairkernel.assessment.report import Report
from fairkernel.assessment.table import Table
from fairkernel.assessment.tabulating import Options
from fairkernel.data.vocabulary import positive_label
from fairkernel.support.errors import listing


@dataclass(frozen=True)
class Settings:
    options: Options
    min_share: float
    reference: Any
    level: float
    weights_are: str
    positive_is_favourable: bool
    title: str


class Audit:
    """Each attribute alone and their intersections. `audit` makes one.

    `audit["sex"]` and `audit["sex", "race"]` are the `Report`s that `assess` gives for those columns.
    """

    def __init__(self, shards: list[Joint], outcome: Favoured | None, settings: Settings) -> None:
        self._shards = shards
        self._settings = settings
        self._table(shards, tuple(self.attributes[:1])).checked(settings.options.pos_label)
        self._references = labels_by_attribute(settings.reference, tuple(self.attributes))
        for name, label in self._references.items():
            compared = compared_groups(self._report(shards, (name,)))
            if position_among(label, compared) is None:
                raise ValueError(
                    f"The reference for {name!r} is {label!r}, which is not among the groups that are compared: "
                    f"{listing(list(map(repr, compared)))}."
                )
        self._figures = self._measure(outcome)

    @property
    def attributes(self) -> list[Any]:
        """The columns' names. Unnamed ones go by position, and a single one by `"group"`."""
        return list(self._shards[0].labels)

    def keys(self) -> list[tuple[Any, ...]]:
        """The attributes of each table: each alone, then each pair, and so on.

        Returns
        -------
        list of tuple
            Each is a key of this audit.
        """
        names = self.attributes
        return [key for size in range(1, len(names) + 1) for key in combinations(names, size)]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.keys())

    def __getitem__(self, key: Any) -> Report:
        names = tuple(key) if isinstance(key, tuple | list) and key not in self.attributes else (key,)
        if not names or any(name not in self.attributes for name in names) or len(set(names)) < len(names):
            raise KeyError(f"Choose one or more of the attributes {self.attributes}, each once; got {key!r}.")
        table = self._table(self._shards, names)
        return Report(table, self._shards[0].rows_in(names, table), min_share=self._settings.min_share)

    def to_dict(self) -> dict[str, Any]:
        """Everything on the page, as values that strict JSON can hold. Labels are text, and undefined figures None.

        Returns
        -------
        dict
            What was measured, and `sections`: for each of `keys()`, its `groups` and `comparisons`. With several
            `classes` there is a section for each key and `class`, and `widest_gaps` names the class behind each gap.
        """
        return deepcopy(self._figures)

    def to_html(self) -> str:
        """One self-contained page, for the screen and for print. It has no script and loads nothing.

        Returns
        -------
        str
            The page, in ASCII, so that it can be saved in any encoding.
        """
        from fairkernel.assessment.auditing.page import render  # only the page needs Jinja

        return render(self._figures).encode("ascii", "xmlcharrefreplace").decode()

    def __repr__(self) -> str:
        return summary(self._figures)

    def _table(self, shards: list[Joint], names: tuple[Any, ...]) -> Table:
        pos_label = self._settings.options.pos_label
        return reduce(lambda total, table: total.merged(table, pos_label), (each.summed_to(names) for each in shards))

    def _report(self, shards: list[Joint], names: tuple[Any, ...]) -> Report:
        """A report on the sums alone, which spares a pass over the scored rows."""
        return Report(self._table(shards, names), min_share=self._settings.min_share)

    def _favoured(self, outcome: Favoured, names: tuple[Any, ...]) -> Report:
        table = oriented(self._table(outcome.shards, names), self._settings.positive_is_favourable)
        return Report(table, min_share=self._settings.min_share)

    def _measure(self, outcome: Favoured | None) -> Plain:
        settings = self._settings
        sections = [
            Section(
                names,
                self._report(self._shards, names),
                None if outcome is None else self._favoured(outcome, names),
                None if outcome is None or settings.positive_is_favourable else self._report(outcome.shards, names),
                reference_of(self._references, names),
                settings.level,
                settings.weights_are,
            )
            for names in self.keys()
        ]
        first = sections[0]
        sample.flag_whole_weights(first.report._sums, settings.weights_are)  # the sections are measured in silence
        n_pairs = sum(section.n_pairs for section in sections)
        of_classes: Plain = {}
        if first.report.classes:
            figures = [own for section in sections for own in class_figures(section, n_pairs)]
            gaps = [gap for section in sections for gap in widest_gaps(section)]
            of_classes = {"classes": class_texts(first.report), "widest_gaps": gaps}
            of_classes |= {"positive_label": None, "positive_is_favourable": None, "overall_rate": None}
        else:
            figures = [section.figures(n_pairs) for section in sections]
        tables = [shard.table for shard in self._shards]
        return {
            "title": settings.title,
            "version": fairkernel.__version__,
            "attributes": list(map(label_text, self.attributes)),
            "n_rows": sum(int(table.sums["rows"].sum()) for table in tables),
            "total": first.report.overall("count"),
            "is_weighted": any((table.sums["weight"] != table.sums["rows"]).any() for table in tables),
            "weights_are_frequencies": sample.are_frequencies(first.report._sums, settings.weights_are),
            "has_row_ids": "person_counts" in tables[0].sums,
            "controls": list(map(label_text, tables[0].layout.stratum_columns or ())),
            "n_strata": len(first.report.strata),
            "task": settings.options.task,
            "positive_label": label_text(positive_label(settings.options.pos_label)),
            "positive_is_favourable": settings.positive_is_favourable,
            "cutoff": None if settings.options.cutoff is None else str(settings.options.cutoff),
            "median": None if outcome is None else outcome.median,
            "median_is_favourable": None if outcome is None else outcome.median_is_favourable,
            "rate": None if outcome is None else outcome.rate,
            "overall_rate": None if first.favoured is None else first.favoured.overall("selection_rate"),
            "metrics": shown_metrics(first.report),
            "min_share": settings.min_share,
            "level": settings.level,
            "n_comparisons": n_pairs,
            "n_pairs": n_pairs,
            "tests": tests_used(figures),
            "sections": figures,
            **of_classes,
        }
