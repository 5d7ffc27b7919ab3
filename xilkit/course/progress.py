"""How far a learner has come with each exercise, in a small file beside their notebooks."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import ConfigDict

from xilkit._util.files import PathLike
from xilkit._util.stored import StoredFile

FILE = "xilkit-progress.json"
State = Literal["passed", "passed after seeing the solution", "tried"]
PASSED, HELPED, TRIED = STATES = get_args(State)


class Progress(StoredFile):
    FORMAT, MAX_BYTES = "xilkit-progress", 1_000_000
    IF_DAMAGED = "Move it away to start a new one."
    model_config = ConfigDict(extra="allow")  # other fields are written back as they were

    exercises: dict[str, State]
    solutions_seen: list[Any]


def read(folder: PathLike = ".") -> dict[str, str]:
    """Exercise id -> one of STATES. Empty if the file is missing, damaged, or from a newer xilkit."""
    try:
        return dict(_load(Path(folder).expanduser() / FILE).exercises)
    except (OSError, ValueError):
        return {}


def record(id: str, passed: bool) -> str:
    """Note one check. Returns why that could not be saved, or nothing."""
    try:
        progress = _load(Path(FILE))
        if progress.exercises.get(id, TRIED) == TRIED:  # once passed stays passed
            success = HELPED if id in progress.solutions_seen else PASSED
            progress.exercises[id] = success if passed else TRIED
            progress.save(FILE)
    except OSError as error:
        return f"Your progress was not saved: {FILE} cannot be written ({error.strerror})."
    except ValueError as error:
        return f"Your progress was not saved: {error}"
    return ""


def saw_solution(id: str) -> None:
    """Kept in the file, since the pass may come after a restart of the kernel."""
    with suppress(OSError, ValueError):
        progress = _load(Path(FILE))
        if id not in progress.solutions_seen:
            progress.solutions_seen.append(id)
            progress.save(FILE)


def _load(path: Path) -> Progress:
    if not path.exists():
        return Progress(exercises={}, solutions_seen=[])
    return Progress.parse(Progress.bytes_of(path), FILE)
