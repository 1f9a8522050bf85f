"""An audit's figures as a few lines of text."""

from collections.abc import Iterator
from operator import itemgetter

from fairkernel.assessment.auditing.findings import Plain
from fairkernel.assessment.auditing.wording import firmer_comparisons, most_adverse, percent_text, ratio_text, role

_MOST_LISTED = 5  # groups under one reference; the page has them all


def summary(figures: Plain) -> str:
    lines = [f"Audit of {figures['n_rows']:,} rows"]
    if figures.get("median_is_favourable"):
        lines.append("Few scores or none are better than the median, so one equal to it counts as favourable.")
    for section in figures["sections"]:
        of_class = f", class {section['class']}" if "class" in section else ""
        counts = [f"{len(section['groups'])} groups", *map(_count, section["comparisons"])]
        lines.append(f"{' x '.join(section['attributes'])}{of_class}: {', '.join(counts)}")
        lines += (f"  {line}" for line in _details(section))
    lines += [
        f"{' x '.join(gap['attributes'])}: the widest gap in {gap['metric']} is in class {gap['class']}"
        + (", without the small groups" if gap.get("omits_small_groups") else "")
        for gap in figures.get("widest_gaps", [])
        if gap["class"] is not None
    ]
    return "\n".join(lines)


def _count(comparison: Plain) -> str:
    """A group without a ratio has not passed the rule, so it is counted apart."""
    others = [row for row in comparison["rows"] if not row["is_reference"]]
    n_undefined = sum(row["ratio"] is None for row in others)
    if n_undefined == len(others):
        return f"no ratio to {comparison['reference']} is defined"
    text = f"{sum(row['under_four_fifths'] for row in others)} under four-fifths of {comparison['reference']}"
    return f"{text} and {n_undefined} without a ratio" if n_undefined else text


def _details(section: Plain) -> Iterator[str]:
    """What the counts alone would hide."""
    firmer = firmer_comparisons(section)
    rate = "favourable rate" if "adverse" in section["groups"][0] else "rate"
    for comparison in section["comparisons"]:
        reference = comparison["reference"]
        if comparison in firmer:
            yield f"against {reference}, {role(section, comparison, rate)}:"
            under = sorted((row for row in comparison["rows"] if row["under_four_fifths"]), key=itemgetter("p_value"))
            for row in under[:_MOST_LISTED]:
                tests = f"p = {row['p_value']:.2g}, adjusted p = {row['p_adjusted']:.2g}"
                yield f"  {row['group']}: ratio {ratio_text(row['ratio'])}, {tests}"
            if len(under) > _MOST_LISTED:
                yield f"  and {len(under) - _MOST_LISTED} more"
            elif not under:
                yield f"  {_count(comparison)}"
        if worst := most_adverse(section, comparison):
            rates = f"{percent_text(worst['rate'])} for {worst['group']}, {percent_text(worst['reference_rate'])}"
            yield f"adverse rate: {rates} for {reference}, ratio {ratio_text(worst['adverse_ratio'])}"
