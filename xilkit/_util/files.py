"""Where xilkit's own files are, and how to write a file so that a crash leaves no half of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def bundled(folder: str) -> Path:
    """A top-level folder of the checkout; a wheel carries it inside the package."""
    package = Path(__file__).parents[1]
    installed = package / f"_{folder}"
    return installed if installed.is_dir() else package.parent / folder


def cache_folder() -> Path:
    return Path(os.environ.get("XILKIT_CACHE") or "~/.cache/xilkit").expanduser()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write a temporary file, which takes the place of `path` only once it is whole."""
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
