"""`xilkit course export`: the folder that an instructor hands to students."""

import hashlib
import json
import os
import re
import shlex
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

from xilkit._util.files import PathLike
from xilkit.course import material, repository
from xilkit.course.own_wheel import own_wheel
from xilkit.course.repository import Repository

RECORD = ".exported.json"  # what was written, to tell an earlier export from someone's edits
UNRUN: dict[str, Any] = {"outputs": [], "execution_count": None}
BADGE = "[![Open in Colab](https://colab.research.google.com/assets/colab-badge.svg)]({})"
README = """# Explanatory interactive learning with xilkit

Catch a model that is right for the wrong reason, and teach it better. Begin with lesson 00.

{lessons}

- **On Colab**, {opening}. Colab forgets its files when you leave:
  save a copy of the notebook, and use the Lab's Download button.
- **On your own machine**, with Python 3.11 or newer, run `pip install jupyterlab anywidget`, and then
  `jupyter lab` in this folder.

Run each notebook's first cell first. If xilkit is missing, it installs it {source}.
The manual is in [docs](docs/tour.md).
"""


def export(
    folder: PathLike = "xilkit-course",
    *,
    repo: str | None = None,
    ref: str | None = None,
    wheel: PathLike | None = None,
) -> str:
    """Write the lessons, the manual and a README, unless that would destroy an edit. Returns what is left to do.

    repo, ref: the git repository that each notebook installs xilkit from, and its branch, tag or commit
    wheel:     xilkit's wheel, to copy into the folder; without `repo`, the notebooks install that.
               With neither, a wheel is made of the xilkit that is running.
    """
    if ref and repo is None:
        raise ValueError("A ref needs a repository: add --repo URL.")
    folder, source = material.destination(folder), None if repo is None else repository.parse(repo, ref)
    github = source if source and source.on_github else None
    clone = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    place = PurePosixPath(folder.relative_to(clone or folder.parent).as_posix())  # of the folder, in the repository

    lessons = material.notebooks()
    badges = {name: BADGE.format(github.colab(str(place / name))) if github else "" for name in lessons}
    manual = github.page(str(place / "docs")) if github else "docs"  # Colab opens a notebook without its folder
    files = {name: published(lesson, source, badges[name], manual) for name, lesson in lessons.items()}
    files |= material.pages() | {"README.md": _readme(lessons, badges, source)}
    if wheel or not source:
        files |= _given_wheel(Path(wheel).expanduser()) if wheel else own_wheel()
    _write(folder, files)

    installs = f"{source.requirement}, which students must be able to read" if source else "the wheel in the folder"
    advice = _how_to_push(github, clone, place) if github else "There are no Colab badges: they need --repo on GitHub."
    return f"Wrote the student folder {folder}\nThe first cell installs {installs}.\n{advice}"


def _how_to_push(repo: Repository, clone: Path | None, place: PurePosixPath) -> str:
    branch = "on the default branch" if repo.badge_ref == "HEAD" else f"at {repo.ref} (set a tag after the commit)"
    return (
        f"The badges work once the folder is at {place} in {repo.url}, {branch}.\n"
        f"{f'In {clone}' if clone else 'Copy the folder to the top of a clone. There'}, commit and push it, after:\n"
        f"  git add --force -- {shlex.quote(str(place))}"  # xilkit's .gitignore has the default folder
    )


def _given_wheel(path: Path) -> dict[str, bytes]:
    if not (re.fullmatch(r"xilkit-[\w.+-]+\.whl", path.name) and zipfile.is_zipfile(path)):
        raise ValueError(f"{path} is not a wheel called xilkit-….whl. `python -m build --wheel` makes one in dist/.")
    return {path.name: path.read_bytes()}


def first_cell(repo: Repository | None) -> dict[str, Any]:
    code = Path(__file__).with_name("first_cell.py").read_text(encoding="utf-8").split("\n", 1)[1].strip()
    source = code.replace('""', f'"{repo.requirement if repo else ""}"', 1)
    folded = {"cellView": "form", "jupyter": {"source_hidden": True}}  # on Colab, and in JupyterLab
    return {"cell_type": "code", "id": "install", "metadata": folded, "source": source} | UNRUN


def published(lesson: dict[str, Any], repo: Repository | None = None, badge: str = "", manual: str = "docs") -> bytes:
    """The lesson, with a first cell that installs from `repo`, and links to the manual in that folder."""
    cells = [first_cell(repo)]
    if badge:
        cells.append({"cell_type": "markdown", "id": "badge", "metadata": {}, "source": badge})
    # In a checkout, outputs and widget state may be a learner's.
    own = [cell for cell in lesson["cells"] if cell.get("id") != "install"]
    cells += [cell | UNRUN if cell["cell_type"] == "code" else cell for cell in own]
    metadata = {key: value for key, value in lesson["metadata"].items() if key != "widgets"}
    text = json.dumps(lesson | {"cells": cells, "metadata": metadata}, indent=1, ensure_ascii=False)
    return text.replace("](../docs/", f"]({manual}/").encode() + b"\n"


def _readme(lessons: dict[str, Any], badges: dict[str, str], repo: Repository | None) -> bytes:
    lines = []
    for name, lesson in lessons.items():
        text = "\n".join("".join(cell["source"]) for cell in lesson["cells"] if cell["cell_type"] == "markdown")
        title = re.search(r"^# (.+)", text, re.MULTILINE)
        lines.append(f"- [{title[1] if title else name}]({name}) {badges[name]}".rstrip())
    opening = "click a lesson's badge" if any(badges.values()) else "choose *File → Upload notebook*"
    wheel = "from your instructor's wheel,\n`xilkit-….whl`. Upload that on Colab, or keep it in this folder"
    source = f"from `{repo.requirement}`" if repo else wheel
    return README.format(lessons="\n".join(lines), opening=opening, source=source).encode()


def _write(folder: Path, files: dict[str, bytes]) -> None:
    try:
        earlier = dict(json.loads((folder / RECORD).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        earlier = {}
    digests = {name: _digest(content) for name, content in files.items()}
    present = {name: _digest((folder / name).read_bytes()) for name in files if os.path.lexists(folder / name)}
    edited = [name for name, digest in present.items() if digest not in (digests[name], earlier.get(name))]
    if edited:
        raise ValueError(
            f"Nothing was written, since that would destroy edits in {folder}: {', '.join(edited)}. "
            "Move what you want to keep, or export to another folder."
        )
    material.write(folder, files | {RECORD: json.dumps(earlier | digests, indent=1).encode()})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()  # on Windows, git changes the ends of lines
