"""Grade a folder of hand-ins, by replaying each repair from its masks. Nothing that a student wrote is run."""

import re
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from xilkit._readers.gradebooks import Gradebook
from xilkit._readers.submissions import Submissions
from xilkit._readers.tables import as_csv
from xilkit._util.checks import whole_number
from xilkit._util.files import PathLike, replacing
from xilkit._util.processes import processes, usable_cores
from xilkit.course import assignments, hand_ins, progress, summary
from xilkit.course.assignments import LESSON, Assignment
from xilkit.course.hand_ins import HandIn
from xilkit.course.mysteries import mystery_of, plain_id
from xilkit.obtain.feedback import Feedback

GRADEBOOK, SUMMARY, PROBLEMS = "gradebook.csv", "summary.html", "problems.txt"
OUR_FILES = re.compile(r"gradebook.*\.csv|.*-filled(-new-\d+)?\.csv|summary(-new-\d+)?\.html|problems(-new-\d+)?\.txt")
COLUMNS = (
    *("student", "points", "diagnosis_point", "repair_point", "shortcut", "answer", "masks", "strategy"),
    *("accuracy_before", "accuracy_after", "exercises_passed_self_reported", "exercises_self_reported"),
    *("notes", "remark", "file", "aim", "repair_reason"),
)


class Entry(NamedTuple):
    work: HandIn
    file: str


@dataclass(repr=False)
class Grades:
    """rows: the gradebook, one for each student. problems: the files that were not graded, and why.

    notes: what else there is to know, such as the ids that the exported sheet lacks
    """

    rows: list[dict[str, Any]]
    problems: list[str]
    folder: Path
    notes: list[str]

    def __repr__(self) -> str:
        lines = [f"Graded {len(self.rows)}. The results are in {self.folder}."]
        lines += [f"Check {row['student']}: {row['remark']}" for row in self.rows if row["remark"]]
        return "\n".join(lines + [f"Not graded: {problem}" for problem in self.problems] + self.notes)


def grade(
    folder: PathLike,
    *,
    course: str = "",
    output: PathLike | None = None,
    workers: int | None = None,
    assignment: PathLike | None = None,
    sheet: PathLike | None = None,
    column: str | None = None,
    out_of: float | None = None,
) -> Grades:
    """Write gradebook.csv, summary.html and problems.txt into `output`: by default `grades`, in or beside `folder`.

    A student gets points for naming the kind of shortcut, and for a repair: see `Mystery.rules`.

    assignment:    your own assignment's file. Hand-ins for any other are then left out.
    sheet, column: a gradebook that Canvas or Moodle has exported. A copy gets the points in that column.
    out_of:        that column's maximum, to which the points are scaled; by default what the sheet states, if it does
    """
    if (sheet is None) != (column is None):
        raise ValueError("Give both the exported sheet and the name of its column, as --sheet and --column.")
    exported = None if sheet is None else Gradebook(sheet, str(column), out_of)
    terms = None if assignment is None else assignments.read(assignment)
    source = Path(folder).expanduser()
    home = source if source.is_dir() else source.parent
    target = Path(output).expanduser() if output else home / "grades"
    count = usable_cores() if workers is None else whole_number("workers", workers, 1)
    course = plain_id(course) if course else ""
    own_files = [Path(each).expanduser().resolve() for each in (sheet, assignment) if each]
    by_student, problems = _collect(source, course, terms, own_files)
    if not by_student:
        raise ValueError("\n".join([f"{source} has no hand-in that can be graded.", *problems]))

    # The replays take minutes, so a wrong sheet or a folder that cannot be written has to show before them.
    if exported:
        exported.id_column(by_student)
    target.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=target).close()
    works = [entries[0].work for entries in by_student.values()]
    with processes(min(count, len(works))) as pool:
        rows = list(tqdm(pool.map(_row, works, [terms] * len(works)), total=len(works), unit="hand-in", leave=False))

    newest_version = max(work.version for work in works)
    for row, entries in zip(rows, by_student.values(), strict=True):
        row["file"] = entries[0].file
        row["remark"] = " ".join([*_remarks(entries, course, newest_version), row["remark"]]).strip()
    files = {
        GRADEBOOK: as_csv([COLUMNS, *(map(row.get, COLUMNS) for row in rows)]),
        SUMMARY: summary.page(rows, works, len(problems)).encode(errors="replace"),
        PROBLEMS: "".join(f"{problem}\n" for problem in problems).encode(errors="replace"),
    }
    notes: list[str] = []
    if exported:
        points, name = (terms or assignments.read(LESSON)).points, f"{exported.path.stem}-filled.csv"
        marks = {row["student"]: row["points"] for row in rows}
        held = {plain_id(work.student) for work in works if work.course != course}
        files[name], about_sheet = exported.fill(marks, points.diagnosis + points.repair, held)
        notes = [f"The sheet to import is {name}.", *about_sheet]
    for name, content in files.items():
        if (path := _save(target / name, content)).name != name:
            notes.append(f"{name} could not be replaced: is it open in another program? The new one is {path.name}.")
    return Grades(rows, problems, target, notes)


