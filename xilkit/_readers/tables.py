"""The one reader of tables: CSV files, Excel workbooks and DataFrames. What could be read in two ways is refused.

It uses `csv` and not pandas, which joins rows after a stray quote in silence, and cannot name a row's line.
"""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Number
from typing import Any

from xilkit._readers.text_files import MAX_BYTES, existing_file, read_text
from xilkit._readers.workbooks import is_workbook, read_sheets
from xilkit._util.files import PathLike, replacing
from xilkit._util.words import folded

TITLE_ROWS = 50  # how far down the headings may be
TOTAL = re.compile(r"((grand |sub)?totale?s?|totaal|sum|summe|suma|somme|gesamt|celkem|razem|toplam):?", re.I)
# Spreadsheets that expect semicolons or tabs start a cell at those, even inside quotes. A dash or ;-) calls nothing.
INNER_FORMULA = re.compile(r'(?<=[;\t\r\n])(?=[ "]*(?:[=@]|[+-]\w|[+-][^;\t\r\n]*[(|]))')
QUOTED = re.compile(r'\A"((?:[^"]|"")*+)"\Z')
Columns = Mapping[str, Sequence[str]]  # our name for a column -> the headings that it may have, best first
Wanted = Callable[[str], bool]  # whether a heading is one of those that are looked for
Line = tuple[int, list[str]]  # its number, and its cells


class Row(dict[str, str]):
    """Our column names -> cells. `line` is where the row starts in its file."""

    __slots__ = ("line",)
    line: int


@dataclass
class Table:
    """`top` is the line of the headings. The `lines` below it are not empty, and have a cell for each heading."""

    name: str
    top: int
    headings: list[str]
    lines: list[Line]
    delimiter: str = ""  # of a CSV file

    def rows(self, required: Columns, optional: Columns) -> list[Row]:
        places = find_columns(f"{self.name}, line {self.top}", self.headings, required, optional)
        rows = []
        for line, cells in self.lines:
            rows.append(Row({name: cells[place] for name, place in places.items()}))
            rows[-1].line = line
        return rows


def read_table(source: Any, required: Columns, optional: Columns = {}, *, encoding: str | None = None) -> list[Row]:  # noqa: B006
    """The rows of a file or a DataFrame, under our column names. An optional column may be absent."""
    return open_table(source, any_of({**required, **optional}), encoding).rows(required, optional)


def any_of(columns: Columns) -> Wanted:
    keys = {heading_key(heading) for headings in columns.values() for heading in headings}
    return lambda heading: heading_key(heading) in keys


def is_frame(source: Any) -> bool:
    return hasattr(source, "itertuples")  # so that pandas need not be imported


def open_table(source: Any, wanted: Wanted, encoding: str | None = None) -> Table:
    """Its headings are the first row that has the most of the `wanted` ones, so titles may stand above them."""
    table, lines = scan_table(source, wanted, encoding)
    table.lines += lines
    return table


def scan_table(source: Any, wanted: Wanted, encoding: str | None = None) -> tuple[Table, Iterator[Line]]:
    """As `open_table`, but the lines come one by one, beside a table that has only its headings."""
    name, delimiter = "The DataFrame" if is_frame(source) else str(source), ""
    lines: Iterable[Line]
    if is_frame(source):
        frame = source.reset_index() if any(source.index.names) else source
        values = frame.astype(object).where(frame.notna(), "").itertuples(index=False)
        rows = ([str(cell.tolist() if hasattr(cell, "tolist") else cell) for cell in row] for row in values)
        top, headings, lines = 1, list(map(str, frame.columns)), enumerate(rows, 2)
    elif is_workbook(existing_file(source)):
        sheets = read_sheets(existing_file(source))
        sheet, top, headings = _find_headings(sheets, wanted)
        if sum(map(bool, sheets.values())) > 1:
            warnings.warn(f"{source} has several sheets, and only {sheet!r} was read.", stacklevel=4)
        lines = ((line, cells) for line, cells in sheets.get(sheet, []) if line > top)
    else:
        text = read_text(source, encoding=encoding)
        declared = re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE)
        text, delimiters = (text[declared.end() :], declared[1]) if declared else (text, ",;\t")
        delimiter, top, headings = _find_headings({each: _first_lines(text, each) for each in delimiters}, wanted)
        lines = _csv_lines(text, delimiter, top, name)
    if not headings:
        raise ValueError(f"{name} has no headings, as the file is empty.")
    return Table(name, top, headings, [], delimiter), _examples(name, headings, lines)


def rows_of(reader: Iterator[list[str]]) -> Iterator[list[str]]:
    """A whole document may stand in one cell. `csv` has one limit for the whole process, so it is only borrowed."""
    while True:
        limit = csv.field_size_limit(MAX_BYTES)
        try:
            cells = next(reader, None)
        finally:
            csv.field_size_limit(limit)
        if cells is None:
            return
        yield cells


