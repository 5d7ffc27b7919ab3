import re
from pathlib import Path

import pytest

import xilkit as xk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
def test_the_tour_runs():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "tour.md").read_text(encoding="utf-8"), re.S):
        exec(code, names)
    assert names["result"].table.loc["after", "test_accuracy"] > 95


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(encoding="utf-8"), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
def test_the_published_tables_are_those_of_the_bundled_results():
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    for outcome in xk.experiments.stored(xk.experiments.BUNDLED):
        assert [line for line in repr(outcome).splitlines() if line.startswith("|") and line not in page] == []