def _collect(
    source: Path, course: str, assignment: Assignment | None = None, own_files: Collection[Path] = ()
) -> tuple[dict[str, list[Entry]], list[str]]:
    """Each student's hand-ins, and the problems. The first counts: the latest, for this course if they have one."""
    submissions = Submissions(largest=HandIn.MAX_BYTES)
    found: dict[str, list[Entry]] = {}
    for path, name in submissions.files(source):
        if OUR_FILES.fullmatch(path.name) or path.resolve() in own_files:
            continue
        try:
            work = hand_ins.read(path)
            if assignment and work.assignment != assignment.name:
                raise ValueError(f"it is for {work.assignment[:100] or 'no assignment'!r}, not {assignment.name!r}")
            if not assignment and work.assignment not in ("", LESSON):
                raise ValueError(f"it is for the assignment {work.assignment[:100]!r}. Pass that file as --assignment")
            if work.course:
                plain_id(work.course)  # it raises now, and not in the replay, if the name is too long
            found.setdefault(plain_id(work.student), []).append(Entry(work, name))
        except (ValueError, OSError) as error:
            submissions.problems.append(f"{name}: {str(error).rstrip('.')}.")
    for student, entries in found.items():
        entries.sort(key=lambda entry: (entry.work.course == course, entry.work.saved))
        entries.reverse()
        for _, name in entries[1:]:
            submissions.problems.append(f"{name}: {student} handed in more than once, and {entries[0].file} counts.")
    return dict(sorted(found.items())), submissions.problems


def _remarks(entries: list[Entry], course: str, newest_version: int) -> Iterator[str]:
    """Another course's name is most often a slip, the student's or the instructor's. So the instructor decides."""
    work, (latest, file) = entries[0].work, max(entries, key=lambda entry: entry.work.saved)
    if work.course != course:
        yield f"Made for the course {work.course[:100]!r}, not {course!r}."
    elif latest is not work:
        yield f"A later hand-in, {file}, was not counted: it is for the course {latest.course[:100]!r}, not {course!r}."
        yield f"To count it, grade {'with that name as' if latest.course else 'without'} --course."
    if work.version < newest_version:
        yield "Saved by an earlier xilkit, and graded by its rules, which do not check the masks' aim."


def _row(work: HandIn, assignment: Assignment | None) -> dict[str, Any]:
    case = mystery_of(work.student, work.course, assignment or (assignments.read(LESSON) if work.assignment else None))
    diagnosis, repair = case._terms.points.diagnosis * (work.kind == case._kind), 0.0
    row: dict[str, Any] = {"student": case.student, "shortcut": case._kind, "answer": work.kind}
    row |= {"strategy": work.strategy, "notes": work.notes}
    row["exercises_passed_self_reported"] = sum(state == progress.PASSED for state in work.exercises.values())
    row["exercises_self_reported"] = "; ".join(f"{key} {state}" for key, state in sorted(work.exercises.items()))
    try:
        task = case.task
        fits = (work.images, work.shape, work.classes) == (task.fingerprint, task.shape[1:], len(task.classes))
        if not fits or any(each.index >= len(task.train) for each in work.corrections):
            raise ValueError("Its masks were painted on other images than this id's.")
        feedback = Feedback(task).update(work.unpacked())
        row["masks"] = case._masks_in(feedback)
        earned = case._grade(feedback, work.kind, work.strategy, work.strength, work.version)
        row |= {"accuracy_before": earned.before, "accuracy_after": earned.after, "remark": earned.message}
        if work.version > 1:
            row |= {"aim": round(earned.aim), "repair_reason": earned.why}
        repair = earned.repair
    except ValueError as error:
        row["remark"] = f"Not replayed: {error}"
    points = {"points": diagnosis + repair, "diagnosis_point": diagnosis, "repair_point": repair}
    return row | {name: int(value) if value % 1 == 0 else value for name, value in points.items()}


def _save(path: Path, content: bytes) -> Path:
    """Returns where it went. On Windows, a file that is open in Excel can be neither renamed nor replaced."""
    try:
        if path.name == GRADEBOOK and path.exists():  # the instructor may have typed marks into it
            path.rename(_free_name(path, "before"))
        with replacing(path) as file:
            file.write(content)
    except OSError:
        with replacing(path := _free_name(path, "new")) as file:
            file.write(content)
    return path


def _free_name(path: Path, word: str) -> Path:
    """Such as gradebook-before-1.csv."""
    names = (path.with_stem(f"{path.stem}-{word}-{number}") for number in range(1, 10**6))
    return next(name for name in names if not name.exists())
