"""A gradebook that Canvas or Moodle has exported. One column is filled in, and all else stays as it was."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import pairwise

from xilkit._readers.tables import as_csv, open_table, rows_of
from xilkit._readers.text_files import decoded, existing_file
from xilkit._util.checks import number
from xilkit._util.files import PathLike
from xilkit._util.words import folded

MAX_BYTES = 20_000_000
POINTS_POSSIBLE = "points possible"  # Canvas has such a row below its headings
# The platform works these out, and ignores what is imported into them.
TOTALS = re.compile(r"(current|final) (score|points|grade)$|\btotal( \(\w+\))?$|^total\b")
MOODLE = re.compile(r"[\w ]+: .+ \(\D+\)")  # such as "Assignment: Mystery (Real)"


def plain(text: str) -> str:
    """One spelling for all ways of typing an id or a heading."""
    return folded(" ".join(text.split()))


class Gradebook:
    """`out_of` is the column's maximum. `written` has each row's cells, and `rows` the students' in plain spelling."""

    def __init__(self, path: PathLike, column: str, out_of: float | None = None) -> None:
        self.path = existing_file(path, MAX_BYTES)
        self.table = open_table(self.path, lambda cell: plain(column) in plain(cell))
        if self.table.delimiter:
            text, self.encoding = decoded(self.path.read_bytes(), self.path)
            self.lines = list(io.StringIO(text, newline=""))
            self.line_end = next((end for end in ("\r\n", "\n") if end in text), "\r")
            self.written = self._untrimmed()
        else:  # a workbook
            self.written = {self.table.top: self.table.headings} | dict(self.table.lines)
        self.rows = [(line, list(map(plain, cells))) for line, cells in self.table.lines]
        possible = next((cells for _, cells in self.rows if POINTS_POSSIBLE in cells), None)
        self.rows = [(line, cells) for line, cells in self.rows if cells is not possible]
        self.column = self._column(column, possible)
        self.heading = self.table.headings[self.column]
        self.out_of = number("--out-of", out_of) if out_of else _number(possible[self.column]) if possible else None
        if self.out_of is None and MOODLE.fullmatch(self.heading):
            raise ValueError(
                f"{self.path} does not say what {self.heading!r} is marked out of. Give that as --out-of, "
                "which in Moodle is 100 unless you have changed it."
            )

    def _untrimmed(self) -> dict[int, list[str]]:
        """By its first line, each row of a CSV file, with its spaces and empty cells."""
        reader, rows, line = csv.reader(self.lines, delimiter=self.table.delimiter), {}, 1
        for cells in rows_of(reader):
            rows[line], line = cells, reader.line_num + 1
        headings = rows[max(line for line in rows if line <= self.table.top)]
        for line, _ in self.table.lines:  # a stray comma or quote would put the mark into another cell
            if line not in rows or len(rows[line]) > len(headings):
                raise ValueError(f"{self.path}, line {line} has more cells than headings. Export it again.")
        return rows

    def _column(self, name: str, possible: list[str] | None) -> int:
        """Canvas and Moodle add words and numbers of their own to an assignment's name, so a part will do."""
        headings, wanted = dict(enumerate(map(plain, self.table.headings))), plain(name)
        for place, heading in list(headings.items()):
            if TOTALS.search(heading) or (possible and possible[place] == "(read only)"):
                del headings[place]
        found = [place for place, heading in headings.items() if heading == wanted]
        found = found or [place for place, heading in headings.items() if wanted and wanted in heading]
        if len(found) != 1:
            listed = ", ".join(repr(self.table.headings[place][:60]) for place in (found or list(headings))[:40])
            which = f"several columns like {name!r}" if found else f"no column {name!r} that takes marks. It has"
            raise ValueError(f"{self.path} has {which}: {listed}. Name one with --column.")
        return found[0]

    def _rows_of(self, students: Collection[str], column: int) -> dict[str, list[int]]:
        """Each student's places among the rows. A spreadsheet may have turned the id 007123 into 7123."""
        places = defaultdict(list)
        for place, (_, cells) in enumerate(self.rows):
            places[cells[column]].append(place)
        short = {_without_zeros(cell): rows for cell, rows in places.items() if cell not in students}
        alike = [_without_zeros(student) for student in students]
        return {
            student: places.get(student) or (short.get(key, []) if alike.count(key) == 1 else [])
            for student, key in zip(students, alike, strict=True)
        }

    def id_column(self, students: Collection[str]) -> int:
        """The one that holds the most of these ids, since Moodle translates its headings."""
        columns = [column for column in range(len(self.table.headings)) if column != self.column]
        counts = {column: sum(map(bool, self._rows_of(students, column).values())) for column in columns}
        if not any(counts.values()):
            raise ValueError(f"No column of {self.path} has any of the students' ids, such as {min(students)!r}.")
        return max(counts, key=counts.__getitem__)

    def fill(self, points: Mapping[str, float], most: float, held: Collection[str] = ()) -> tuple[bytes, list[str]]:
        """A filled copy, and what the instructor should know. The `held` students get no mark."""
        by, scale = self.id_column(points), self.out_of / most if self.out_of and most else 1
        rows_of, marks, lists = self._rows_of(points, by), {}, defaultdict(list)
        point = "," if any(re.fullmatch(r"\d+,\d\d?", cell) for _, cells in self.rows for cell in cells) else "."
        for student, places in rows_of.items():
            if len(places) != 1:
                what = "In the sheet more than once" if places else "Not in the sheet"
                lists[f"{what}, so not filled in"].append(student if places else self._with_near_match(student, by))
                continue
            (line, cells), mark = self.rows[places[0]], round(scale * points[student], 2)
            old = cells[self.column].strip("-")
            if student in held:
                lists["Handed in for another course, so not filled in"].append(student)
            elif old and _number(old) is None:  # such as Canvas's EX, for a student who is excused
                lists["Left as they were, since they hold no number"].append(f"{student} has {old.upper()}")
            else:
                marks[line] = f"{mark:g}".replace(".", point)
                if old and _number(old) != mark:
                    lists["Marks that were replaced"].append(f"{student} had {old}")
        said = [f"Filled {len(marks)} of {self.heading!r}, by {self.table.headings[by]!r}."]
        if scale != 1:
            said.append(f"The assignment's {most:g} points were scaled to the column's {self.out_of:g}.")
        said += [f"{what}: {', '.join(students)}." for what, students in lists.items()]
        without = sum(bool(cells[by]) for _, cells in self.rows) - sum(map(len, rows_of.values()))
        if without:
            said.append(f"Rows with no hand-in, left as they were: {without}.")
        return self._with_marks(marks), said

    def _with_near_match(self, student: str, by: int) -> str:
        """It is only named, since an id such as 7 could equal a mark by chance."""
        for line, cells in self.rows:
            for heading, cell in zip(self.table.headings, cells, strict=True):
                if _without_zeros(cell.partition("@")[0]) == _without_zeros(student.partition("@")[0]):
                    return f"{student} (but line {line}, of {cells[by] or 'no id'}, has {cell} under {heading!r})"
        return student

    def _with_marks(self, marks: Mapping[int, str]) -> bytes:
        """`marks` go by their rows' lines."""
        rows = {line: list(cells) for line, cells in self.written.items()}
        for line, mark in marks.items():
            rows[line] += [""] * (self.column + 1 - len(rows[line]))
            rows[line][self.column] = mark
        if not self.table.delimiter:  # a workbook
            return as_csv(rows.values())
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.table.delimiter, lineterminator=self.line_end)
        for line, next_line in pairwise([*rows, len(self.lines) + 1]):
            if line in marks:
                writer.writerow(rows[line])
            else:  # exactly as it was written
                text.writelines(self.lines[line - 1 : next_line - 1])
        return text.getvalue().encode(self.encoding)


def _without_zeros(id: str) -> str:
    return (id.lstrip("0") or "0") if id.isdecimal() else id


def _number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", cell) else None
