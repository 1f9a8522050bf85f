"""Rebuild docs/api.md from the docstrings, and the README's plot: `python docs/build.py`."""

import inspect
from pathlib import Path

import fairkernel as fk

HERE = Path(__file__).parent


def _signature(function) -> str:
    signature = inspect.signature(getattr(function, "py_func", function))
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def _text(value) -> str:
    """The docstring, with each entry of an indented section as a list item."""
    lines = []
    for line in (inspect.getdoc(value) or "").splitlines():
        is_entry = line.startswith("    ") and not line.startswith("     ")
        lines.append("- " + line.lstrip() if is_entry else line + "\n" * (line in ("Parameters:", "Attributes:")))
    return "\n".join(lines)


def _entry(name: str, value, prefix: str = "") -> list[str]:
    # Results are made by the library, so their constructors are not shown; nor are those of errors.
    is_called = not inspect.isclass(value) or not (
        issubclass(value, Exception) or name in ("Report", "Frontier", "Solution", "Constraints", "Dataset")
    )
    parts = [f"### {name}", f"`{prefix}{name}{_signature(value)}`" if is_called else "", _text(value)]
    for member, raw in vars(value).items() if inspect.isclass(value) else ():
        is_listed = name != "Constraints" or isinstance(raw, classmethod)
        if (
            not member.startswith(("_", "set_"))
            and is_listed
            and (callable(found := getattr(value, member)) or isinstance(raw, property))
            and found.__doc__
        ):
            parts.append(f"**`.{member}{'' if isinstance(raw, property) else _signature(found)}`**\n{_text(found)}")
    return parts


def api_reference() -> str:
    from fairkernel.integrations import fairlearn

    plots = ["rates", "frontier", "history", "influence", "sampling"]
    parts = ["# API reference", "Built from the docstrings by `python docs/build.py`."]
    for title, module, names in [
        ("fairkernel", fk, fk.__all__),
        ("Plots", fk.plot, plots),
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
    ax, rows = None, {"sensitive_features": train.sensitive["sex"]}
    for criterion in ("demographic_parity", "equalized_odds"):
        curve = fk.frontier(None, train.X, train.y, constraint=criterion, **rows)
        ax = fk.plot.frontier(curve, label=f"{criterion.replace('_', ' ')} ({curve.n_fits} fits)", ax=ax)
    ax.figure.savefig(HERE / "frontier.png", dpi=100)


if __name__ == "__main__":
    (HERE / "api.md").write_text(api_reference(), encoding="utf-8")
    draw_frontier()
