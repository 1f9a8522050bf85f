"""The small plots of an audit's page, as SVG. They are not escaped, so they take numbers only, and never users' text.

Each row has a plot of its own, so that it stays beside its label however that wraps or the page breaks. As Jinja's
macros, they would take most of the page's time.
"""

from fairkernel.assessment.auditing.findings import FOUR_FIFTHS, Plain

_CROWDED_AXIS = 2  # from this length on, a label at 1 would run into that of four-fifths


def _x(value: float, end: float) -> str:
    return f"{100 * min(value / end, 1):.2f}%"


def _mark(value: float, low: float | None, high: float | None, end: float) -> str:
    """A dot, a bar for its interval, and an arrow if either lies past the end. A `high` of None is infinite."""
    bar = dot = arrow = ""
    if low is not None:
        bar = f'<line x1="{_x(low, end)}" x2="{_x(end if high is None else high, end)}" y1="50%" y2="50%"/>'
    if value <= end:
        dot = f'<circle cx="{_x(value, end)}" cy="50%" r="3"/>'
    if value > end or (low is not None and (high is None or high > end)):
        arrow = '<text x="100%" y="50%" dx="4" dy="4">&#8250;</text>'
    return f'<g class="mark">{bar}{dot}</g>{arrow}'


def ratio_axis(end: float) -> str:
    ticks = [0, FOUR_FIFTHS, end, 1] if end < _CROWDED_AXIS else [0, FOUR_FIFTHS, end]
    labels = "".join(f'<text x="{_x(tick, end)}" y="11">{tick:g}</text>' for tick in ticks)
    return f'<svg height="16" role="img" aria-label="Ratios from 0 to {end}">{labels}</svg>'


def ratio(row: Plain, end: float) -> str:
    one = _x(1, end)
    rule = _x(FOUR_FIFTHS, end)
    mark = "" if row["ratio"] is None else _mark(row["ratio"], row["ratio_low"], row["ratio_high"], end)
    return (
        '<svg height="26" aria-hidden="true"><line class="grid" x1="0" x2="0" y2="100%"/>'
        f'<line class="grid" x1="{one}" x2="{one}" y2="100%"/>'
        f'<line class="rule" x1="{rule}" x2="{rule}" y2="100%"/>{mark}</svg>'
    )


def rate(estimate: Plain) -> str:
    mark = _mark(estimate["value"], estimate["low"], estimate["high"], 1)
    return f'<svg height="10" aria-hidden="true"><line class="grid" x2="100%" y1="50%" y2="50%"/>{mark}</svg>'
