"""Texts with rationales in the ERASER benchmark's layout: docs/<id> or docs.jsonl, and train, val and test.jsonl."""

import gzip
import io
import re
import tarfile
import zlib
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate, islice
from pathlib import Path, PurePosixPath
from typing import Any

from xilkit._readers.photos import JUNK
from xilkit._readers.sentences import Text
from xilkit._readers.text_tables import Record, json_cell, json_records
from xilkit._util.files import PathLike

MAX_BYTES = 300_000_000  # of a whole archive when unpacked, or of one file in a folder
MAX_FILES = 200_000
PARTS = {"train.jsonl": "train", "val.jsonl": "val", "dev.jsonl": "val", "test.jsonl": "test"}
LABELS = {"neg": "negative", "pos": "positive"}
Files = dict[PurePosixPath, Callable[[], bytes]]  # ids are looked up here, and never opened as paths


def read(path: PathLike) -> list[Text]:
    """The training, validation and test texts of a folder or a .tar.gz file, each in its file's order."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    files = _folder(path) if path.is_dir() else _archive(path)
    if len(files) > MAX_FILES:
        raise ValueError(f"{path} holds more than the limit of {MAX_FILES:,} files.")
    root = _root(files, path)
    docs = _documents(files, root, path)

    texts = []
    for name, part in PARTS.items():
        if root / name in files:
            for line, record in json_records(_decode(files[root / name]()), path / root / name):
                texts.append(_text(record, docs, part, f"{path / root / name}, line {line}"))
    if not texts:
        raise ValueError(f"The .jsonl files of {path} have no records.")
    return texts


def _folder(path: Path) -> Files:
    found = islice((file for file in path.rglob("*") if file.is_file()), MAX_FILES + 1)
    return {PurePosixPath(file.relative_to(path).as_posix()): partial(_load, file) for file in found}


def _load(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file} is larger than the limit of {MAX_BYTES / 1e6:,.0f} MB.")
    return file.read_bytes()


def _archive(path: Path) -> Files:
    with open(path, "rb") as file:
        packed = file.peek(2).startswith(b"\x1f\x8b")  # some browsers leave only the .tar
        try:
            content = (gzip.GzipFile(fileobj=file) if packed else file).read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise ValueError(f"{path} unpacks to more than the limit of {MAX_BYTES / 1e6:,.0f} MB.")
            with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
                members = list(islice(archive, MAX_FILES + 1))
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError):
            raise ValueError(
                f"{path} is not a .tar.gz file, or is cut short or damaged. Fetch it again, or pass its folder."
            ) from None
    if len(members) > MAX_FILES:
        raise ValueError(f"{path} holds more than the limit of {MAX_FILES:,} files.")

    def load(member: tarfile.TarInfo) -> bytes:
        return content[member.offset_data : member.offset_data + member.size]

    plain = (member for member in members if member.isfile() and not member.issparse())  # links are left out
    return {PurePosixPath(m.name.lstrip("/")): partial(load, m) for m in plain if ".." not in m.name.split("/")}


def _root(files: Files, path: Path) -> PurePosixPath:
    roots = {file.parent for file in files if file.name in PARTS and not any(p.startswith(JUNK) for p in file.parts)}
    if not roots:
        raise ValueError(f"{path} has no train.jsonl, val.jsonl or test.jsonl. ERASER has them beside a folder docs.")
    if len(roots) > 1:
        raise ValueError(f"{path} has several data sets: {', '.join(sorted(map(str, roots))[:10])}. Pass one folder.")
    return roots.pop()


def _documents(files: Files, root: PurePosixPath, path: Path) -> dict[str, Callable[[], bytes]]:
    """By their ids. Sets of many short documents have one file, docs.jsonl, in place of the folder docs."""
    folder, table = root / "docs", root / "docs.jsonl"
    docs = {str(file.relative_to(folder)): load for file, load in files.items() if file.is_relative_to(folder)}
    if table in files and not docs:
        for line, record in json_records(_decode(files[table]()), path / table):
            if "docid" not in record or not isinstance(record.get("document"), str):
                raise ValueError(f"{path / table}, line {line} needs a docid, and its text as document.")
            docs[str(record["docid"])] = partial(record["document"].encode, errors="replace")
    return docs


def _decode(content: bytes) -> str:
    return re.sub("\r\n?", "\n", content.decode("utf-8-sig", errors="replace"))


def _text(record: Record, docs: dict[str, Callable[[], bytes]], part: str, where: str) -> Text:
    label, evidences = json_cell(record.get("classification")), _evidences(record, where)
    if not label:
        raise ValueError(f"{where} has no label. Give it a classification, or delete it.")
    name, listed = record.get("annotation_id"), record.get("docids") or []
    named = [evidence.get("docid") for evidence in evidences] + _as_list(listed)
    ids = sorted({str(doc) for doc in named if doc is not None})
    if not ids and name is not None:
        ids = [str(name)]
    if not ids:
        raise ValueError(f"{where} names no document. Give it docids or an annotation_id.")
    if len(ids) > 1:
        raise ValueError(f"{where} has several documents ({', '.join(ids[:5])}), and a label needs just one.")
    if ids[0] not in docs:
        raise ValueError(f"{where} names the document {ids[0]!r}, which is not in the folder docs or in docs.jsonl.")

    # ERASER splits at the plain space alone: a no-break space can be a token, and counts in the offsets.
    lines = [list(filter(None, line.strip().split(" "))) for line in _decode(docs[ids[0]]()).split("\n")]
    sentences = tuple(" ".join(tokens) for tokens in lines if tokens)
    ends = list(accumulate(len(tokens) for tokens in lines if tokens))
    rationales = frozenset(number for evidence in evidences for number in _touched(evidence, ends, where))
    name = ids[0] if name is None else str(name)
    return Text(name, sentences, LABELS.get(label.lower(), label), rationales if evidences else None, part)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _evidences(record: Record, where: str) -> list[Record]:
    evidences = [item for group in _as_list(record.get("evidences") or []) for item in _as_list(group)]
    if not all(isinstance(item, dict) for item in evidences):
        raise ValueError(f"{where} must have its evidences as lists of objects with start_token and end_token.")
    return evidences


def _touched(evidence: dict[str, Any], ends: list[int], where: str) -> range:
    """The sentences of an evidence. Some sets give only sentence numbers, and -1 for the tokens."""
    by_token = evidence.get("start_token", -1) != -1 or evidence.get("start_sentence", -1) == -1
    tokens = ends[-1] if ends else 0
    unit, count = ("token", tokens) if by_token else ("sentence", len(ends))
    start, end = evidence.get(f"start_{unit}"), evidence.get(f"end_{unit}")
    if not (isinstance(start, int) and isinstance(end, int) and 0 <= start <= end <= count):
        raise ValueError(
            f"{where} has an evidence from start_{unit} {start!r} to end_{unit} {end!r}, "
            f"but its document has {count:,} {unit}s, counted from 0."
        )
    if by_token and start < end:
        return range(bisect_right(ends, start), bisect_right(ends, end - 1) + 1)
    return range(start, end)
