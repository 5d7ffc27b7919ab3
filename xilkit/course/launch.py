"""`xilkit lab`: a learner's own copy of the lessons, opened in JupyterLab."""

import os
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from xilkit._util.files import PathLike
from xilkit.course import material
from xilkit.course.handout import published


def copy_lessons(folder: PathLike) -> str:
    """Copy what is missing, leave all else as it is, and say what happened."""
    folder = material.destination(folder)
    lessons = {name: published(lesson) for name, lesson in material.notebooks().items()}
    missing = {name: each for name, each in (lessons | material.pages()).items() if not os.path.lexists(folder / name)}
    material.write(folder, missing)
    copied = len(missing.keys() & lessons)
    kept = "\nThe others are kept as yours. For a fresh copy of a lesson, rename yours and run this command again."
    return f"Copied {copied} of {len(lessons)} lessons to {folder}{kept if copied < len(lessons) else ''}"


def open_lessons(folder: PathLike, options: Sequence[str] = ()) -> None:
    """JupyterLab runs in this process, so it has this Python and answers Ctrl+C itself."""
    if not find_spec("jupyterlab"):
        raise ValueError("JupyterLab is not installed. Run `pip install jupyterlab`, and then this command again.")
    folder = material.destination(folder)
    first = folder / material.lessons()[0].name
    import_module("jupyterlab.labapp").main([str(first), f"--ServerApp.root_dir={folder}", *options])
