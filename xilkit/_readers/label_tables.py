"""A table of labels for a folder of pictures: which file it is, and which picture each of its rows means."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from xilkit._readers.archives import JUNK
from xilkit._readers.labels import check_ends, label_key, missing_among, plain_label
from xilkit._readers.names import Names
from xilkit._readers.splits import PART_NAMED, groups_in, part_in
from xilkit._readers.tables import Columns, Row, any_of, open_table, read_table
from xilkit._util.words import folded

FILE = ["file name", "file", "file path", "image path", "path", "image file", "image name", "image", "image id"]
FILE += ["img", "picture", "photo", "name", "id"]
LABEL = ["label", "labels", "class name", "class", "category", "target", "class id"]
SPLIT = {"split": ["split", "subset", "set", "partition"]}


class Entry(NamedTuple):
    """A labelled picture. `part` is "train", "val" or "test", if the user has said which.

    `groups` has each heading that ties pictures together, and this picture's key under it.
    """

    name: str
    label: str
    part: str | None
    groups: dict[str, str | None]


def top_part(picture: str) -> str | None:
    """The part that a picture's outermost folder is named for."""
    return PART_NAMED.get(picture.split("/")[0].lower())


def tables_near(given: Path, folder: Path) -> list[Path]:
    """The tables that lie beside or above the pictures. A competition's sample submission has made-up labels."""
    places = [place for place in (folder, *folder.parents) if place.is_relative_to(given)]
    files = [file for place in places for file in sorted(place.iterdir()) if not file.name.startswith(JUNK)]
    files = [file for file in files if not re.search("sample.?submission", file.name, re.IGNORECASE)]
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv")]
    # Reading an .xls or .ods file says how to save it.
    return tables or [file for file in files if file.suffix.lower() in (".xlsx", ".xls", ".ods")]


def fitting(tables: list[Path], headings: Columns, pictures: Sequence[str], encoding: str | None) -> list[Path]:
    """Those tables that have these columns, and name any of the pictures."""
    found = []
    for table in tables:
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            rows, names = read_table(table, headings, encoding=encoding), Names(pictures)
            if any(names.matches(row["file"]) for row in rows):
                found.append(table)
    return found


def by_table(
    source: Any, headings: Columns, groups: str | bool | None, pictures: Sequence[str], encoding: str | None
) -> list[Entry]:
    """The labelled pictures, sorted by name."""
    table, names = open_table(source, any_of({**headings, **SPLIT}), encoding), Names(pictures)
    rows, about = table.rows(headings, SPLIT), folded(Path(table.name).stem)
    labels = [row["label"] for row in rows]
    ties, missing = groups_in(table, groups, labels), missing_among(labels)
    name = table.name
    check_ends(labels, lambda place: f"{name}, line {rows[place].line}")
    keys = {label: label_key(plain_label(label)) for label in set(labels)}
    del table  # the rows hold all that is still needed
    known: dict[str, tuple[Entry, Row]] = {}
    for place, row in enumerate(rows):
        if row["label"] in missing:
            continue
        where = f"{name}, line {row.line}"
        picture, part = _find(names, row["file"], about, where), part_in(row.get("split", ""), where)
        entry = Entry(picture, row["label"], part, {heading: cells[place] for heading, cells in ties.items()})
        first, first_row = known.setdefault(picture, (entry, row))
        if (first.part, keys[first.label]) != (part, keys[entry.label]):
            column = "split" if first.part != part else "label"
            raise ValueError(
                f"{where} gives {picture} the {column} {row[column]!r}, but line {first_row.line} gives it "
                f"{first_row[column]!r}. Keep one of the two rows."
            )
    entries = sorted(entry for entry, _ in known.values())
    if all(entry.part is None and top_part(entry.name) for entry in entries):
        return [entry._replace(part=top_part(entry.name)) for entry in entries]
    return entries


def _find(names: Names, cell: str, about: str, where: str) -> str:
    """`about` is the table's own name: train.csv is about train_images, not test_images."""
    if not cell:
        raise ValueError(f"{where} has a label but no file name. Fill it in, or delete the row.")
    found = names.matches(cell)
    if len(found) > 1 and about in PART_NAMED:
        found = [picture for picture in found if folded(picture).startswith(about)] or found
    if not found:
        raise ValueError(f"{where} names {cell!r}, but the folder has no such picture. Fix or delete the row.")
    if len(found) > 1:
        raise ValueError(f"{where} names {cell!r}, which could be {' or '.join(found[:3])}. Write the whole path.")
    return found[0]
