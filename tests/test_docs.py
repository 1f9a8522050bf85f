import ast
import inspect
import io
import re
import runpy
from collections import defaultdict
from itertools import takewhile

import matplotlib
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairkernel as fk
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


DECIMAL = re.compile(r"(-?\d+\.\d*)")


def run_example(source, name):
    """What each line printed, by its number."""
    printed = defaultdict(str)

    def record(*values, **options):
        text = io.StringIO()
        print(*values, **options, file=text)
        printed[inspect.currentframe().f_back.f_lineno] += text.getvalue()

    exec(compile(source, name, "exec"), {"__name__": "example", "print": record})
    return printed


def shown_outputs(source):
    """The comment lines directly under each `print`, by the number of its first line."""
    lines = source.splitlines()
    shown = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "print":
            comments = takewhile(lambda line: line.startswith("#"), lines[node.end_lineno :])
            shown[node.lineno] = "\n".join(line[2:] for line in comments)
    return shown


def agree(shown, printed):
    """Spacing apart, the text is the same. A decimal may be off by one in its last place, as rounding can make it."""
    ours = DECIMAL.split(shown)
    theirs = DECIMAL.split(printed)
    if [text.split() for text in ours[::2]] != [text.split() for text in theirs[::2]]:
        return False
    for pair in zip(ours[1::2], theirs[1::2], strict=True):
        places = max(1, *(len(number.partition(".")[2]) for number in pair))
        if abs(float(pair[0]) - float(pair[1])) > 1.5 * 10**-places:
            return False
    return True


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_print_what_they_show(page):
    matplotlib.use("agg")
    source = "\n".join(EXAMPLES[page])
    printed = run_example(source, page)
    shown = shown_outputs(source)
    assert shown, "an example shows its output"
    assert not any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(source))), "print it instead"
    assert printed.keys() == shown.keys()
    assert [(shown[line], text) for line, text in printed.items() if not agree(shown[line], text)] == []


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("gap 0.25", "gap  0.26\n", True),
        ("[0.5  0.25]", "[0.49 0.25]", True),
        ("0.000", "-0.000", True),
        ("gap 0.25", "gap 0.27", False),
        ("gap 0.25", "error 0.25", False),
        ("[0. 1.]", "[1. 1.]", False),
        ("[0 1]", "[1 1]", False),
        ("0.25", "nan", False),
        ("", "0.25", False),
    ],
)
def test_only_rounding_and_spacing_may_differ(shown, printed, expected):
    assert agree(shown, printed) is expected


def test_the_api_reference_is_current():
    expected = runpy.run_path(str(ROOT / "docs" / "build.py"))["api_reference"]()
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == expected, "run python docs/build.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_numpydoc_sections_become_lists():
    def example():
        """Do it.

        Parameters
        ----------
        a, b : ndarray of shape (n,)
            Two
            columns.

        Returns
        -------
        float
            The gap.
        """

    text = runpy.run_path(str(ROOT / "docs" / "build.py"))["_text"](example)
    assert text.split("\n\n") == [
        "Do it.",
        "Parameters:",
        "- `a`, `b` (ndarray of shape (n,)): Two columns.",
        "Returns:",
        "- float: The gap.",
    ]


CALLS_TO_CHOOSE_FROM = re.findall(r"\| \[`(fk\..*?)`\]", (ROOT / "docs" / "choosing.md").read_text("utf-8"))


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
def test_the_calls_to_choose_from_run_as_written():
    data = fk.datasets.make_biased(1000, 3)
    model = LogisticRegression().fit(data.X, data.y)
    scores = model.decision_function(data.X)
    names = {
        "fk": fk,
        "X": data.X,
        "y": data.y,
        "g": data.sensitive["group"],
        "learner": LogisticRegression(),
        "regressor": LinearRegression(),
        "model": model,
        "decisions": model.predict(data.X),
        "scores": scores,
        "amounts": scores,
    }
    assert len(CALLS_TO_CHOOSE_FROM) == 13
    for call in CALLS_TO_CHOOSE_FROM:
        assert eval(call, names) is not None, call
