"""How far a learner has come with each exercise, in a small file beside their notebooks."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from xilkit._util.files import PathLike, replacing

FILE, FORMAT, VERSION = "xilkit-progress.json", "xilkit-progress", 1
MAX_BYTES = 1_000_000
PASSED, HELPED, TRIED = "passed", "passed after seeing the solution", "tried"
STATES = (PASSED, HELPED, TRIED)


def read(folder: PathLike = ".") -> dict[str, str]:
    """Exercise id -> one of STATES. Empty if the file is missing, damaged, or from a newer xilkit."""
    try:
        return _load(Path(folder).expanduser() / FILE)["exercises"]
    except (OSError, ValueError):
        return {}


def record(id: str, passed: bool) -> str:
    """Note one check. Returns why that could not be saved, or nothing."""
    try:
        content = _load(Path(FILE))
        if content["exercises"].get(id, TRIED) == TRIED:  # once passed stays passed
            content["exercises"][id] = TRIED if not passed else HELPED if id in content["solutions_seen"] else PASSED
            _save(content)
    except OSError as error:
        return f"Your progress was not saved: {FILE} cannot be written ({error.strerror})."
    except ValueError as error:
        return f"Your progress was not saved: {error}"
    return ""


def saw_solution(id: str) -> None:
    """Kept in the file, since the pass may come after a restart of the kernel."""
    with suppress(OSError, ValueError):
        content = _load(Path(FILE))
        if id not in content["solutions_seen"]:
            content["solutions_seen"].append(id)
            _save(content)


def _load(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"format": FORMAT, "version": VERSION, "exercises": {}, "solutions_seen": []}
    damaged = ValueError(f"{FILE} is damaged. Move it away to start a new one.")
    try:
        content: Any = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_BYTES else None
    except (ValueError, RecursionError):
        raise damaged from None
    match content:
        case {"format": "xilkit-progress", "version": int(version)} if version > VERSION:
            raise ValueError(f"{FILE} is from a newer xilkit. Upgrade xilkit to add to it.")
        case {"format": "xilkit-progress", "version": 1, "exercises": dict(states), "solutions_seen": list()}:
            if all(state in STATES for state in states.values()):
                return content
    raise damaged


def _save(content: dict[str, Any]) -> None:
    with replacing(FILE) as file:
        file.write((json.dumps(content, indent=1) + "\n").encode())