def _first_lines(text: str, delimiter: str) -> Iterator[Line]:
    """The last line and the cells of each row. A title may hold stray quotes, so nothing is refused."""
    reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in rows_of(reader))


def _csv_lines(text: str, delimiter: str, top: int, name: str) -> Iterator[Line]:
    """The first line and the cells of each row below line `top`."""

    def lines(start: int) -> Iterator[str]:
        return islice((line[0] for line in re.finditer(r".*\n|.+", text)), start, None)  # it copies nothing ahead

    # Many programs write TSV without quoting. If each line has all its tabs, a quote at a cell's start is text.
    if delimiter == "\t" and len({line.count("\t") for line in lines(top - 1) if line.strip()}) == 1:
        for number, line in enumerate(lines(top), top + 1):
            cells = line.rstrip("\n").split("\t")
            yield number, [QUOTED.sub(lambda cell: cell[1].replace('""', '"'), each) for each in cells]
        return
    reader, number = csv.reader(lines(top), delimiter=delimiter, skipinitialspace=True, strict=True), top + 1
    try:
        for cells in rows_of(reader):
            if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                warnings.warn(f"{name}, line {number} opens a quote that joins lines. Are they several?", stacklevel=2)
            yield number, cells
            number = top + reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f'{name}, line {number} opens a quote (") that its cell does not close. '
            'Close it, and write any quote inside the cell twice ("").'
        ) from None


def _trimmed(cells: Iterable[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def _examples(name: str, headings: list[str], lines: Iterable[Line]) -> Iterator[Line]:
    """Without empty lines, repeated headings, and totals at the end."""
    waiting = []
    for line, written in lines:
        cells = _trimmed(written)
        if len(cells) > len(headings):
            raise ValueError(
                f"{name}, line {line} has {len(cells)} cells under {len(headings)} headings. "
                "Add the missing heading, or put double quotes around text that holds a comma, semicolon or tab."
            )
        if cells and cells != headings:  # files that were joined repeat their headings
            waiting.append((line, cells))
            cells += [""] * (len(headings) - len(cells))
            if not _is_total(cells):
                yield from waiting
                waiting = []


def _is_total(cells: list[str]) -> bool:
    """A spreadsheet's last row, such as "Total, 20"."""
    filled = filter(None, cells)
    return bool(TOTAL.fullmatch(next(filled))) and all(re.fullmatch(r"[-\d\s.,%]+", cell) for cell in filled)


def heading_key(heading: str) -> str:
    """The same for "File name", "file_name" and "FILENAME"."""
    return re.sub(r"[\s_-]", "", folded(heading))


def _find_headings(readings: Mapping[str, Iterable[Line]], wanted: Wanted) -> tuple[str, int, list[str]]:
    """The delimiter or sheet, the line and the cells of the first row that has the most of our headings."""

    def score(candidate: tuple[str, int, list[str]]) -> tuple[bool, int, bool, int]:
        _, line, cells = candidate
        count = sum(map(wanted, set(map(str.casefold, cells))))
        return count > 0 and len(cells) > 1, count, len(cells) > 1, -line

    rows = [(name, line, _trimmed(cells)) for name in readings for line, cells in islice(readings[name], TITLE_ROWS)]
    return max((row for row in rows if row[2]), key=score, default=(",", 1, []))


def find_columns(where: str, headings: list[str], required: Columns, optional: Columns) -> dict[str, int]:
    """Our column names -> their places among the headings. No place serves two of them."""
    keys = [heading_key(heading) for heading in headings]
    places: dict[str, int] = {}
    for name, accepted in {**required, **optional}.items():
        free = set(keys) - {keys[place] for place in places.values()}
        heading = next((heading for heading in accepted if heading_key(heading) in free), None)
        if heading is not None:
            if keys.count(heading_key(heading)) > 1:
                raise ValueError(f"{where} has the heading {heading!r} more than once. Rename or delete all but one.")
            places[name] = keys.index(heading_key(heading))
        elif name in required:
            found = ", ".join(repr(heading[:40]) for heading in headings[:30]) or "none"
            raise ValueError(
                f"{where} has no {name} column. Give one of these headings to it: {', '.join(accepted)}. "
                f"Headings found: {found}."
            )
    return places


def write_table(path: PathLike, rows: Sequence[Mapping[str, object]], columns: Sequence[str] | None = None) -> None:
    """The columns are by default all that the rows have."""
    columns = list(dict.fromkeys(name for row in rows for name in row) if columns is None else columns)
    with replacing(path) as file:
        file.write(as_csv([columns, *(map(row.get, columns) for row in rows)]))


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """A file that spreadsheets open correctly."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")


def _inert(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running text such as =SUM(1)."""
    text = "" if value is None else INNER_FORMULA.sub("'", str(value))
    formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula and not isinstance(value, Number) else text
