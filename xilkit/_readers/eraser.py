"""Texts with rationales in the ERASER benchmark's layout: docs/<id> or docs.jsonl, and train, val and test.jsonl."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from xilkit._readers.archives import files_in, is_junk, text_of
from xilkit._readers.sentences import Text
from xilkit._readers.text_tables import Record, json_cell, json_records
from xilkit._util.files import PathLike

MAX_BYTES = 300_000_000
PARTS = {"train.jsonl": "train", "val.jsonl": "val", "dev.jsonl": "val", "test.jsonl": "test"}
LABELS = {"neg": "negative", "pos": "positive"}


def read(path: PathLike) -> list[Text]:
    """The training, validation and test texts of a folder or a .tar.gz file, each in its file's order."""
    files = files_in(path, MAX_BYTES)
    roots = {file.parent for file in files if file.name in PARTS and not is_junk(file)}
    if not roots:
        raise ValueError(f"{path} has no train.jsonl, val.jsonl or test.jsonl. ERASER has them beside a folder docs.")
    if len(roots) > 1:
        raise ValueError(f"{path} has several data sets: {', '.join(sorted(map(str, roots))[:10])}. Pass one folder.")
    root = roots.pop()

    def records(name: str) -> Iterator[tuple[Record, str]]:
        file = Path(path, root, name)
        for line, record in json_records(text_of(files.get(root / name, b"")), file):
            yield record, f"{file}, line {line}"

    docs = {str(file.relative_to(root / "docs")): files[file] for file in files if root / "docs" in file.parents}
    for record, where in [] if docs else records("docs.jsonl"):  # sets of many short documents have this one file
        if "docid" not in record or not isinstance(record.get("document"), str):
            raise ValueError(f"{where} needs a docid, and its text as document.")
        docs[str(record["docid"])] = record["document"].encode(errors="replace")
    return [_text(record, docs, part, where) for name, part in PARTS.items() for record, where in records(name)]


def _text(record: Record, docs: dict[str, Path | bytes], part: str, where: str) -> Text:
    label, name = json_cell(record.get("classification")), record.get("annotation_id")
    if not label:
        raise ValueError(f"{where} has no label. Give it a classification, or delete it.")
    evidences = [item for group in _as_list(record.get("evidences") or []) for item in _as_list(group)]
    if not all(isinstance(item, dict) for item in evidences):
        raise ValueError(f"{where} must have its evidences as lists of objects with start_token and end_token.")
    named = [evidence.get("docid") for evidence in evidences] + _as_list(record.get("docids") or [])
    doc, *others = sorted({str(each) for each in named if each is not None}) or [str(name)]
    if others:
        raise ValueError(f"{where} has several documents, such as {doc} and {others[0]}, and a label needs just one.")
    if doc not in docs:
        raise ValueError(f"{where} names the document {doc!r}, which is not in the folder docs or in docs.jsonl.")

    # ERASER splits at the plain space alone: a no-break space can be a token, and counts in the offsets.
    lines = [list(filter(None, line.strip().split(" "))) for line in text_of(docs[doc]).split("\n")]
    sentences = tuple(" ".join(tokens) for tokens in lines if tokens)
    ends = list(accumulate(len(tokens) for tokens in lines if tokens))
    marked = frozenset(number for each in evidences for number in _touched(each, ends, where)) if evidences else None
    return Text(doc if name is None else str(name), sentences, LABELS.get(label.lower(), label), marked, part)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _touched(evidence: Record, ends: list[int], where: str) -> range:
    """The sentences of an evidence. Some sets give only sentence numbers, and -1 for the tokens."""
    by_token = evidence.get("start_token", -1) != -1 or evidence.get("start_sentence", -1) == -1
    unit, count = ("token", max(ends, default=0)) if by_token else ("sentence", len(ends))
    start, end = evidence.get(f"start_{unit}"), evidence.get(f"end_{unit}")
    if not (isinstance(start, int) and isinstance(end, int) and 0 <= start <= end <= count):
        raise ValueError(
            f"{where} has an evidence from start_{unit} {start!r} to end_{unit} {end!r}, "
            f"but its document has {count:,} {unit}s, counted from 0."
        )
    if by_token and start < end:
        return range(bisect_right(ends, start), bisect_right(ends, end - 1) + 1)
    return range(start, end)
