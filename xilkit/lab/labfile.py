"""The .xilkit file: a zip of one JSON document and NumPy arrays. docs/files.md describes it."""

import json
import math
import zipfile
import zlib
from dataclasses import dataclass, fields, replace
from typing import IO, Any

import numpy as np
import torch

from xilkit._util.checks import number, one_of, whole_number
from xilkit.lab.rows import Row
from xilkit.obtain.feedback import KINDS, Correction
from xilkit.task import Task

FORMAT, VERSION = "xilkit-lab", 1
MAX_BYTES = 2_000_000_000  # unpacked; a run of lesson_cnn adds 0.25 MB
MAX_JSON_BYTES = 100_000_000
WEIGHT_BYTES = 500_000_000  # beyond this, the oldest rows are saved without their weights
ARRAYS = ("maps", "weights")


@dataclass
class Contents:
    corrections: dict[int, Correction]
    rows: list[Row]


class Refused(ValueError):
    """The file is whole, but not for this Lab."""


def write(file: IO[bytes], task: Task, contents: Contents) -> None:
    with zipfile.ZipFile(file, "w") as archive:

        def put(name: str, array: np.ndarray) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)

        corrections, rows = [], []
        masks: list[np.ndarray] = []
        for index, correction in contents.corrections.items():
            entry = {"index": index} | {key: getattr(correction, key) for key in ("label", "certainty", "simulated")}
            for kind in KINDS:
                mask = getattr(correction, kind)
                entry[kind] = None if mask is None else len(masks)
                masks += [] if mask is None else [np.packbits(mask.numpy())]
            corrections.append(entry)
        put("masks", np.array(masks, dtype=np.uint8))
        for position, row in enumerate(_within_budget(contents.rows)):
            rows.append(vars(row) | {group: list(getattr(row, group)) for group in ARRAYS})
            for group in ARRAYS:
                for place, array in enumerate(getattr(row, group).values()):
                    put(f"rows/{position}/{group}/{place}", array)
        about = {"name": task.name, "fingerprint": task.fingerprint, "shape": task.shape}
        document = {"format": FORMAT, "version": VERSION, "task": about, "corrections": corrections, "rows": rows}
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
            if unpacked > MAX_BYTES or archive.getinfo("lab.json").file_size > MAX_JSON_BYTES:
                raise Refused("is too large: the limit is 2 GB unpacked, and 100 MB for its lab.json")
            document = json.loads(archive.read("lab.json"))
            _check_fits(document, task)
            masks = _array(archive, "masks")
            return Contents(
                dict(_correction(entry, masks, task) for entry in document["corrections"]),
                [_row(entry, archive, position, task) for position, entry in enumerate(document["rows"])],
            )
    except Refused as error:
        raise ValueError(f"{name} {error}.") from None
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(ValueError, LookupError, TypeError, AttributeError),
    ) as error:
        raise ValueError(f"{name} is damaged, or is not a Lab file ({error}).") from None


def _check_fits(document: dict[str, Any], task: Task) -> None:
    if document["format"] != FORMAT:
        raise Refused("is not a Lab file")
    if document["version"] > VERSION:
        raise Refused(f"has format version {document['version']}, from a newer xilkit. Upgrade to open it")
    if document["task"]["fingerprint"] != task.fingerprint:
        raise Refused(
            f"was painted on other images ({document['task']['name']}) than this Lab's ({task.name}). "
            "Open it with the same task and seed"
        )


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        data = member.read()
    # Checked against the bytes that are really there, so that a header cannot claim the memory.
    if dtype.kind not in "buif" or math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{name} is not an array of numbers")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C").copy()


def _correction(entry: dict[str, Any], masks: np.ndarray, task: Task) -> tuple[int, Correction]:
    _, height, width = task.shape
    wrong, right = (
        None
        if entry[kind] is None
        else torch.from_numpy(np.unpackbits(masks[entry[kind]])[: height * width].reshape(1, height, width) > 0)
        for kind in KINDS
    )
    label = None if entry["label"] is None else whole_number("label", entry["label"], 0, len(task.classes) - 1)
    correction = Correction(wrong, right, label, number("certainty", entry["certainty"], 1), bool(entry["simulated"]))
    return whole_number("index", entry["index"], 0, len(task.train) - 1), correction


def _row(entry: dict[str, Any], archive: zipfile.ZipFile, position: int, task: Task) -> Row:
    row = Row(**{f.name: f.type(entry[f.name]) for f in fields(Row) if f.type in (str, int, float)})  # type: ignore
    one_of("kind of row", row.kind, ["start", "run", "control"])
    row.scores = _numbers(entry["scores"])
    row.records = [_numbers(record) for record in entry["records"]]
    row.maps, row.weights = (
        {str(key): _array(archive, f"rows/{position}/{group}/{place}") for place, key in enumerate(entry[group])}
        for group in ARRAYS
    )
    if any(maps.shape[1:] != (1, *task.shape[1:]) for maps in row.maps.values()):
        raise ValueError("its maps do not fit the images")
    return row


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {str(key): number(key, abs(value)) * (-1 if value < 0 else 1) for key, value in values.items()}
