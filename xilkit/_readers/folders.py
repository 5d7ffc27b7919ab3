"""A task from a folder of pictures, labelled by their sub-folders or by a table."""

import hashlib
import os
import posixpath
import re
import statistics
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

from xilkit._readers.arrays import in_order, plain_label
from xilkit._readers.photos import JUNK, Size, load_photos, pictures_in, usual_size
from xilkit._readers.splits import PART_NAMED, PARTS, part_in, stratified
from xilkit._readers.tables import Columns, Row, read_table
from xilkit._util.files import PathLike
from xilkit.task import Split, Task

FILE = ["file name", "file", "file path", "image path", "path", "image file", "image name", "image", "image id"]
FILE += ["img", "picture", "photo", "name", "id"]
LABEL = ["label", "labels", "class name", "class", "category", "target", "class id"]
SPLIT = ["split", "subset", "set", "partition"]
NO_LABEL = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
ARCHIVES = {".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"}


class Entry(NamedTuple):
    """A labelled picture. `part` is "train", "val" or "test", if the user has said which."""

    name: str
    label: int | str
    part: str | None


def from_folder(
    path: PathLike,
    labels: PathLike | None = None,
    *,
    columns: tuple[str, str] | None = None,
    size: int | Size | None = None,
    validation: float = 0.1,
    test: float = 0.2,
    lazy: bool | None = None,
    name: str | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> Task:
    """A task from pictures in one of these layouts:

        cat/1.jpg, dog/2.jpg                  a folder for each class
        train/cat/1.jpg, test/cat/2.jpg       the same inside train, test and perhaps val
        1.jpg, 2.jpg, labels.csv              a table with a file column, a label column and perhaps a split column

    labels:           the CSV or Excel table, where the folder has several, or has class folders too
    columns:          the headings of its file and label columns, if they are unusual
    size:             (H, W), or the longer side; by default 160, or less for small pictures
    validation, test: the shares of each class to hold out, where the layout has no such part
    lazy:             whether pictures are read only when needed; by default, if there are many
    encoding:         of a CSV table, such as "cp1250"; by default it is guessed
    """
    given = Path(path).expanduser().resolve()
    if given.is_file():
        advice = "Unpack it, and pass" if given.suffix.lower() in ARCHIVES else "Pass"
        raise ValueError(f"{given} is a file. {advice} the folder that holds the pictures.")
    pictures = pictures_in(given)
    if not pictures:
        raise ValueError(f"{given} holds no pictures (JPEG, PNG, TIFF, WebP, BMP, GIF). Unpack any zip file first.")
    if columns is not None and (isinstance(columns, str) or len(columns) != 2):
        raise ValueError(f"columns must be two headings, such as ('photo', 'species'), not {columns!r}.")
    headings = {"file": FILE, "label": LABEL} if columns is None else {"file": [columns[0]], "label": [columns[1]]}

    wrapper = posixpath.commonpath(list({posixpath.dirname(picture) for picture in pictures}))
    folder, inside = given / wrapper, [picture.removeprefix(f"{wrapper}/") for picture in pictures]
    entries = _by_folder(inside)
    if labels is None:
        by_folder = columns is None and len({entry.label for entry in entries}) > 1
        table = _find_table(given, folder, headings, by_folder, encoding)
    else:
        table = Path(labels).expanduser()
        table = given / table if (given / table).exists() else table
    if table:
        entries = _by_table(read_table(table, headings, {"split": SPLIT}, encoding=encoding), table, folder, inside)
    classes, y = _classes(entries, table or folder)
    if not table and len(classes) <= 3 and re.search("(?=.*train)(?=.*(test|val))", " ".join(classes).lower()):
        advice = "If these are parts of the set, name them train, val and test, with the class folders right inside."
        warnings.warn(f"The classes of {folder} are {', '.join(classes)}. {advice}", stacklevel=2)
    left_out = set(inside) - {entry.name for entry in entries}
    if left_out:
        reason = f"no label in {table}" if table else "no class folder"
        count = f"{len(left_out):,} of {len(inside):,} pictures"
        warnings.warn(f"{count} are left out, as they have {reason}. One is {min(left_out)}.", stacklevel=2)

    train_rows, val_rows, test_rows = _split(entries, y, validation, test, seed)
    unseen = [classes[number] for number in sorted(set(y) - {y[row] for row in train_rows})]
    if unseen:
        raise ValueError(f"{table or folder} has classes with no training picture: {unseen[:10]}.")
    files = [os.path.join(folder, entry.name) for entry in entries]
    x = load_photos(files, usual_size([files[row] for row in train_rows], size), lazy)
    whole = Split(x, torch.tensor(y), names=tuple(entry.name for entry in entries))
    splits = whole[train_rows], whole[val_rows], whole[test_rows]
    identity = _identity([(entries[row].name, files[row]) for row in train_rows])
    return Task(name or given.name, classes, *splits, folder=folder, identity=identity)


def _nfc(text: str) -> str:
    """macOS writes é as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", text)


def _loose(text: str) -> str:
    """The same for spellings that differ in letter case, Unicode form or kind of space."""
    return unicodedata.normalize("NFKC", text).casefold()


def _identity(training: Sequence[tuple[str, str]]) -> str:
    """From names and byte sizes, since JPEG decoders differ in their pixels."""
    listing = [(_nfc(name), os.path.getsize(file)) for name, file in training]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def _top_part(picture: str) -> str | None:
    """The part that a picture's outermost folder is named for."""
    return PART_NAMED.get(picture.split("/")[0].lower())


def _by_folder(pictures: Sequence[str]) -> list[Entry]:
    parts = {_top_part(picture) for picture in pictures if "/" in picture}
    # Trains are just a class among cars and planes, unless there is a test or validation folder too.
    has_parts = "train" in parts and parts != {"train", None}
    entries = []
    for picture in pictures:
        folders = picture.split("/")[:-1]
        if has_parts and len(folders) > 1 and _top_part(picture):
            entries.append(Entry(picture, plain_label(_nfc(folders[1])), _top_part(picture)))
        elif folders and not has_parts:
            entries.append(Entry(picture, plain_label(_nfc(folders[0])), None))
    return entries


def _find_table(given: Path, folder: Path, headings: Columns, by_folder: bool, encoding: str | None) -> Path | None:
    """The one table of labels that lies beside or above the pictures, if there is one."""
    places = [place for place in (folder, *folder.parents) if place.is_relative_to(given)]
    # ~$ starts the lock file of a workbook that is open. Reading an .xls or .ods file says how to save it.
    files = [file for place in places for file in sorted(place.iterdir()) if not file.name.startswith((*JUNK, "~$"))]
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv")]
    tables = tables or [file for file in files if file.suffix.lower() in (".xlsx", ".xls", ".ods")]
    if not tables:
        return None
    if len(tables) == 1 and not by_folder:
        return tables[0]
    usable = []
    for table in tables:
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            read_table(table, headings, encoding=encoding)
            usable.append(table)
    if by_folder:
        advice = f"To use the table instead, pass labels={str((usable or tables)[0].relative_to(given))!r}."
        warnings.warn(f"The classes of {given} are taken from its folders. {advice}", stacklevel=3)
        return None
    if len(usable) != 1:
        names = ", ".join(table.name for table in tables[:10])
        raise ValueError(f"{given} holds several tables: {names}. Say which has the labels, with labels=.")
    return usable[0]


def _by_table(rows: list[Row], table: Path, folder: Path, pictures: Sequence[str]) -> list[Entry]:
    finder = Finder(folder, pictures)
    known: dict[str, tuple[Entry, Row]] = {}
    for row in rows:
        if row["label"] in NO_LABEL or re.fullmatch(r"#[A-Z/0]+[!?]", row["label"]):  # a formula that failed: #REF!
            continue
        where = f"{table}, line {row.line}"
        picture = finder.find(row["file"], where)
        entry = Entry(picture, plain_label(_nfc(row["label"])), part_in(row.get("split", ""), where))
        first, first_row = known.setdefault(picture, (entry, row))
        if (_folded(first.label), first.part) != (_folded(entry.label), entry.part):
            column = "split" if first.part != entry.part else "label"
            raise ValueError(
                f"{where} gives {picture} the {column} {row[column]!r}, but line {first_row.line} gives it "
                f"{first_row[column]!r}. Keep one of the two rows."
            )
    entries = sorted(entry for entry, _ in known.values())
    if all(entry.part is None and _top_part(entry.name) for entry in entries):
        return [entry._replace(part=_top_part(entry.name)) for entry in entries]
    return entries


class Finder:
    """Finds the picture that a cell means, though it lacks the suffix or the sub-folder, or is spelled otherwise."""

    def __init__(self, folder: Path, pictures: Sequence[str]) -> None:
        self.folder = folder
        self.by_name: dict[str, list[str]] = defaultdict(list)
        for picture in pictures:
            *_, parent, name = f"./{_loose(picture)}".split("/")
            stem = posixpath.splitext(name)[0]
            # With the parent too: class folders often number their pictures alike, and trying each would be slow.
            for key in (name, stem, f"{parent}/{name}", f"{parent}/{stem}"):
                self.by_name[key].append(picture)
            if plain_label(stem) != stem:  # spreadsheets turn 007 into 7
                self.by_name[f"/{plain_label(stem)}"].append(picture)
        self.exact = set(pictures)

    def find(self, cell: str, where: str) -> str:
        if not cell:
            raise ValueError(f"{where} has a label but no file name. Fill it in, or delete the row.")
        written = posixpath.normpath(cell.replace("\\", "/"))
        if written in self.exact:
            return written
        *folders, name = _loose(written).split("/")
        keys = "/".join([*folders[-1:], name]), name, f"/{plain_label(name)}"
        namesakes = next((self.by_name[key] for key in keys if key in self.by_name), [])
        fits = {picture: self._fit(folders, picture) for picture in namesakes}
        best = max([0, *fits.values()])
        found = [picture for picture, fit in fits.items() if fit == best]
        if not found:
            raise ValueError(f"{where} names {cell!r}, but {self.folder} has no such picture. Fix or delete the row.")
        if len(found) > 1:
            raise ValueError(f"{where} names {cell!r}, which could be {' or '.join(found[:3])}. Write the whole path.")
        return found[0]

    @staticmethod
    def _fit(folders: list[str], picture: str) -> int:
        """How many of the innermost folders agree, or -1 if any differs. Either path may start further out."""
        pairs = list(zip(folders[::-1], _loose(picture).split("/")[-2::-1], strict=False))
        return len(pairs) if all(written == real for written, real in pairs) else -1


def _folded(label: int | str) -> int | str:
    return _loose(label) if isinstance(label, str) else label


def _classes(entries: Sequence[Entry], source: Path) -> tuple[tuple[str, ...], list[int]]:
    """The classes' names, each in its most common spelling, and the class number of each entry."""
    spellings = defaultdict(list)
    for entry in entries:
        spellings[_folded(entry.label)].append(str(entry.label))
    names = {label: statistics.mode(spellings[label]) for label in in_order(spellings)}
    if len(names) < 2:
        found = f"only the class {min(names.values())!r}" if names else "only one class of pictures, or no labels"
        raise ValueError(
            f"{source} has {found}; a task needs at least two classes. "
            "Give each class a folder, or pass labels= a table with a file column and a label column."
        )
    number_of = {label: index for index, label in enumerate(names)}
    return tuple(names.values()), [number_of[_folded(entry.label)] for entry in entries]


def _split(entries: Sequence[Entry], y: Sequence[int], validation: float, test: float, seed: int) -> list[list[int]]:
    """Training, validation and test rows. A part that the user has not given is held out of the training rows."""

    def divided(rows: list[int], validation: float, test: float) -> list[list[int]]:
        names, groups = [_nfc(entries[row].name) for row in rows], [y[row] for row in rows]
        return [[rows[at] for at in part] for part in stratified(names, groups, validation, test, seed)]

    given = {part: [row for row, entry in enumerate(entries) if (entry.part or "train") == part] for part in PARTS}
    train, val, tested = divided(given["train"], 0 if given["val"] else validation, 0 if given["test"] else test)
    # With nothing to hold out, dividing only mixes the classes.
    return [train, val + divided(given["val"], 0, 0)[0], tested + divided(given["test"], 0, 0)[0]]
