"""The files that are meant for students. They are picked by name, since learners also work in a checkout."""

import importlib.util
import json
import re
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from xilkit._util.files import PathLike, bundled, replacing


def lessons() -> list[Path]:
    paths = sorted(bundled("notebooks").iterdir())
    return [path for path in paths if re.fullmatch(r"\d\d_[a-z0-9_]+\.ipynb", path.name)]


def notebooks() -> dict[str, Any]:
    """Each lesson's JSON, by the name of its file."""
    return {path.name: json.loads(path.read_bytes()) for path in lessons()}


def scripts(part: str = "*") -> list[Path]:
    """The lessons' "exercises" or "diagrams", which an author edits beside their text."""
    return sorted(bundled("lessons").glob(f"[0-9][0-9]-{part}.py"))


@cache
def modules(part: str) -> list[ModuleType]:
    found = []
    for path in scripts(part):
        spec: Any = importlib.util.spec_from_file_location(f"xilkit-lesson-{path.stem}", path)
        found.append(importlib.util.module_from_spec(spec))
        spec.loader.exec_module(found[-1])
    return found


def pages() -> dict[str, bytes]:
    """The manual, for a folder that has the lessons at its top."""
    paths = [*bundled("docs").glob("*.md"), *bundled("docs").glob("*.png")]
    found = {f"docs/{path.name}": path.read_bytes().replace(b"](../notebooks/", b"](../") for path in sorted(paths)}
    return found | {
        "docs/instructors.md": b"The guide for instructors is not in this copy, but in xilkit's repository.\n"
    }


def destination(folder: PathLike) -> Path:
    folder = Path(folder).expanduser().resolve()
    if folder.is_file():
        raise ValueError(f"{folder} is a file. Name a folder for the lessons.")
    return folder


def write(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)
