"""A gradebook that Canvas or Moodle has exported. One column is filled in, and all else stays as it was."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from xilkit._readers.tables import open_table, write_rows
from xilkit._readers.text_files import decoded, existing_file
from xilkit._util.checks import number
from xilkit._util.files import PathLike, replacing

MAX_BYTES = 20_000_000
POINTS_POSSIBLE = "points possible"  # Canvas has such a row below its headings
# The platform works these out, and ignores what is imported into them.
TOTALS = re.compile(r"(current|final) (score|points|grade)$|\btotal( \(\w+\))?$|^total\b")
MOODLE = re.compile(r"[\w ]+: .+ \(\D+\)")  # such as "Assignment: Mystery (Real)"


class Sheet:
    def __init__(self, path: PathLike, column: str, plain: Callable[[str], str], out_of: float | None = None) -> None:
        """`plain` gives one spelling to all ways of typing an id or a heading. `out_of` is the column's maximum."""
        self.path, self.plain = existing_file(path, MAX_BYTES), plain
        self.table = open_table(self.path, lambda cell: plain(column) in plain(cell))
        if self.table.delimiter:
            text, self.encoding = decoded(self.path.read_bytes(), self.path)
            self.lines = list(io.StringIO(text, newline=""))
            for line, _ in self.table.lines:  # a stray comma would put the mark into another column
                if len(self._as_written(line)[0]) > len(self._as_written(self.table.top)[0]):
                    raise ValueError(f"{self.path}, line {line} has more cells than headings. Export it again.")
        self.rows = [(line, list(map(plain, cells))) for line, cells in self.table.lines]
        possible = next((cells for _, cells in self.rows if cells[0] == POINTS_POSSIBLE), None)
        self.rows = [(line, cells) for line, cells in self.rows if cells is not possible]
        self.column = self._column(column, possible)
        self.heading = self.table.headings[self.column]
        self.out_of = number("--out-of", out_of) if out_of else _number(possible[self.column]) if possible else None
        if self.out_of is None and MOODLE.fullmatch(self.heading):
            raise ValueError(
                f"{self.path} does not say what {self.heading!r} is marked out of. Give that as --out-of, "
                "which in Moodle is 100 unless you have changed it."
            )

    def _column(self, name: str, possible: list[str] | None) -> int:
        """Canvas and Moodle add words and numbers of their own to an assignment's name, so a part will do."""
        headings, wanted = dict(enumerate(map(self.plain, self.table.headings))), self.plain(name)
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

    def fill(self, points: Mapping[str, float], most: float, target: Path, held: Collection[str] = ()) -> list[str]:
        """Write a filled copy, and return what the instructor should know. The `held` students get no mark."""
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
        self._write(marks, target)
        said = [f"Filled {len(marks)} of {self.heading!r}, by {self.table.headings[by]!r}, in {target}."]
        if scale != 1:
            said.append(f"The assignment's {most:g} points were scaled to the column's {self.out_of:g}.")
        said += [f"{what}: {', '.join(students)}." for what, students in lists.items()]
        without = sum(bool(cells[by]) for _, cells in self.rows) - sum(map(len, rows_of.values()))
        return said + ([f"Rows with no hand-in, left as they were: {without}."] if without else [])

    def _with_near_match(self, student: str, by: int) -> str:
        """It is only named, since an id such as 7 could equal a mark by chance."""
        for line, cells in self.rows:
            for heading, cell in zip(self.table.headings, cells, strict=True):
                if _without_zeros(cell.partition("@")[0]) == _without_zeros(student.partition("@")[0]):
                    return f"{student} (but line {line}, of {cells[by] or 'no id'}, has {cell} under {heading!r})"
        return student

    def _as_written(self, line: int) -> tuple[list[str], int]:
        """The cells of the row that starts on this line, with their spaces and empty ones; and its last line."""
        rest = (self.lines[place] for place in range(line - 1, len(self.lines)))
        reader = csv.reader(rest, delimiter=self.table.delimiter)
        return next(reader), line - 1 + reader.line_num

    def _write(self, marks: Mapping[int, str], target: Path) -> None:
        """`marks` go by their rows' lines. A CSV file keeps its encoding, its line ends and its other lines."""
        table, column = self.table, self.column
        if not table.delimiter:  # a workbook
            rows = ([*row[:column], marks.get(line, row[column]), *row[column + 1 :]] for line, row in table.lines)
            return write_rows(target, [table.headings, *rows])
        lines = list(self.lines)
        for line in sorted(marks, reverse=True):
            (cells, end), row = self._as_written(line), io.StringIO()
            cells += [""] * (column + 1 - len(cells))
            csv.writer(row, delimiter=table.delimiter).writerow([*cells[:column], marks[line], *cells[column + 1 :]])
            line_end = lines[end - 1][len(lines[end - 1].rstrip("\r\n")) :]
            lines[line - 1 : end] = [row.getvalue().removesuffix("\r\n") + line_end]
        with replacing(target) as file:
            file.write("".join(lines).encode(self.encoding))


def _without_zeros(id: str) -> str:
    return (id.lstrip("0") or "0") if id.isdecimal() else id


def _number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", cell) else None
