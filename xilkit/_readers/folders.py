"""A task from a folder of pictures, labelled by their sub-folders or by a table."""

import hashlib
import os
import posixpath
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import torch

from xilkit._readers.label_tables import FILE, LABEL, Entry, by_table, fitting, tables_near, top_part
from xilkit._readers.labels import check_trained, classes_of
from xilkit._readers.masks import looks_drawn
from xilkit._readers.names import stem_of
from xilkit._readers.photos import Size, load_photos, pictures_in, usual_size
from xilkit._readers.splits import divide
from xilkit._readers.tables import is_frame
from xilkit._util.files import PathLike
from xilkit.task import UNLABELLED, Split, Task

MASK_FILE = re.compile(r"[-_. ](mask|segmentation|seg|gt)(_\d+)?\.\w+$", re.IGNORECASE)
MASK_FOLDER = re.compile(r"(\w+[-_ ])?(masks?|segmentations?|annotations|ground[-_ ]?truth|gt|labels)", re.IGNORECASE)
IMAGE_FOLDER = re.compile(r"(\w+[-_ ])?(images?|imgs?|photos|pictures)", re.IGNORECASE)


def from_folder(
    path: PathLike,
    labels: Any = None,
    *,
    columns: tuple[str, str] | None = None,
    groups: str | bool | None = None,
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

    labels:           the CSV or Excel table, or a DataFrame, where the folder has several, or has class folders too
    columns:          the headings of its file and label columns, if they are unusual
    groups:           the heading of a column whose equal cells keep pictures in one part; by default any such as
                      "patient_id". Identical files stay together too. With False, each picture is drawn by itself.
    size:             (H, W), or the longer side; by default 160, or less for small pictures
    validation, test: the shares of each class to hold out, where the layout has no such part
    lazy:             whether pictures are read only when needed; by default, if there are many
    encoding:         of a CSV table, such as "cp1250"; by default it is guessed
    """
    given = Path(path).expanduser().resolve()
    if given.is_file():
        raise ValueError(f"{given} is a file. Unpack it if it is an archive, and pass the folder of the pictures.")
    pictures = _without_masks(given, pictures_in(given))
    if not pictures:
        raise ValueError(f"{given} holds no pictures (JPEG, PNG, TIFF, WebP, BMP, GIF). Unpack any zip file first.")
    if columns is not None and (isinstance(columns, str) or len(columns) != 2):
        raise ValueError(f"columns must be two headings, such as ('photo', 'species'), not {columns!r}.")
    headings = {"file": FILE, "label": LABEL} if columns is None else {"file": [columns[0]], "label": [columns[1]]}

    wrapper = posixpath.commonpath(list({picture.rpartition("/")[0] for picture in pictures}))
    folder, inside = given / wrapper, [picture.removeprefix(f"{wrapper}/") for picture in pictures]
    entries, table, near = _by_folder(inside), labels, tables_near(given, folder) if labels is None else []
    if isinstance(labels, str | os.PathLike) and (given / labels).exists():
        table = given / labels
    elif near and (columns or groups or len({entry.label for entry in entries}) < 2):
        usable = near if len(near) == 1 else fitting(near, headings, inside, encoding)
        if len(usable) != 1:
            listed = ", ".join(file.name for file in near[:10])
            raise ValueError(f"{given} holds several tables: {listed}. Say which has the labels, with labels=.")
        table = usable[0]
    if table is not None:
        entries = by_table(table, headings, groups, inside, encoding)
    elif isinstance(groups, str):
        raise ValueError(f"groups= names a column of the table of labels, and {given} has none. Pass it as labels=.")
    source = folder if table is None else "The DataFrame" if is_frame(table) else table
    classes, y = classes_of([entry.label for entry in entries], source)
    entries = [entry for entry, label in zip(entries, y, strict=True) if label != UNLABELLED]
    y = [label for label in y if label != UNLABELLED]
    if table is None:
        usable = fitting(near, headings, inside, encoding) or fitting(near, {"file": FILE}, inside, encoding)
        _warn_of_doubtful_classes(folder, classes, [file.relative_to(given).as_posix() for file in usable])
    if left_out := set(inside) - {entry.name for entry in entries}:
        reason = "no class folder" if table is None else f"no label in {source}"
        count = f"{len(left_out):,} of {len(inside):,} pictures"
        warnings.warn(f"{count} are left out, as they have {reason}. One is {min(left_out)}.", stacklevel=2)

    files = [f"{folder}/{entry.name}" for entry in entries]
    names, sizes = [unicodedata.normalize("NFC", entry.name) for entry in entries], list(map(os.path.getsize, files))
    ties = {heading: [entry.groups[heading] for entry in entries] for heading in entries[0].groups}
    drawn_by = [next(filter(None, keys)) for keys in zip(*ties.values(), names, strict=True)]
    parts = divide(
        drawn_by,
        y,
        validation,
        test,
        seed,
        given=[entry.part for entry in entries],
        copies=file_keys(files, sizes),
        groups=None if groups is False else ties,
    )
    check_trained(classes, [y[row] for row in parts[0]], source)
    x = load_photos(files, usual_size([files[row] for row in parts[0]], size), lazy)
    whole = Split(x, torch.tensor(y), names=tuple(entry.name for entry in entries))
    # From names and byte sizes, since JPEG decoders differ in their pixels.
    identity = hashlib.sha256(ascii([(names[row], sizes[row]) for row in parts[0]]).encode()).hexdigest()
    return Task(name or given.name, classes, *(whole[rows] for rows in parts), folder=folder, identity=identity)


def file_keys(files: Sequence[PathLike], sizes: Sequence[int]) -> list[Hashable]:
    """A key for each file, which only identical ones share. A file is read only as far as it takes to tell."""
    keys: list[Hashable] = list(sizes)
    for share, count in ((0.5, 1024), (0, -1)):  # a piece from the middle, and then all of it
        counts = Counter(keys)
        for row in (row for row, key in enumerate(keys) if counts[key] > 1):
            with open(files[row], "rb", buffering=0) as file:
                file.seek(int(share * sizes[row]))
                keys[row] = sizes[row], hash(file.read(count))
    return keys


def _without_masks(folder: Path, pictures: Sequence[str]) -> list[str]:
    """Many sets keep NAME_mask.png beside NAME.png, or a folder of masks beside a folder of images."""
    stems = {picture.rpartition(".")[0] for picture in pictures}
    by_place = defaultdict(list)
    for picture in pictures:
        ending = MASK_FILE.search(picture)
        if not (ending and picture[: ending.start()] in stems):
            by_place[picture.rpartition("/")[0]].append(picture)

    def has(pattern: re.Pattern[str], place: str) -> bool:
        return any(map(pattern.fullmatch, place.split("/")))

    def bare(picture: str) -> str:
        return stem_of(posixpath.basename(MASK_FILE.sub(".png", picture)))

    # "with_mask" may well be a class. So its files also have to be named after others, and to look like masks.
    suspects = [place for place in by_place if has(MASK_FOLDER, place)]
    others = {bare(each) for place in by_place.keys() - suspects for each in by_place[place]} if suspects else ()
    has_images = any(has(IMAGE_FOLDER, place) for place in by_place)
    for place in suspects:
        some, is_beside_images = by_place[place][:10], has_images and not has(IMAGE_FOLDER, place)
        are_named_alike = sum(bare(each) in others for each in some) > len(some) / 2
        if are_named_alike and (is_beside_images or all(looks_drawn(folder / each) for each in some)):
            del by_place[place]
    return sorted(picture for some in by_place.values() for picture in some)


def _warn_of_doubtful_classes(folder: Path, classes: Sequence[str], tables: list[str]) -> None:
    """Folders may be mere batches of files whose labels are in one of these tables, or the parts of a set."""
    said = f"The classes of {folder} are taken from its folders, such as {', '.join(classes[:5])}."
    if tables:
        advice = f"To use a table instead, pass labels={' or '.join(map(repr, tables))}, and columns= if need be."
        warnings.warn(f"{said} {advice}", stacklevel=3)
    elif len(classes) <= 3 and re.search("(?=.*train)(?=.*(test|val))", " ".join(classes).lower()):
        advice = "If these are parts of the set, name them train, val and test, with the class folders right inside."
        warnings.warn(f"{said} {advice}", stacklevel=3)


def _by_folder(pictures: Sequence[str]) -> list[Entry]:
    parts = {top_part(picture) for picture in pictures if "/" in picture}
    # Trains are just a class among cars and planes, unless there is a test or validation folder too.
    has_parts = "train" in parts and parts != {"train", None}
    entries = []
    for picture in pictures:
        folders = picture.split("/")[:-1]
        if has_parts and len(folders) > 1 and top_part(picture):
            entries.append(Entry(picture, folders[1], top_part(picture), {}))
        elif folders and not has_parts:
            entries.append(Entry(picture, folders[0], None, {}))
    return entries
