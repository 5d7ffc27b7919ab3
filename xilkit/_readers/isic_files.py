"""The layouts in which ISIC's images come. Each becomes a list of lesions."""

import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from xilkit._readers.archives import JUNK
from xilkit._readers.photos import pictures_in
from xilkit._readers.tables import read_table
from xilkit._util.words import folded

ID = {"id": ["isic_id", "image", "image_id", "image_name", "name"]}
# The 2019 challenge has a column for each diagnosis. Actinic keratosis is counted as the archive counts it: neither.
CHALLENGE = {"MEL": True, "BCC": True, "SCC": True, "NV": False, "BKL": False, "DF": False, "VASC": False}
WORDS = ("label", "diagnosis_1", "benign_malignant")  # a prepared sample; newer exports; older ones
COLUMNS = {name: [name] for name in (*WORDS, *CHALLENGE, "has_patch", "lesion_id", "patient_id")}
MEANINGS = {"benign": False, "malignant": True, "melanoma": True}
UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null"}  # as R, spreadsheets and pandas write an empty cell
UNKNOWN |= {"indeterminate", "indeterminate/benign", "indeterminate/malignant", "unknown"}
FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Lesion(NamedTuple):
    name: str  # of its picture, inside the folder
    outline: Path | None
    malignant: bool
    lesion_id: str
    patient_id: str | None = None
    has_patch: bool | None = None  # None where nobody has looked


def read(folder: Path, encoding: str | None = None) -> list[Lesion]:
    """The pictures that have a diagnosis, sorted by id."""
    if folder.suffix.lower() == ".zip":
        raise ValueError(f"Unpack {folder.name}, put its CSV file of labels beside it, and pass that folder.")
    pictures: dict[str, str] = {}
    outlines: dict[str, Path] = {}
    for name in pictures_in(folder):
        path = PurePosixPath(name.lower())
        if "lesion_masks" in path.parts or path.stem.endswith("_segmentation"):
            outlines[_id(path.stem.removesuffix("_segmentation"))] = folder / name
        else:
            pictures.setdefault(_id(path.name), name)

    facts = _facts(folder, encoding)
    decided = {key for key, known in facts.items() if "malignant" in known}
    usable = sorted(decided & pictures.keys())
    if len({facts[key]["malignant"] for key in usable}) < 2:
        raise ValueError(
            f"{folder} needs benign and malignant pictures. Its CSV files give {len(decided):,} diagnoses, and "
            f"{len(usable):,} of those pictures are there. Expected metadata.csv with diagnosis_1 or benign_malignant, "
            "ISIC_2019_Training_GroundTruth.csv, or labels.csv with label."
        )
    left_out = {
        "are named in the CSV files but are not there": decided - pictures.keys(),
        "have no row in the CSV files": pictures.keys() - facts.keys(),
        "are neither benign nor malignant": (facts.keys() - decided) & pictures.keys(),
    }
    for why, keys in left_out.items():
        if keys:
            warnings.warn(f"Left out: {len(keys):,} pictures of {folder}, such as {min(keys)}, {why}.", stacklevel=3)
    return [Lesion(pictures[key], outlines.get(key), **facts[key]) for key in usable]


def _id(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).stem.lower().removesuffix("_downsampled").upper()


def _facts(folder: Path, encoding: str | None) -> dict[str, dict[str, Any]]:
    """By id, the fields of `Lesion` that the tables give. The challenge spreads them over two files."""
    facts: dict[str, dict[str, Any]] = {}
    files = [path for path in sorted(folder.iterdir()) if not path.name.startswith(JUNK)]
    tables = [path for path in files if path.suffix.lower() == ".csv"]
    for path in tables or [path for path in files if path.suffix.lower() == ".xlsx"]:
        for row in read_table(path, ID, COLUMNS, encoding=encoding):
            where, key = f"{path}, line {row.line}", _id(row["id"])
            if not key:
                raise ValueError(f"{where}: the picture's id is empty. Fill it in, or delete the row.")
            cells = {column: cell for column, cell in row.items() if _word(cell) not in UNKNOWN}
            known = facts.setdefault(key, {"lesion_id": key})
            diagnoses = [_meaning(cells, column, MEANINGS, where) for column in WORDS if column in cells][:1]
            flags = [] if diagnoses else cells.keys() & CHALLENGE  # a word, such as the user's own label, goes first
            diagnoses += [CHALLENGE[name] for name in flags if _meaning(cells, name, FLAGS, where)]
            if any(known.setdefault("malignant", malignant) != malignant for malignant in diagnoses):
                raise ValueError(f"{where}: {row['id']} already has another diagnosis.")
            if "has_patch" in cells:
                known["has_patch"] = _meaning(cells, "has_patch", FLAGS, where)
            known |= {column: cells[column] for column in ("lesion_id", "patient_id") if column in cells}
    return facts


@lru_cache
def _word(cell: str) -> str:
    """The same for "Benign." and "benign", and for 1, 1.0, 1,00 and 1.0E+00."""
    word = folded(cell).removesuffix(".")
    with suppress(ValueError):
        word = f"{float(word.replace(',', '.')):g}"
    return word


def _meaning(cells: dict[str, str], column: str, meanings: dict[str, bool], where: str) -> bool:
    if _word(cells[column]) not in meanings:
        raise ValueError(f"{where}: {column} is {cells[column]!r}, but must be one of {', '.join(meanings)}.")
    return meanings[_word(cells[column])]
