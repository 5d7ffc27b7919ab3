"""Fetch a lesson-sized set of skin lesions from the ISIC Archive, laid out as `isic image download` does."""

import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from PIL import Image
from tqdm import tqdm

from xilkit._readers.download import fetch
from xilkit._readers.tables import write_table
from xilkit._util.checks import whole_number
from xilkit._util.files import PathLike, cache_folder, replacing

API = "https://api.isic-archive.com/api/v2/"
SONIC = [293]
MSK_AND_UDA = [289, 290, 288, 287, 286, 292, 291]
SEARCHES = {
    "stickers": (SONIC, "diagnosis_1:Benign"),
    "benign": (MSK_AND_UDA, "diagnosis_1:Benign AND image_type:dermoscopic"),
    "malignant": (MSK_AND_UDA, "diagnosis_1:Malignant AND image_type:dermoscopic"),
}
CREDITS = ("isic_id", "attribution", "copyright_license")
RECEIPT = ".xilkit-download"  # what we put into the folder, so that we replace nothing else
MAX_IMAGES = 10_000  # of each sort
MAX_BYTES = 5_000_000  # for a page of results or a thumbnail

Row = dict[str, Any]  # an image's row in metadata.csv. Until it is fetched, its address is under "url".


def download_isic(
    folder: PathLike | None = None, *, stickers: int = 200, benign: int = 500, malignant: int = 500, api: str = API
) -> Path:
    """Download thumbnails (256 pixels on the longer side) and return their folder. Call it again to resume.

    stickers:  how many benign lesions from the SONIC study, whose pictures show coloured stickers
    benign:    how many benign ones from the MSK and UDA collections
    malignant: how many malignant ones from the same collections
    """
    asked = {"stickers": stickers, "benign": benign, "malignant": malignant}
    counts = {sort: whole_number(sort, count, 0, MAX_IMAGES) for sort, count in asked.items()}
    if not any(counts.values()):
        raise ValueError("Ask for at least one image, with stickers=, benign= or malignant=.")
    folder = cache_folder() / "isic" if folder is None else Path(folder).expanduser()
    table, credit, receipt = folder / "metadata.csv", folder / "attribution.txt", {}
    with suppress(OSError, ValueError, TypeError):
        receipt = dict(json.loads((folder / RECEIPT).read_bytes()))
    is_whole = table.is_file() and all((folder / file).is_file() for file in receipt.get("files", []))
    if not (is_whole and receipt.get("counts") == counts):
        if (table.exists() and _checksum(table) != receipt.get("checksum")) or (credit.exists() and not receipt):
            raise FileExistsError(
                f"{table if table.exists() else credit} was not written by download_isic, or has been edited since, "
                "so it is left as it is. Load that folder as it is, or download into another."
            )
        folder.mkdir(parents=True, exist_ok=True)
        try:
            receipt = _download(folder, counts, api)
        except ConnectionError as error:
            advice = "Check the network and call download_isic again: it goes on where it stopped."
            raise ConnectionError(f"{error} {advice}\n{_by_hand(folder, counts)}") from error
    print(
        f"{sum(counts.values()):,} images from the ISIC Archive (isic-archive.com), under {receipt['licences']}. "
        f"Credit those named in {credit}."
    )
    return folder


def _by_hand(folder: Path, counts: dict[str, int]) -> str:
    lines = ["To do it by hand, at full size, run `pip install isic-cli` on a machine that reaches the archive. Then:"]
    for sort, (collections, query) in SEARCHES.items():
        if count := counts[sort]:  # to that client, a limit of 0 means all
            ids = ",".join(map(str, collections))
            lines.append(f'  isic image download --collections "{ids}" --search "{query}" --limit {count} {sort}')
    lines.append(
        f"Move the folders that this makes into {folder}, and then move each one's metadata.csv up beside them, "
        "under its folder's name, such as benign.csv. xk.datasets.isic reads that without download_isic."
    )
    return "\n".join(lines)


