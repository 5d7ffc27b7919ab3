"""The .xilkit file: a zip of one JSON document and NumPy arrays. docs/files.md describes it."""

import json
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import IO, Annotated, Any, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeInt
from torch import Tensor

from xilkit._readers.submissions import BAD_ZIP
from xilkit._util.checks import whole_number
from xilkit._util.stored import Fields, StoredFile, Unreadable
from xilkit.lab.rows import Row
from xilkit.obtain.feedback import Correction
from xilkit.task import Task

MAX_BYTES = 2_000_000_000  # unpacked; a run of lesson_cnn adds 0.25 MB
WEIGHT_BYTES = 500_000_000  # beyond this, the oldest rows are saved without their weights
Mask = TypeVar("Mask")
ARRAYS = ("maps", "weights")


@dataclass
class Contents:
    corrections: dict[int, Correction]
    rows: list[Row]


class StoredCorrection(Fields, Generic[Mask]):
    """A mask is a row of masks.npy in a Lab file, and text in a hand-in."""

    index: NonNegativeInt
    label: int | None
    certainty: float = Field(ge=0, le=1)
    simulated: Annotated[bool, BeforeValidator(bool)]
    wrong: Mask | None
    right: Mask | None

    def restore(self, unpack: Callable[[Mask], Tensor], classes: int) -> Correction:
        wrong, right = (None if mask is None else unpack(mask) for mask in (self.wrong, self.right))
        label = None if self.label is None else whole_number("label", self.label, 0, classes - 1)
        return Correction(wrong, right, label, self.certainty, self.simulated)


def stored_correction(index: int, correction: Correction, pack: Callable[[Tensor], Any]) -> dict[str, Any]:
    wrong, right = (None if mask is None else pack(mask) for mask in (correction.wrong, correction.right))
    plain = {"label": correction.label, "certainty": correction.certainty, "simulated": correction.simulated}
    return {"index": index, **plain, "wrong": wrong, "right": right}


@dataclass(eq=False)
class _StoredRow(Row):
    """It holds only the names of its arrays, which are files of their own in the zip."""

    kind: Literal["start", "run", "control"]
    maps: list[str] = field(default_factory=list)  # type: ignore[assignment]
    weights: list[str] = field(default_factory=list)  # type: ignore[assignment]
    preset: Literal["lesson", "quick"] = "lesson"
    corrections: list[StoredCorrection[int]] | None = None  # type: ignore[assignment]


class _StoredTask(Fields):
    name: str = "unnamed"
    fingerprint: str


class _LabJson(StoredFile):
    FORMAT, MAX_BYTES = "xilkit-lab", 100_000_000
    VERSION = 2  # the fields that rows of version 1 lack have defaults, which mean what those rows meant
    model_config = ConfigDict(coerce_numbers_to_str=True)  # a row may be named by a number

    task: _StoredTask
    corrections: list[StoredCorrection[int]] = Field(fail_fast=True)
    rows: list[_StoredRow] = Field(fail_fast=True)


def write(file: IO[bytes], task: Task, contents: Contents) -> None:
    with zipfile.ZipFile(file, "w") as archive:

        def put(name: str, array: np.ndarray) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)

        masks: dict[bytes, int] = {}  # each once, though many rows were trained on it

        def pack(mask: Tensor) -> int:
            return masks.setdefault(np.packbits(mask.numpy()).tobytes(), len(masks))

        def stored(corrections: dict[int, Correction]) -> list[dict[str, Any]]:
            return [stored_correction(index, each, pack) for index, each in corrections.items()]

        corrections, rows = stored(contents.corrections), []
        for position, row in enumerate(_within_budget(contents.rows)):
            taught = {"corrections": None if row.corrections is None else stored(row.corrections)}
            rows.append(vars(row) | taught | {group: list(getattr(row, group)) for group in ARRAYS})
            for group in ARRAYS:
                for place, array in enumerate(getattr(row, group).values()):
                    put(f"rows/{position}/{group}/{place}", array)
        put("masks", np.array([np.frombuffer(mask, np.uint8) for mask in masks], dtype=np.uint8))
        about = {"name": task.name, "fingerprint": task.fingerprint, "shape": task.shape}
        document = _LabJson.header() | {"task": about, "corrections": corrections, "rows": rows}
        archive.writestr("lab.json", json.dumps(document), zipfile.ZIP_DEFLATED)


def _within_budget(rows: list[Row]) -> list[Row]:
    """So that a large network cannot grow the file past what `read` accepts."""
    sizes = [sum(array.nbytes for array in row.weights.values()) for row in rows]
    return [row if sum(sizes[i:]) <= WEIGHT_BYTES else replace(row, weights={}) for i, row in enumerate(rows)]


def read(file: IO[bytes], name: str, task: Task) -> Contents:
    """All of the file, or a ValueError that names it and the cause."""
    try:
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > MAX_BYTES or archive.getinfo("lab.json").file_size > _LabJson.MAX_BYTES:
                raise Unreadable(f"{name} is too large: the limit is 2 GB unpacked, and 100 MB for its lab.json.")
            stored = _LabJson.parse(archive.read("lab.json"), name)
            if stored.task.fingerprint != task.fingerprint:
                raise Unreadable(
                    f"{name} was painted on other images ({stored.task.name}) than this Lab's ({task.name}). "
                    "Open it with the same task and seed."
                )
            restore = _restorer(_array(archive, "masks"), task)
            rows = [_row(entry, archive, position, task) for position, entry in enumerate(stored.rows)]
            for row, entry in zip(rows, stored.rows, strict=True):
                row.corrections = None if entry.corrections is None else restore(entry.corrections)
            return Contents(restore(stored.corrections), rows)
    except Unreadable:
        raise
    except (*BAD_ZIP, ValueError, LookupError, TypeError, OverflowError) as error:
        raise Unreadable(f"{name} is damaged, or is not a Lab file ({error}).") from None


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        data = member.read()
    # Checked against the bytes that are really there, so that a header cannot claim the memory.
    if dtype.kind not in "buif" or math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{name} is not an array of numbers")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C").copy()


def _restorer(masks: np.ndarray, task: Task) -> Callable[[list[StoredCorrection[int]]], dict[int, Correction]]:
    _, height, width = task.shape
    if len(masks) and (masks.dtype, masks.shape[1:]) != (np.uint8, (math.ceil(height * width / 8),)):
        raise ValueError("its masks do not fit the images")

    @cache
    def unpack(number: int) -> Tensor:
        return torch.from_numpy(np.unpackbits(masks[number])[: height * width].reshape(1, height, width) > 0)

    def restore(entries: list[StoredCorrection[int]]) -> dict[int, Correction]:
        indices = [whole_number("index", entry.index, 0, len(task.train) - 1) for entry in entries]
        return {index: entry.restore(unpack, len(task.classes)) for index, entry in zip(indices, entries, strict=True)}

    return restore


def _row(entry: _StoredRow, archive: zipfile.ZipFile, position: int, task: Task) -> Row:
    row = Row(**vars(entry))
    row.maps, row.weights = (
        {key: _array(archive, f"rows/{position}/{group}/{place}") for place, key in enumerate(getattr(entry, group))}
        for group in ARRAYS
    )
    if any(maps.shape[1:] != (1, *task.shape[1:]) for maps in row.maps.values()):
        raise ValueError("its maps do not fit the images")
    return row
