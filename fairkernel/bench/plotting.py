"""The trade-off between error and a gap."""

from collections import defaultdict
from itertools import cycle
from typing import Any

from fairkernel.assessment.render import label_text
from fairkernel.bench.report import Record
from fairkernel.plot import _axes

_MARKERS = "osD^vPX"  # seven, against matplotlib's ten colours, so that no pair comes back soon
_AS_TEXT = {"parse_math": False, "usetex": False}  # names are users' text: no $...$ mathematics and no TeX


def trade_off(rows: list[Record], criterion: str, ax: Any) -> Any:
    """Draw the summary's rows for one problem."""
    ax = _axes(ax)
    families = defaultdict(list)
    for row in rows:
        families[row["family"]].append(row)
    handles = []
    for own, marker in zip(families.values(), cycle(_MARKERS)):
        gaps, errors = ([row[name] for row in own] for name in (criterion, "error"))
        across, up = ([row[f"{name}_sd"] or 0.0 for row in own] for name in (criterion, "error"))
        handles.append(ax.errorbar(gaps, errors, xerr=across, yerr=up, marker=marker, elinewidth=0.7, capsize=2))
    ax.set_xlim(left=0)
    ax.set_xlabel(f"{criterion.replace('_', ' ')} gap on test rows")
    ax.set_ylabel("error on test rows")
    ax.set_title(label_text(rows[0]["problem"]), **_AS_TEXT)
    # The names go in afterwards, since matplotlib leaves out those that start with an underscore.
    legend = ax.legend(handles, ["name"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, family in zip(legend.get_texts(), families, strict=True):
        text.set(text=label_text(family), **_AS_TEXT)
    return ax
