"""A table column by column, each as numbers or as text, within limits of size."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from xilkit._readers.labels import MISSING, missing_among
from xilkit._readers.tables import Line, any_of, heading_key, is_frame, scan_table

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 1_000_000, 1_000, 50_000_000
NO_NUMBER = re.compile(rf"^(?:{MISSING.pattern}|[?.]|none)$", re.IGNORECASE | re.MULTILINE)
# By the decimal mark: a number, perhaps with its thousands set apart, and with a currency or a percent sign.
NUMBER = {
    mark: rf"nan|(?:[-+−]?(?:[$€£¥]\s?)?|[$€£¥]-)(?=[{mark}]?[0-9])(?:[1-9][0-9]{{0,2}}(?:[{other}'’ \xa0\u202f]"
    rf"[0-9]{{3}})+|[0-9]*)(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+|[ \xa0\u202f]?[%$€£¥])?"
    for mark, other in (".,", ",.")
}
PLAIN = str.maketrans({"−": "-", "%": "e-2"} | dict.fromkeys("$€£¥'’ \xa0\u202f"))
BOOLEANS = {word: word[0] in "Tt" for word in ("True", "TRUE", "true", "False", "FALSE", "false")}  # as pandas has it


@dataclass
class Sheet:
    """A table by its headings. `lines` has the line of each row in its file, for messages."""

    name: str
    lines: Sequence[int]
    cells: dict[str, pd.Series | str]  # of a file, each column is one string, since a string for each cell is large
    delimiter: str = ""
    marks: set[str] = field(default_factory=set)  # the decimal marks that a CSV file has shown so far

    def find(self, heading: Any) -> str:
        """The table's own spelling of a heading."""
        alike = [each for each in self.cells if heading_key(each) == heading_key(str(heading))]
        if len(alike) != 1 and str(heading) not in alike:
            raise ValueError(
                f"{self.name} has no column {heading!r}. Its headings are: {', '.join(self.cells)[:1000]}."
            )
        return alike[0] if len(alike) == 1 else str(heading)

    def where(self, row: int) -> str:
        return f"{self.name}, {'line' if isinstance(self.lines, list) else 'row'} {self.lines[row]}"

    def text(self, heading: str) -> list[str]:
        column = self.cells[heading]
        if isinstance(column, str):
            return column.split("\n")
        places, different = pd.factorize(column.map(str, na_action="ignore") if column.dtype == object else column)
        return np.array([*(" ".join(str(each).split()) for each in different), ""], dtype=object)[places].tolist()

    def is_categorical(self, heading: str) -> bool:
        """Whether the user has said so, with pandas' type."""
        return getattr(self.cells[heading], "dtype", None) == "category"

    def values(
        self, headings: Iterable[str], words: Mapping[str, Collection[str]] = {}, usual: Collection[str] = ()
    ) -> dict[str, np.ndarray]:
        """Each column as floats, or else as strings. A missing value is NaN.

        words, usual: for new rows, the training rows' categories by heading, and their file's decimal marks
        """
        values, ambiguous = {}, {}
        for heading in headings:
            readings = {} if heading in words else self._numbers(heading)
            if len(readings) == 2:  # such as 1.234
                values[heading], ambiguous[heading] = readings["."], readings
            else:
                self.marks |= readings.keys() - {""} if self.delimiter else set()
                found = readings.popitem()[1] if readings else self._words(heading, words.get(heading, ()))
                values[heading] = self._read(heading, found)
        marks = (self.marks or set(usual)) if self.delimiter else set()
        for heading, readings in ambiguous.items():  # the other columns may have shown which mark the file uses
            row = int(np.argmax(np.abs(readings["."] - readings[","]) > 0))
            cell = self.text(heading)[row]
            if len(marks) != 1 and (self.delimiter == ";" or (self.delimiter == "\t" and "," in cell)):
                raise ValueError(
                    f"{self.where(row)} has {cell} under {heading!r}, which could be {readings['.'][row]:g} or "
                    f"{readings[','][row]:g}. Save the table as a workbook (.xlsx)."
                )
            values[heading] = self._read(heading, readings["," if marks == {","} else "."])
        return values

    def _read(self, heading: str, values: np.ndarray) -> np.ndarray:
        """A file's text gives way to its values. A DataFrame's column stays, for a pipeline that was fitted on it."""
        if isinstance(self.cells[heading], str):
            column = pd.Series(values, dtype=values.dtype, copy=False)
            is_boolean = values.dtype == object and set(column.dropna()) <= BOOLEANS.keys()
            self.cells[heading] = column.map(BOOLEANS) if is_boolean else column
        return values

    def frame(self, headings: Collection[str]) -> pd.DataFrame:
        """Of columns whose `values` have been read."""
        columns = {heading: column for heading, column in self.cells.items() if heading in headings}
        return pd.DataFrame(columns, copy=pd.__version__ < "3")  # later ones copy by themselves, when either changes

    def _numbers(self, heading: str) -> dict[str, np.ndarray]:
        """By decimal mark, the ways to read a column as numbers. It is under "" if the mark makes no difference."""
        column = self.cells[heading]
        if not isinstance(column, str) and column.dtype.kind in "iuf":
            numbers = column.to_numpy(float, na_value=np.nan)
            return {"": np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers}
        if not isinstance(column, str) and column.dtype.kind == "m":
            return {"": column.dt.total_seconds().to_numpy()}
        if self.is_categorical(heading):
            return {}
        text, readings = NO_NUMBER.sub("nan", "\n".join(self.text(heading))), {}
        for mark, other in (".,", ",.") if re.search("[.,]", text) else ((".", ","),):
            if re.fullmatch(f"(?:(?:{NUMBER[mark]})\n)*+", text + "\n"):
                plain = text.translate(PLAIN).replace(other, "").replace(mark, ".")
                readings[mark if re.search("[.,]", text) else ""] = np.array(plain.split("\n"), dtype=float)
        return readings

    def _words(self, heading: str, known: Collection[str]) -> np.ndarray:
        places, words = pd.factorize(np.array(self.text(heading), dtype=object))
        missing = (missing_among(list(words)) | {"?"}) - set(known)
        return np.array([np.nan if word in missing else word for word in words], dtype=object)[places]

    def stray_word(self, heading: str) -> tuple[str, int, int, float]:
        """For a column that is not all numbers: where the first word is, the counts of different numbers and of
        different words, and the share of numbers among the filled cells.
        """
        cells = self.text(heading)
        counts = {cell: count for cell, count in Counter(cells).items() if not NO_NUMBER.fullmatch(cell)}
        words = min(([cell for cell in counts if not re.fullmatch(each, cell)] for each in NUMBER.values()), key=len)
        row = cells.index(words[0]) if words else 0
        share = 1 - sum(counts[word] for word in words) / max(1, sum(counts.values()))
        return (
            f"{self.where(row)} has {cells[row][:40]!r} under {heading!r}",
            len(counts) - len(words),
            len(words),
            share,
        )


