"""Keep the learner's work on disk as they go, and never write over anything else."""

from itertools import count
from pathlib import Path

from xilkit._util.files import PathLike, remove_leftovers, replacing
from xilkit.lab import labfile
from xilkit.lab.labfile import Contents
from xilkit.task import Task


def read(path: PathLike, task: Task) -> Contents:
    with open(Path(path).expanduser(), "rb") as file:
        return labfile.read(file, Path(path).name, task)


class Autosave:
    def __init__(self, path: PathLike, task: Task) -> None:
        self.task = task
        self.asked_for = Path(path).expanduser().absolute()
        self.notice, self.failed = "", False
        self.saved = self._open()
        remove_leftovers(self.path)

    def _open(self) -> Contents:
        """Read the file. If it cannot be read, leave it as it is, and go on to name-2, name-3 and so on."""
        first = self.asked_for
        for attempt in count(1):
            self.path = first if attempt == 1 else first.with_stem(f"{first.stem}-{attempt}")
            self._seen = self._stamp()
            if self._seen is None:
                contents = Contents({}, [])
                break
            try:
                contents = read(self.path, self.task)
                break
            except (ValueError, OSError) as error:
                if attempt == 1:
                    cause = error
        if attempt > 1:
            self.notice = f"{cause} It was left as it is, and your work goes to {self.path.name}."
        return contents

    @property
    def was_deleted(self) -> bool:
        return self._seen is not None and self._stamp() is None and not self.failed

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def save(self, ours: Contents) -> Contents:
        """Write, and return what was written: with whatever another notebook has changed in the meantime."""
        if self._stamp() not in (self._seen, None):
            path, theirs = self.path, self._open()
            if self.path == path:
                ours = _merge(self.saved, ours, theirs)
        try:
            with replacing(self.path) as file:
                labfile.write(file, self.task, ours)
        except OSError as error:
            self.notice = f"Your work is not being saved to {self.path} ({error.strerror}). Use Download to keep it."
            self.failed = True
            return ours
        self.failed = False
        self._seen, self.saved = self._stamp(), Contents(dict(ours.corrections), list(ours.rows))
        return ours


def _merge(base: Contents, ours: Contents, theirs: Contents) -> Contents:
    """Ours wherever we have changed something since `base`, and theirs elsewhere."""
    corrections = {}
    for index in ours.corrections | theirs.corrections:
        changed = ours.corrections.get(index) is not base.corrections.get(index)
        correction = (ours if changed else theirs).corrections.get(index)
        if correction:
            corrections[index] = correction
    known = {row.id for row in (*base.rows, *ours.rows)}
    return Contents(corrections, ours.rows + [row for row in theirs.rows if row.id not in known])
