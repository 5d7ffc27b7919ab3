"""Text files and CSV tables, as spreadsheets save them. What could be read in two ways is refused."""

import csv
import io
import re
import threading
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from numbers import Number
from pathlib import Path

from charset_normalizer import from_bytes

from xilkit._util.files import PathLike, replacing

MAX_BYTES = 500_000_000
TITLE_ROWS = 50  # how far down the headings may be
UNICODE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 936, 949, 950)]
# Read as cp1252, other code pages give unused bytes, runs of accented letters, or signs such as ³ inside words.
NOT_WESTERN = re.compile(rb"[\x81\x8d\x8f\x90\x9d]|[\xc0-\xff]{4}|[\x80-\xff]{5}|[a-z][\xb3\xb9\xbe\xbf][a-z]")
NOT_CP1252 = {"Croatian", "Czech", "Hungarian", "Lithuanian", "Polish", "Romanian", "Slovak", "Slovene", "Turkish"}
NOT_TEXT = {
    b"PK\x03\x04": "a workbook (.xlsx, .ods, .numbers) or a zip file",
    b"\xd0\xcf\x11\xe0": "an Excel workbook (.xls)",
    b"\x1f\x8b": "a gzip file",
    b"%PDF-": "a PDF file",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}
Columns = Mapping[str, Sequence[str]]
_cell_limit_in_use = threading.Lock()


class Row(dict[str, str]):
    """Our column names -> cells. `line` is where the row starts in its file."""

    line: int = 0


def read_text(path: PathLike, limit: int = MAX_BYTES) -> str:
    """The text of a file in UTF-8, UTF-16 or a Windows code page, with \\n between its lines."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder, not a file." if path.is_dir() else f"There is no file {path}.")
    if (size := path.stat().st_size) > limit:
        raise ValueError(f"{path} has {size / 1e6:,g} MB, and the limit is {limit / 1e6:,g} MB. Use a part of it.")
    data = path.read_bytes()
    kind = next((kind for start, kind in NOT_TEXT.items() if data.startswith(start)), None)
    text = None if kind else _decode(data, path)
    if text is None or "\0" in text:
        raise ValueError(f"{path} is {kind or 'a binary or damaged file'}, not text. Save it as CSV or text, in UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, path: Path) -> str | None:
    if b"\0" in data or data.startswith((b"\xff\xfe", b"\xfe\xff")):
        best = from_bytes(data, cp_isolation=UNICODE).best()
        return None if best is None else str(best)
    with suppress(UnicodeDecodeError):
        return data.decode()
    # File names and numbers would drown the few words that tell code pages apart.
    pieces = (piece for line in io.BytesIO(data) if not line.isascii() for piece in re.split(rb"[,;\t]", line))
    words = b" ".join(dict.fromkeys(islice((piece.strip() for piece in pieces if not piece.isascii()), 1000)))
    best = from_bytes(words, cp_isolation=CODE_PAGES, threshold=1).best()
    western = not NOT_WESTERN.search(words) and (len(words) < 1000 or best is None or best.language not in NOT_CP1252)
    encoding = "cp1252" if western or best is None else best.encoding
    with suppress(UnicodeDecodeError):
        text = data.decode(encoding)
        if not western:
            warnings.warn(f"{path} was read as {encoding}. If its letters look wrong, save it as UTF-8.", stacklevel=3)
        return text
    return None


def read_table(path: PathLike, required: Columns, optional: Columns = {}) -> list[Row]:  # noqa: B006
    """The rows of a CSV file, under our column names. An optional column that the file lacks is absent.

    Each mapping gives the headings that a column may have, best first: {"label": ["label", "class"]}.
    """
    text, delimiters = read_text(path), ",;\t"
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text, re.IGNORECASE):
        text, delimiters = text[declared.end() - 1 :], declared[1]
    with _long_cells():
        delimiter, top, headings = _header(text, delimiters, required, optional)
        places = _places(f"{path}, line {top}", headings, required, optional)
        rows = []
        for line, cells in _records(path, text, delimiter, top):
            if len(cells) > len(headings):
                raise ValueError(
                    f"{path}, line {line} has {len(cells)} cells under {len(headings)} headings. "
                    f"Put double quotes around text that holds {delimiter!r}, or add the missing heading."
                )
            if cells and cells != headings:  # files that were joined repeat their headings
                rows.append(Row({name: cells[at] if at < len(cells) else "" for name, at in places.items()}))
                rows[-1].line = line
    return rows


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module has one limit on a cell's length for the whole process, so it has to be borrowed."""
    with _cell_limit_in_use:
        before = csv.field_size_limit(MAX_BYTES)
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _key(heading: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", heading).casefold())


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _lines(text: str) -> Iterator[str]:
    """Unlike `splitlines`, this breaks at \\n alone, and copies nothing ahead."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _header(text: str, delimiters: str, required: Columns, optional: Columns) -> tuple[str, int, list[str]]:
    """The delimiter, last line and cells of the first row that has the most of our headings."""

    def score(candidate: tuple[str, int, list[str]]) -> tuple[int, int, bool, int]:
        _, line, cells = candidate
        keys = set(map(_key, cells))
        needed, extra = (sum(not keys.isdisjoint(map(_key, h)) for h in c.values()) for c in (required, optional))
        return needed, extra, len(cells) > 1, -line if cells else -len(text)

    candidates: list[tuple[str, int, list[str]]] = [(",", 1, [])]
    for delimiter in delimiters:
        reader = csv.reader(_lines(text[:1_000_000]), delimiter=delimiter, skipinitialspace=True)
        candidates += [(delimiter, reader.line_num, _trimmed(cells)) for cells in islice(reader, TITLE_ROWS)]
    return max(candidates, key=score)


def _places(where: str, headings: list[str], required: Columns, optional: Columns) -> dict[str, int]:
    """Our column names -> their places in a row. No place serves two of them."""
    keys, places = [_key(heading) for heading in headings], dict[str, int]()
    for name, accepted in {**required, **optional}.items():
        free = [h for h in accepted if _key(h) in keys and keys.index(_key(h)) not in places.values()]
        if free and keys.count(_key(free[0])) > 1:
            raise ValueError(f"{where} has the heading {free[0]!r} more than once. Rename or delete all but one.")
        if free:
            places[name] = keys.index(_key(free[0]))
        elif name in required:
            found = ", ".join(repr(heading[:40]) for heading in headings[:30]) or "none, as the file is empty"
            raise ValueError(
                f"{where} has no {name} column. Give one of these headings to it: {', '.join(accepted)}. "
                f"Headings found: {found}."
            )
    return places


def _records(path: PathLike, text: str, delimiter: str, top: int) -> Iterator[tuple[int, list[str]]]:
    """The first line and the cells of each row below line `top`."""
    reader = csv.reader(islice(_lines(text), top, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = top + 1
    try:
        for cells in reader:
            yield line, _trimmed(cells)
            line = top + reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f'{path}, line {line} opens a quote (") that is not closed at the end of its cell. '
            'Close it, and write any quote inside the cell twice ("").'
        ) from None


def write_table(path: PathLike, rows: Sequence[Mapping[str, object]], columns: Sequence[str] | None = None) -> None:
    """Save a CSV file that spreadsheets open correctly. The columns are by default all that the rows have."""
    columns = list(dict.fromkeys(name for row in rows for name in row) if columns is None else columns)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig", errors="backslashreplace"))


def _inert(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running text such as =SUM(1)."""
    text = "" if value is None else str(value)
    formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula and not isinstance(value, Number) else text