def read_sheet(source: Any, known: Sequence[str], encoding: str | None = None) -> Sheet:
    """From a DataFrame, a CSV file or a workbook. The `known` headings tell the row of headings from a title."""
    if is_frame(source):
        _check_size("The DataFrame", *source.shape)
        frame = source.reset_index(drop=all(name is None or name in source for name in source.index.names))
        headings, columns = list(map(str, frame.columns)), [frame.iloc[:, place] for place in range(frame.shape[1])]
        sheet = Sheet("The DataFrame", range(len(frame)), {})
    else:
        table, lines = scan_table(source, any_of({"": known}), encoding)
        headings, (numbers, columns) = table.headings, _columns_of(table.name, lines)
        sheet = Sheet(table.name, numbers, {}, table.delimiter)
    if not len(sheet.lines):
        raise ValueError(f"{sheet.name} has no rows under its headings.")
    for place, (heading, column) in enumerate(zip(headings, columns, strict=True)):
        if not heading_key(heading) and isinstance(column, str) and not column.strip():
            continue  # a spreadsheet's empty margin
        if heading in sheet.cells:
            raise ValueError(f"{sheet.name} has the heading {heading!r} more than once. Rename or delete all but one.")
        sheet.cells[heading or f"Unnamed: {place}"] = column
    return sheet


def _check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise ValueError(
            f"{name} is too large. The limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. "
            "Use a sample of its rows, or fewer columns."
        )


def _columns_of(name: str, lines: Iterator[Line]) -> tuple[list[int], list[Any]]:
    """The line of each row; and each column as one string, with a line for each cell."""
    numbers: list[int] = []
    pieces = []
    while some := list(islice(lines, 1000)):
        numbers += [line for line, _ in some]
        columns = zip(*(cells for _, cells in some), strict=True)
        pieces.append(["\n".join([cell.replace("\n", " ") for cell in column]) for column in columns])
        _check_size(name, len(numbers), len(pieces[-1]))
    return numbers, ["\n".join(column) for column in zip(*pieces, strict=True)]
