"""Read Lab files of version 1: a zip of one JSON document and NumPy arrays. The next save makes it version 3."""

import hashlib
import math
import zipfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import torch
from pydantic import ConfigDict, Field
from torch import Tensor

from xilkit._readers.archives import BAD_ZIP
from xilkit._util.checks import whole_number
from xilkit._util.stored import Fields, StoredFile, Unreadable
from xilkit.lab import labfile
from xilkit.lab.entries import Entry
from xilkit.lab.numbered import StoredCorrection
from xilkit.lab.pictures import Pictures
from xilkit.lab.rows import PREDICTIONS, Facts, Figures, Row, facts_of
from xilkit.lab.saved_work import Item

GROWTH, SPARE = 8, 8_000_000  # a real file's arrays are not compressed, so it hardly grows when it is unpacked


@dataclass(eq=False)
class OldRow(Facts):
    """It holds only the names of its weights, which are files of their own in the zip.

    The facts that it lacks have defaults, which mean what such a row meant.
    """

    scores: dict[str, float] = field(default_factory=dict)
    weights: list[str] = field(default_factory=list)


class _StoredTask(Fields):
    name: str = "unnamed"
    fingerprint: str


class _LabJson(StoredFile):
    FORMAT, MAX_BYTES = "xilkit-lab", 100_000_000
    model_config = ConfigDict(coerce_numbers_to_str=True)  # a row may be named by a number

    task: _StoredTask
    corrections: list[StoredCorrection[int]] = Field(fail_fast=True)
    rows: list[OldRow] = Field(fail_fast=True)


def is_old(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"PK"


def read(path: Path, name: str, pictures: Pictures) -> dict[str, Item]:
    """All of the file as items of the saved work, or a ValueError that names it and the cause."""
    task = pictures.task
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > min(labfile.MAX_BYTES, SPARE + GROWTH * path.stat().st_size):
                raise Unreadable(f"{name} is too large: the limit is 2 GB unpacked, and {GROWTH} times its own size.")
            stored = _LabJson.parse(archive.read("lab.json"), name)
            if stored.task.fingerprint != task.fingerprint:
                raise Unreadable(
                    f"{name} was painted on other images ({stored.task.name}), or on these before they changed. It is "
                    "from an earlier xilkit: open it once with the task as it was, and its masks can then follow."
                )
            return _items(stored, archive, pictures)
    except Unreadable:
        raise
    except (*BAD_ZIP, ValueError, LookupError, TypeError, OverflowError, MemoryError) as error:
        raise labfile.not_a_lab_file(name, error) from None


def _items(stored: _LabJson, archive: zipfile.ZipFile, pictures: Pictures) -> dict[str, Item]:
    task, masks = pictures.task, _array(archive, "masks")
    _, height, width = task.shape
    if len(masks) and (masks.dtype, masks.shape[1:]) != (np.uint8, (math.ceil(height * width / 8),)):
        raise ValueError("its masks do not fit the images")

    @cache
    def unpack(number: int) -> Tensor:
        return torch.from_numpy(np.unpackbits(masks[number])[: height * width].reshape(1, height, width) > 0)

    def entry_of(old: StoredCorrection[int]) -> Entry:
        picture = pictures[whole_number("index", old.index, 0, len(task.train) - 1)]
        return Entry.of(old.restore(unpack, len(task.classes)), picture, task)

    items = {}
    for entry in map(entry_of, stored.corrections):
        # Named by its content, so that two Labs which read this file agree that they have the same.
        version = {hashlib.sha256(entry.model_dump_json().encode()).hexdigest()[:8]: 1}
        items[f"entry/{entry.picture.key}"] = Item(version, entry)
    for position, old in enumerate(stored.rows):
        weights = {name: _array(archive, f"rows/{position}/weights/{place}") for place, name in enumerate(old.weights)}
        scores = Figures("", old.scores)
        items[f"row/{old.id}"] = Item({"zip": 1}, Row(**facts_of(old), weights=weights))
        items[f"figures/{old.id}/{PREDICTIONS}"] = Item({"zip": 1}, scores)
    return items


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} is not an array of numbers")
    return array.copy(order="C")
