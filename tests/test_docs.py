import re
import runpy

import matplotlib
import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page):
    matplotlib.use("agg")
    exec(compile("\n".join(EXAMPLES[page]), page, "exec"), {"__name__": "example"})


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
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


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