def _download(folder: Path, counts: dict[str, int], api: str) -> dict[str, Any]:
    """Returns the receipt. The pictures' addresses are signed and expire, so every call asks for them anew."""
    rows: dict[str, Row] = {}
    for sort, (collections, query) in tqdm(SEARCHES.items(), desc="Searching the ISIC Archive", leave=False):
        # From each collection in turn: if the classes came from different ones, that would be a second shortcut.
        in_turn = chain.from_iterable(zip_longest(*(_search(api, collection, query) for collection in collections)))
        new, before = (row for row in in_turn if row and _file(row) not in rows), len(rows)
        for row in islice(new, counts[sort]):
            rows[_file(row)] = row
        if (found := len(rows) - before) < counts[sort]:
            raise ValueError(f"{sort}={counts[sort]:,} is too many: the archive offers only {found:,} such images.")
    (folder / "metadata.csv").unlink(missing_ok=True)  # it stands for a complete set
    with ThreadPoolExecutor(6) as pool:
        saved = pool.map(_save, [folder / file for file in rows], [row.pop("url") for row in rows.values()])
        list(tqdm(saved, desc="ISIC", total=len(rows), unit=" images"))
    return _describe(folder, counts, [rows[file] for file in sorted(rows)])


def _search(api: str, collection: int, query: str) -> Iterator[Row]:
    url = f"{api.rstrip('/')}/images/search/?{urlencode({'query': query, 'collections': collection, 'limit': 100})}"
    seen: set[str] = set()
    while url:
        try:
            page = json.loads(fetch(url, MAX_BYTES))
            rows, url = [_row(result) for result in page["results"]], page["next"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = error if isinstance(error, OSError) else f"its answer cannot be used: {error!r}"
            raise ConnectionError(f"Could not search the ISIC Archive at {api} ({cause}).") from error
        if seen.issuperset(map(_file, rows)):  # pages that repeat would never end
            return
        seen.update(map(_file, rows))
        yield from rows


def _row(result: dict[str, Any]) -> Row:
    if not re.fullmatch(r"ISIC_[0-9]{7,12}", result["isic_id"]):  # it becomes a file's name
        raise ValueError(f"{result['isic_id'][:40]} is not an ISIC id")
    facts = result["metadata"]["acquisition"] | result["metadata"]["clinical"]
    row = {key: value for key, value in facts.items() if value is not None} | {key: result[key] for key in CREDITS}
    return row | {"url": str(result["files"]["thumbnail_256"]["url"])}


def _file(row: Row) -> str:
    return f"{row['isic_id']}.jpg"


def _save(path: Path, url: str) -> None:
    if path.is_file():
        return
    try:
        content = fetch(url, MAX_BYTES)
        with Image.open(io.BytesIO(content), formats=["JPEG"]) as picture:
            picture.thumbnail((1, 1))  # which fails unless the file is whole
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ConnectionError(f"Could not download {path.name} ({error}).") from error
    with replacing(path) as file:
        file.write(content)


def _describe(folder: Path, counts: dict[str, int], rows: list[Row]) -> dict[str, Any]:
    """Write the receipt, the credits, and last of all metadata.csv."""
    draft, first = folder / "metadata.csv.part", [*CREDITS, "diagnosis_1"]
    write_table(draft, rows, first + sorted({key for row in rows for key in row} - set(first)))
    receipt = {
        "counts": counts,
        "files": [*map(_file, rows), "attribution.txt"],
        "licences": ", ".join(sorted({str(row["copyright_license"]) for row in rows})),
        "checksum": _checksum(draft),
    }
    authors = [author for author, _ in Counter(str(row["attribution"]) for row in rows).most_common()]
    for name, text in ((RECEIPT, json.dumps(receipt)), ("attribution.txt", "\n\n".join(authors))):
        with replacing(folder / name) as file:
            file.write(text.encode())
    draft.replace(folder / "metadata.csv")
    return receipt


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
