"""Your own texts, labels and rationales, from a table or a JSON Lines file."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from xilkit._readers.labels import check_ends, missing_among
from xilkit._readers.sentences import Span, Text, split_marked, without_breaks, without_tags
from xilkit._readers.splits import GROUP, groups_in, part_in
from xilkit._readers.tables import Columns, Row, Table, any_of, find_columns, heading_key, is_frame, open_table
from xilkit._readers.text_files import existing_file, read_text
from xilkit._util.files import PathLike

REQUIRED = {
    "text": ["text", "review", "review_text", "document", "content", "body", "comment", "message", "sentence", "tweet"],
    "label": ["label", "class", "sentiment", "category", "classification", "polarity", "target"],
}
OPTIONAL = {
    "rationales": ["rationales", "rationale", "evidences", "evidence", "highlights", "highlight"],
    "split": ["split", "part", "partition", "subset", "set"],
    "id": ["id", "text_id", "review_id", "doc_id", "document_id", "annotation_id"],
}
JSON_START = re.compile(rb'[^!-~]*(```\w*\s*)?(\[\s*)?{\s*"')  # perhaps copied from a page, with its code fence
RECORD_START = re.compile(r"[^\s,\ufeff]")
STRAIGHT = str.maketrans("‘’ʼ“”„", "'''\"\"\"")
Record = dict[str, Any]


def read(
    source: Any, columns: Sequence[str] | None = None, encoding: str | None = None, groups: str | bool | None = None
) -> tuple[list[Text], dict[str, list[str | None]]]:
    """The texts in the file's order, and the columns that tie them into groups. Arguments as `from_texts`.

    Rationales are passages of the text (a JSON list, or separated by | or line breaks), a JSON list of sentence
    numbers from 0, or <R> </R> tags in the text. An empty cell means not annotated, and [] that there are none.
    """
    required: Columns = REQUIRED
    if columns is not None:
        if isinstance(columns, str) or len(columns) not in (2, 3) or not all(isinstance(c, str) for c in columns):
            raise ValueError(f"columns must be the headings of (text, label) or (text, label, rationales): {columns!r}")
        required = {name: [heading] for name, heading in zip(("text", "label", "rationales"), columns, strict=False)}
    optional = {name: headings for name, headings in OPTIONAL.items() if name not in required}

    if is_frame(source) or not _is_json(source):
        table = open_table(source, any_of({**required, **optional}), encoding)
    else:
        table = _json_table(source, required, optional, groups, encoding)
    if not table.lines:
        raise ValueError(f"{table.name} has no texts.")
    rows = table.rows(required, optional)
    labels = [row["label"] for row in rows]
    texts, lines, missing = [], dict[str, int](), missing_among(labels)
    for number, row in enumerate(rows):
        where = f"{table.name}, line {row.line}"
        if row["label"] in missing:
            raise ValueError(f"{where} has no label ({row['label']!r}). Give it one, or delete it.")
        texts.append(text := _text(row, f"text_{number}", where))
        if lines.setdefault(text.name, row.line) != row.line:
            raise ValueError(f"{where} repeats the id {text.name!r} of line {lines[text.name]}.")
    check_ends(labels, lambda place: f"{table.name}, line {rows[place].line}")
    return texts, groups_in(table, groups, labels)


def json_records(content: str, file: PathLike) -> Iterator[tuple[int, Record]]:
    """The first line and the value of each object, in JSON Lines or in one array."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    if re.match(r"\s*\[\s*[{\]]", content):
        if not content.rstrip().endswith("]"):
            raise ValueError(f"{file} does not end with the ] of its array. It may be cut short.")
        content, end = content.rstrip()[:-1], content.index("[") + 1
    while following := RECORD_START.search(content, end):
        line += content.count("\n", start, following.start())
        start = following.start()
        try:
            record, end = decoder.raw_decode(content, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too large or too deeply nested").removesuffix(" at")
            raise ValueError(f"{file}, line {line} is not valid JSON ({cause}). Mend or delete that record.") from None
        if not isinstance(record, dict):
            raise ValueError(f'{file}, line {line} must be a JSON object, such as {{"text": "…", "label": "…"}}.')
        yield line, record


def _is_json(path: PathLike) -> bool:
    with open(existing_file(path), "rb") as file:
        start = file.read(1000).replace(b"\0", b"")  # UTF-16 has a zero beside each letter
    return str(path).lower().endswith((".json", ".jsonl", ".ndjson")) or bool(JSON_START.match(start))


def _json_table(path: PathLike, required: Columns, optional: Columns, groups: Any, encoding: str | None) -> Table:
    """Each object is a row. One that was not annotated may lack the key of the rationales, even if that is required."""
    columns, known, rows = {**required, **optional}, dict[tuple[str, ...], dict[str, str]](), []
    for line, record in json_records(read_text(path, encoding=encoding), path):
        where, keys = f"{path}, line {line}", tuple(record)
        if keys not in known:
            unique = list({heading_key(key): key for key in keys}.values())  # exports often have both _id and id
            places = find_columns(where, unique, {name: required[name] for name in REQUIRED}, columns)
            known[keys] = {key: key for key in unique if key == groups or GROUP.fullmatch(heading_key(key))}
            known[keys] |= {columns[name][0]: unique[place] for name, place in places.items()}
        values = {heading: record[key] for heading, key in known[keys].items()}
        if any(isinstance(values[required[name][0]], list | dict) for name in REQUIRED):
            raise ValueError(f"{where} must have one text and one label, not a list or an object.")
        rows.append((line, values))
    headings = list(dict.fromkeys(heading for each in known.values() for heading in each))
    return Table(str(path), 1, headings, [(line, [json_cell(row.get(h)) for h in headings]) for line, row in rows])


def json_cell(value: Any) -> str:
    """pandas writes an empty cell as null or NaN."""
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None or value != value else _cell(str(value))


def _text(record: Row, name: str, where: str) -> Text:
    label, given = record["label"], _rationales(record.get("rationales", ""), where)
    plain, tagged = without_tags(_cell(record["text"]), where)
    quoted = _find([item for item in given or [] if isinstance(item, str)], plain, where)
    sentences, rationales = split_marked(plain, tagged + quoted)
    numbers = {item for item in given or [] if not isinstance(item, str)}
    if outside := numbers - set(range(len(sentences))):
        raise ValueError(f"{where} names sentence {min(outside)}, but its {len(sentences)} sentences count from 0.")
    annotated = bool(tagged) or given is not None
    part = part_in(record.get("split", ""), where)
    return Text(record.get("id") or name, sentences, label, rationales | numbers if annotated else None, part)


def _cell(text: str) -> str:
    """JSON can hold half an emoji, which could not be shown."""
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\0", "").strip()


def _rationales(cell: str, where: str) -> list[Any] | None:
    """Passages and sentence numbers, or None if the text was not annotated."""
    if not cell:
        return None
    value = _as_list(cell)
    if not isinstance(value, list) or any(type(item) not in (str, int, float) for item in value):
        raise ValueError(f"{where} must list passages or sentence numbers as its rationales, not {str(value)[:60]}.")
    is_quoted = any(isinstance(item, str) for item in value) and all(re.fullmatch(r"\d\d?", str(n)) for n in value)
    if is_quoted or re.fullmatch(r"[\d\s,;|.]+", cell):
        raise ValueError(
            f"{where} has the rationales {cell[:60]!r}, which could be passages or sentence numbers. "
            "Write sentence numbers from 0, as in [0, 2], or quote more of the passage."
        )
    return [int(item) if isinstance(item, float) and item % 1 == 0 else item for item in value]  # pandas writes 2.0


def _as_list(cell: str) -> Any:
    if cell.startswith(("[", '{"')):
        for parse in (json.loads, ast.literal_eval):  # pandas writes a list as Python does
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell)
    return re.split(r"[|\n]", cell)


def _find(passages: list[str], text: str, where: str) -> list[Span]:
    """Every place that has one of the passages."""
    if not passages:
        return []
    letters = [_folded(character) for character in without_breaks(text)]
    squeezed = "".join(letters)
    origin = [place for place, letter in enumerate(letters) for _ in letter]  # in the text, of each squeezed letter

    def places(passage: str) -> list[Span]:
        found = [(origin[m.start()], origin[m.end() - 1] + 1) for m in re.finditer(re.escape(passage), squeezed)]
        # "bad" means the word, unless the text has only "badly".
        return [(a, b) for a, b in found if not (text[a - 1 : a].isalnum() or text[b : b + 1].isalnum())] or found

    spans = []
    for passage in passages:
        wanted = "".join(map(_folded, without_breaks(_cell(passage))))
        unquoted = wanted.strip("\"'")
        if unquoted:
            found = places(wanted) or places(unquoted)
            if not found:
                raise ValueError(f"{where} has the rationale {passage.strip()[:80]!r}, which is not in its text.")
            spans += found
    return spans


@cache
def _folded(character: str) -> str:
    """Passages are matched whatever their letter case, spacing and kind of quotes."""
    return "".join(unicodedata.normalize("NFKD", character.translate(STRAIGHT)).casefold().split())
