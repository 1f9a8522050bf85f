"""Rebuild docs/api.md from the docstrings, and the README's plot: `python docs/build.py`."""

import inspect
from itertools import groupby
from pathlib import Path

import griffe

import fairkernel as fk

HERE = Path(__file__).parent

# Results are made by the library, so their constructors are not shown; nor are those of errors.
RESULTS = ("Audit", "Report", "Slice", "Frontier", "Solution", "Constraints", "Dataset", "Results")


def _signature(function) -> str:
    signature = inspect.signature(getattr(function, "py_func", function))
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def _items(entries) -> str:
    """A Markdown list. Neighbours with the same type and description, as from `a, b : int`, share an item."""
    lines = []
    for (annotation, description), alike in groupby(entries, lambda entry: (entry.annotation, entry.description)):
        names = [f"`{entry.name}`" for entry in alike if getattr(entry, "name", "")]
        heading = ", ".join(names)
        if annotation:
            heading = f"{heading} ({annotation})" if heading else str(annotation)
        text = " ".join(description.split())
        lines.append("- " + ": ".join(filter(None, [heading, text])))
    return "\n".join(lines)


def _section(section) -> str:
    if isinstance(section, griffe.DocstringSectionText):
        return section.value
    if isinstance(section, griffe.DocstringSectionAdmonition):
        return f"{section.title}: {section.value.description}"
    if isinstance(section, griffe.DocstringSectionExamples):
        return "\n\n".join(f"```text\n{text}\n```" for _, text in section.value)
    return f"{section.kind.value.capitalize()}:\n\n{_items(section.value)}"


def _text(value) -> str:
    """A numpydoc docstring as Markdown."""
    docstring = griffe.Docstring(inspect.getdoc(value) or "")
    return "\n\n".join(map(_section, docstring.parse("numpy", warnings=False)))


def _members(cls) -> dict:
    """The public attributes of a class and of its bases in this package, as they were defined."""
    members = {}
    for owner in cls.__mro__:
        if owner.__module__.partition(".")[0] != "fairkernel":
            continue
        for name, raw in vars(owner).items():
            if not name.startswith(("_", "set_")):  # scikit-learn adds a set_*_request for each method
                members.setdefault(name, raw)
    return members


def _member_entries(cls) -> list[str]:
    entries = []
    for name, raw in _members(cls).items():
        if cls is fk.Constraints and not isinstance(raw, classmethod):
            continue
        member = getattr(cls, name)
        is_property = isinstance(raw, property)
        if (is_property or callable(member)) and member.__doc__:
            signature = "" if is_property else _signature(member)
            entries.append(f"**`.{name}{signature}`**\n{_text(member)}")
    return entries


def _entry(name: str, value, prefix: str = "") -> list[str]:
    is_class = inspect.isclass(value)
    is_result = is_class and (issubclass(value, Exception) or name in RESULTS)
    parts = [f"### {name}"]
    if not is_result:
        parts.append(f"`{prefix}{name}{_signature(value)}`")
    parts.append(_text(value))
    if is_class:
        parts += _member_entries(value)
    return parts


def api_reference() -> str:
    from fairkernel.integrations import fairlearn

    plots = ["rates", "frontier", "alternatives", "history", "influence", "sampling"]
    parts = ["# API reference", "Built from the docstrings by `python docs/build.py`."]
    for title, module, names in [
        ("fairkernel", fk, fk.__all__),
        ("Plots", fk.plot, plots),
        ("Comparing methods", fk.bench, fk.bench.__all__),
        ("Data sets", fk.datasets, fk.datasets.__all__),
        ("Fairlearn", fairlearn, ["ExponentiatedGradient"]),
        ("Kernels", fk.kernels, fk.kernels.__all__),
    ]:
        parts.append(f"## {title}")
        for name in names:
            parts += _entry(name, getattr(module, name), f"{module.__name__}.")
    return "\n\n".join(filter(None, parts)) + "\n"


def draw_frontier() -> None:
    train, _ = fk.datasets.load_adult()
    ax = None
    rows = {"sensitive_features": train.sensitive["sex"]}
    for criterion in ("demographic_parity", "equalized_odds"):
        curve = fk.frontier(None, train.X, train.y, constraint=criterion, **rows)
        ax = fk.plot.frontier(curve, label=f"{criterion.replace('_', ' ')} ({curve.n_fits} fits)", ax=ax)
    ax.figure.savefig(HERE / "frontier.png", dpi=100)


if __name__ == "__main__":
    (HERE / "api.md").write_text(api_reference(), encoding="utf-8")
    draw_frontier()
