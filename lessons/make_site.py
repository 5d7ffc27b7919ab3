"""Build the site: the manual, the lessons with their stored outputs, and a reference from the docstrings.

python lessons/make_site.py [FOLDER]     by default build/site; a broken link or anchor is an error
"""

import html
import logging
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from latex2mathml.converter import convert as as_mathml
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort
from nbconvert import MarkdownExporter

import xilkit as xk

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("datasets", "models", "select", "explain", "obtain", "revise", "training", "metrics", "plots", "loop")
PACKAGES += ("carry", "course", "study", "experiments")
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)
NO_OUTPUTS = "\n\n!!! note\n    This lesson's data may not be passed on, so it is shown without its outputs.\n"


def lesson_page(path: Path, folder: Path) -> None:
    notebook = nbformat.read(path, 4)
    if not any(cell.get("outputs") for cell in notebook.cells):
        notebook.cells[0].source += NO_OUTPUTS
    exporter = MarkdownExporter()
    exporter.display_data_priority = ["text/markdown", "image/png", "text/html", "text/plain"]
    text, resources = exporter.from_notebook_node(notebook, {"unique_key": path.stem})
    for name, content in resources["outputs"].items():
        (folder / name).write_bytes(content)
    text = re.sub(r"(\]\(\d\d_\w+)\.ipynb", r"\1.md", text)
    text = re.sub(r"`(docs/[\w-]+\.md)`", r"[\1](../\1)", text)
    text = re.sub(r"(?m)^(?![-\d|\s])(.+)\n(?=- |1\. )", r"\1\n\n", text)  # MkDocs wants a blank line before a list
    (folder / f"{path.stem}.md").write_text(text, encoding="utf-8")


def reference_page(title: str, package: object, names: list[str]) -> str:
    lines = [f"# {title}"]
    for name in names:
        thing = getattr(package, name)
        defined = getattr(thing, "function", thing)  # of an explainer or a penalty
        if callable(defined) and (package is xk or name not in xk.__all__):  # each stands on one page
            lines.append(f"::: {defined.__module__}.{defined.__name__}")
    return "\n\n".join(lines) + "\n"


def gather(pages: Path) -> list[dict[str, object]]:
    """Write every page into this folder, and return the menu."""
    shutil.copytree(ROOT / "docs", pages / "docs")
    for folder in ("lessons", "reference", "data"):
        (pages / folder).mkdir()
    shutil.copy(ROOT / "data" / "README.md", pages / "data")
    shutil.copy(ROOT / "CHANGELOG.md", pages)
    shutil.copy(ROOT / "LICENSE", pages / "LICENSE.md")
    home = (ROOT / "README.md").read_text(encoding="utf-8").replace("](LICENSE)", "](LICENSE.md)")
    home = re.sub(r"\]\(notebooks/(\w+)\.ipynb", r"](lessons/\1.md", home)
    (pages / "index.md").write_text(re.sub(r"\[(\w+)\]\(notebooks/solutions\)", r"\1", home), encoding="utf-8")

    lessons = sorted((ROOT / "notebooks" / "solutions").glob("[0-9][0-9]_*.ipynb"))
    for path in lessons:
        lesson_page(path, pages / "lessons")
    references = {"xilkit": reference_page("xk", xk, [name for name in xk.__all__ if name not in PACKAGES])}
    for name in PACKAGES:
        references[name] = reference_page(f"xk.{name}", getattr(xk, name), getattr(xk, name).__all__)
    for name, text in references.items():
        (pages / "reference" / f"{name}.md").write_text(text, encoding="utf-8")

    manual = dict.fromkeys(re.findall(r"\]\((docs/[\w-]+\.md)\)", home.partition("## Manual")[2]))
    return [
        {"Home": ["index.md", "CHANGELOG.md", "data/README.md", {"Licence": "LICENSE.md"}]},
        {"Lessons": [f"lessons/{path.stem}.md" for path in lessons]},
        {"Manual": list(manual)},
        {"Reference": [f"reference/{name}.md" for name in references]},
    ]


def with_mathml(page: str) -> str:
    """Browsers show MathML by themselves, so the site needs no script from elsewhere."""
    return FORMULA.sub(
        lambda found: as_mathml(html.unescape(found[2]), display="block" if found[1] == "div" else "inline"), page
    )


def main(target: Path) -> None:
    logging.basicConfig(level=logging.WARNING)
    with tempfile.TemporaryDirectory() as pages:
        menu = gather(Path(pages))
        settings = load_config(str(ROOT / "lessons" / "mkdocs.yml"), docs_dir=pages, site_dir=str(target), nav=menu)
        try:
            build(settings)
        except Abort as error:
            sys.exit(error.message)
    for path in (target / "lessons").glob("*.html"):
        path.write_text(with_mathml(path.read_text(encoding="utf-8")), encoding="utf-8")
    print(f"Open {target / 'index.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute() if sys.argv[1:] else ROOT / "build" / "site")
