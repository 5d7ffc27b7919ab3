"""What the study, key and vote files share: JSON with a format, a version and the study's id."""

import hashlib
import json
from pathlib import Path
from typing import Any

from xilkit._readers.tables import read_text
from xilkit._util.files import PathLike, replacing

VERSION = 1
MAX_BYTES = {"study": 100_000_000, "key": 10_000_000, "votes": 5_000_000}
CALLED = {"study": "study file", "key": "key", "votes": "vote file"}


def digest(*parts: object) -> str:
    """Sorting by this shuffles in the same way on every computer and Python version."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def encode(kind: str, study: str, **fields: object) -> bytes:
    """In ASCII, which survives an editor or a mail program that changes the encoding."""
    content = {"format": f"xilkit-{kind}", "version": VERSION, "study": study, **fields}
    return (json.dumps(content, indent=1) + "\n").encode()


def write(path: PathLike, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def read(path: PathLike, kind: str) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path, MAX_BYTES[kind]))
    except (json.JSONDecodeError, RecursionError):
        raise damaged(path, "it is cut short, or is not JSON") from None
    found = content.get("format") if isinstance(content, dict) else None
    if found != f"xilkit-{kind}":
        other = next((f"a {name}" for each, name in CALLED.items() if found == f"xilkit-{each}"), "some other JSON")
        raise ValueError(f"{path} is {other}, not a {CALLED[kind]}.")
    if not isinstance(content.get("version"), int) or not isinstance(content.get("study"), str):
        raise damaged(path, "it lacks its version or its study's id")
    if content["version"] > VERSION:
        raise ValueError(f"{path} has version {content['version']}, from a newer xilkit. Upgrade xilkit to read it.")
    return content


def damaged(path: PathLike, cause: str) -> ValueError:
    return ValueError(f"{path} is damaged: {cause}. Get another copy.")


def locate(path: PathLike, kind: str) -> Path:
    """A study's folder stands for the study.json or key.json in it."""
    path = Path(path).expanduser()
    return path / f"{kind}.json" if path.is_dir() else path
