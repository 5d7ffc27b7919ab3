"""Keep the learner's work on disk as they go, and never write over anything else."""

import re
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path

from xilkit._util.files import PathLike, replacing
from xilkit._util.stored import Unreadable
from xilkit.lab import labfile, old_labfile
from xilkit.lab.entries import Entry
from xilkit.lab.pictures import Pictures
from xilkit.lab.saved_work import WEIGHT_BYTES, Contents, Item, SavedWork, Version
from xilkit.task import Task


def usual_path(task: Task, folder: Path) -> Path:
    """Named after the task. If that has changed a little, such as by one more picture, the file that it had."""
    stem = "".join(letter if letter.isalnum() else "_" for letter in task.name)[:60]
    path, pictures = folder / f"{stem}-{task.fingerprint[:6]}.xilkit", Pictures(task)
    alike = re.compile(rf"{re.escape(stem)}-[0-9a-f]{{6}}(-\d+)?")
    near = {*folder.glob("*.xilkit"), *Path.cwd().glob("*.xilkit")}
    others = [] if path.exists() else [each for each in near if alike.fullmatch(each.stem)]
    for other in sorted(others, key=lambda other: -other.stat().st_mtime):
        with suppress(ValueError, OSError), labfile.opened(other, other.name) as database:
            if database.header and database.header.is_of(pictures):
                return other
    return path


def read(path: Path, name: str, pictures: Pictures) -> SavedWork:
    """All that is sound in a file of any version, or a ValueError that names it and the cause."""
    saved = SavedWork(pictures)
    if old_labfile.is_old(path):
        saved.items = old_labfile.read(path, name, pictures)
    else:
        with labfile.opened(path, name) as database:
            saved.items, saved.damage = database.sound_items()
            _refuse_other_images(database, saved.items, pictures)
    try:
        saved.contents()
    except (ValueError, zlib.error) as error:
        raise labfile.not_a_lab_file(name, error) from None
    return saved


def _refuse_other_images(database: labfile.Database, items: dict[str, Item], pictures: Pictures) -> None:
    painted = (item.value.picture for item in items.values() if isinstance(item.value, Entry))
    header = database.header
    if header and not header.is_of(pictures) and all(pictures.find(picture) is None for picture in painted):
        raise Unreadable(f"{database.name} was painted on other images ({header.name}), which this task does not have.")


class Autosave:
    def __init__(self, path: PathLike, task: Task, earlier: "Autosave | None" = None) -> None:
        """earlier: of the Lab that this one replaces. What that could not save is taken over."""
        self.asked_for = Path(path).expanduser().absolute()
        self.notice, self.failed = "", False
        self._revision, self._in_file = "", dict[str, Version]()  # the file as our last save left it
        self._pictures = Pictures(task)
        self._header = labfile.Header.of(self._pictures)
        self.saved = self._open()
        self._had_a_file = self.path.exists()
        if earlier and earlier.failed and earlier._header.is_of(self._pictures):
            self.saved.merge(earlier.saved.items)
        self.at_first = self.saved.contents()
        self.notice = f"{self.notice} {self.saved.what_is_set_aside()}".strip()

    def _open(self) -> SavedWork:
        """Read the file. If it is damaged or of other images, leave it as it is, and go on to name-2, name-3 and so on.

        What is sound in a damaged file comes along.
        """
        first, causes, saved = self.asked_for, [], SavedWork(self._pictures)
        paths = (first if attempt == 1 else first.with_stem(f"{first.stem}-{attempt}") for attempt in count(1))
        for self.path in paths:
            if not self.path.exists():
                break
            try:
                found = read(self.path, self.path.name, self._pictures)
            except BlockingIOError:  # each save brings in what the file has, so nothing is stranded
                self.notice = f"{self.path.name} is busy. Its masks and runs will show once this Lab can save to it."
                break
            except (ValueError, OSError) as error:
                causes.append(str(error))
                continue
            saved.merge(found.items)
            if not found.damage:
                break
            causes.append(found.damage)
        if causes:
            self.notice = f"{causes[0]} It was left as it is, and your work goes to {self.path.name}."
        elif (later := next(paths)).exists():
            self.notice = f"There is also {later.name}. If it has work that you miss here, bring that in with Load."
        return saved

    @property
    def was_deleted(self) -> bool:
        return self._had_a_file and not self.path.exists() and not self.failed

    def save(self, held: Contents) -> bool:
        """Returns whether the file had something new, from another notebook. `saved` then has that too."""
        self.saved.note(held)
        if self.saved.too_large:
            self.notice = (
                f"{self.saved.too_large} is saved without its weights, since the file holds {WEIGHT_BYTES / 1e6:.0f} "
                "MB of those at most. Remove older runs to make room for the next ones."
            )
            self.saved.too_large = ""
        has_work = held.corrections or held.fine or held.ignored or any(row.kind == "run" for row in held.rows)
        if not (has_work or self._had_a_file or self.path.exists()):
            return False  # a Lab that was only looked at leaves no file behind
        before = dict(self.saved.items)
        try:
            try:
                self._exchange()
            except Unreadable:  # something else has taken the file's place
                self.saved.merge(self._open().items)
                self._exchange()
        except (OSError, Unreadable) as error:
            cause = getattr(error, "strerror", None) or error
            self.notice = f"Your work is not being saved to {self.path} ({cause}). Use Download to keep it."
            self.failed = True
        else:
            self.failed, self._had_a_file = False, True
        return self.saved.items != before

    def _exchange(self) -> None:
        """Take from the file what we lack, and give it what it lacks. No other process can save in between."""
        saved, path = self.saved, self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and old_labfile.is_old(path):
            saved.merge(old_labfile.read(path, path.name, self._pictures))
            with replacing(path) as file:
                file.write(labfile.export(saved))
        with labfile.opened(path, path.name, to_write=True) as database:
            is_as_we_left_it = database.revision and database.revision == self._revision
            versions = self._in_file if is_as_we_left_it else database.versions()
            if not is_as_we_left_it:
                theirs = {key: database.item(key) for key, version in versions.items() if saved.lacks(key, version)}
                if not versions.keys() & saved.items.keys():
                    _refuse_other_images(database, theirs, self._pictures)
                saved.merge(theirs)
            ours = {key: item for key, item in saved.items.items() if item.version != versions.get(key)}
            if ours:
                database.write(self._header, ours)
        self._revision, self._in_file = database.revision, {key: item.version for key, item in saved.items.items()}
