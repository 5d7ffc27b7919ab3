"""Grade a folder of hand-ins, by replaying each repair from its masks. Nothing that a student wrote is run."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from xilkit._readers.gradebooks import Sheet
from xilkit._readers.submissions import Submissions
from xilkit._readers.tables import write_table
from xilkit._util.checks import whole_number
from xilkit._util.files import PathLike, replacing
from xilkit._util.processes import processes, usable_cores
from xilkit.course import assignments, hand_ins, progress, summary
from xilkit.course.assignments import LESSON, Assignment
from xilkit.course.hand_ins import HandIn, HandInFile
from xilkit.course.mysteries import mystery_of, plain_id, plain_text
from xilkit.obtain.feedback import Feedback

GRADEBOOK, SUMMARY, PROBLEMS = "gradebook.csv", "summary.html", "problems.txt"
OUR_FILES = re.compile(r"gradebook.*\.csv|.*-filled(-new-\d+)?\.csv|summary(-new-\d+)?\.html|problems(-new-\d+)?\.txt")
COLUMNS = (
    *("student", "points", "diagnosis_point", "repair_point", "shortcut", "answer", "masks", "strategy"),
    *("accuracy_before", "accuracy_after", "exercises_passed_self_reported", "exercises_self_reported"),
    *("notes", "remark", "file", "aim", "repair_reason"),
)


@dataclass
class Entry:
    """A hand-in, the name of its file, and what the instructor should know about the choice of it."""

    work: HandIn
    file: str
    remark: str = ""


@dataclass(repr=False)
class Grades:
    """rows: the gradebook, one for each student. problems: the files that were not graded, and why.

    instead: by its usual name, where each file went that could not be replaced
    sheet:   what there is to know about the filled-in sheet, such as the ids that it lacks
    """

    rows: list[dict[str, Any]]
    problems: list[str]
    folder: Path
    instead: dict[str, Path] = field(default_factory=dict)
    sheet: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        gradebook, page = (self.instead.get(name, self.folder / name) for name in (GRADEBOOK, SUMMARY))
        lines = [f"Graded {len(self.rows)}. Wrote {gradebook} and {page}."]
        for name, path in self.instead.items():
            lines.append(f"{name} could not be replaced: is it open in another program? The new one is {path.name}.")
        lines += [f"Check {row['student']}: {row['remark']}" for row in self.rows if row["remark"]]
        return "\n".join(lines + [f"Not graded: {problem}" for problem in self.problems] + self.sheet)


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
    exported = None if sheet is None else Sheet(sheet, str(column), plain_text, out_of)
    terms = None if assignment is None else assignments.read(assignment)
    source = Path(folder).expanduser()
    home = source if source.is_dir() else source.parent
    target = Path(output).expanduser() if output else home / "grades"
    count = usable_cores() if workers is None else whole_number("workers", workers, 1)
    course = plain_id(course) if course else ""
    own_files = [Path(each).expanduser().resolve() for each in (sheet, assignment) if each]
    latest, problems = _collect(source, course, terms, own_files)
    if not latest:
        raise ValueError("\n".join([f"{source} has no hand-in that can be graded.", *problems]))
    _check_writable(target)
    works = [entry.work for entry in latest]
    if exported:
        exported.id_column([plain_id(work.student) for work in works])  # so that a wrong sheet is refused at once
    with processes(min(count, len(latest))) as pool:
        replays = pool.map(_row, works, [entry.file for entry in latest], [terms] * len(works))
        rows = list(tqdm(replays, total=len(latest), unit="hand-in", leave=False))
    any_newer = any(work.version > 1 for work in works)
    for row, entry in zip(rows, latest, strict=True):
        if entry.work.version == 1 and any_newer:
            entry.remark += " Saved by an earlier xilkit, and graded by its rules, which do not check the masks' aim."
        row["remark"] = f"{entry.remark} {row['remark']}".strip()
    writers: dict[str, Callable[[Path], None]] = {
        GRADEBOOK: partial(_write_gradebook, rows),
        SUMMARY: partial(_write_text, summary.page(rows, works, len(problems))),
        PROBLEMS: partial(_write_text, "".join(f"{problem}\n" for problem in problems)),
    }
    about_sheet: list[str] = []
    if exported:
        points = (terms or assignments.read(LESSON)).points
        marks, most = {row["student"]: row["points"] for row in rows}, points.diagnosis + points.repair
        held = {plain_id(work.student) for work in works if work.course != course}
        name = f"{exported.path.stem}-filled.csv"
        writers[name] = lambda path: about_sheet.extend(exported.fill(marks, most, path, held))
    instead = {}
    for name, write in writers.items():
        try:
            write(target / name)
        except OSError:  # on Windows, a file that is open in Excel can be neither renamed nor replaced
            instead[name] = _free_name(target / name, "new")
            write(instead[name])
    return Grades(rows, problems, target, instead, about_sheet)


def _collect(
    source: Path, course: str, assignment: Assignment | None = None, own_files: Collection[Path] = ()
) -> tuple[list[Entry], list[str]]:
    """Each student's latest hand-in, for this course if they have one; and the others' faults."""
    submissions = Submissions(largest=HandInFile.MAX_BYTES)
    found: dict[str, list[Entry]] = {}
    for path, name in submissions.files(source):
        if OUR_FILES.fullmatch(path.name) or path.resolve() in own_files:
            continue
        try:
            work = hand_ins.read(HandInFile.bytes_of(path))
            if assignment and work.assignment != assignment.name:
                raise ValueError(f"it is for {work.assignment[:100] or 'no assignment'!r}, not {assignment.name!r}")
            if not assignment and work.assignment not in ("", LESSON):
                raise ValueError(f"it is for the assignment {work.assignment[:100]!r}. Pass that file as --assignment")
            if work.course:
                plain_id(work.course)
            found.setdefault(plain_id(work.student), []).append(Entry(work, name))
        except (ValueError, OSError) as error:
            submissions.problems.append(f"{name}: {str(error).rstrip('.')}.")
    latest = []
    for student in sorted(found):
        *others, chosen = sorted(found[student], key=lambda entry: (entry.work.course == course, entry.work.saved))
        for other in others:
            submissions.problems.append(f"{other.file}: {student} handed in more than once, and {chosen.file} counts.")
        latest.append(Entry(chosen.work, chosen.file, _about_course(chosen, others, course)))
    return latest, submissions.problems


def _about_course(chosen: Entry, others: list[Entry], course: str) -> str:
    """Another course's name is most often a slip, the student's or the instructor's. So the instructor decides."""
    if chosen.work.course != course:
        return f"Made for the course {chosen.work.course[:100]!r}, not {course!r}."
    newest = max([chosen, *others], key=lambda entry: entry.work.saved)
    if newest is chosen:
        return ""
    theirs = newest.work.course[:100]
    option = "with that name as --course" if theirs else "without --course"
    return (
        f"A later hand-in, {newest.file}, was not counted: it is for the course {theirs!r}, not {course!r}. "
        f"To count it, grade {option}."
    )


def _row(work: HandIn, file: str, assignment: Assignment | None) -> dict[str, Any]:
    case = mystery_of(work.student, work.course, assignment or (assignments.read(LESSON) if work.assignment else None))
    diagnosis, repair = case._terms.points.diagnosis * (work.kind == case._kind), 0.0
    row: dict[str, Any] = {"student": case.student, "shortcut": case._kind, "answer": work.kind, "file": file}
    row |= {"strategy": work.strategy, "notes": work.notes}
    row["exercises_passed_self_reported"] = sum(state == progress.PASSED for state in work.exercises.values())
    row["exercises_self_reported"] = "; ".join(f"{key} {state}" for key, state in sorted(work.exercises.items()))
    try:
        task = case.task
        fits = (work.images, work.shape, work.classes) == (task.fingerprint, task.shape[1:], len(task.classes))
        if not fits or any(index >= len(task.train) for index in work.corrections):
            raise ValueError("Its masks were painted on other images than this id's.")
        feedback = Feedback(task).update(work.corrections)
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


def _check_writable(folder: Path) -> None:
    """Before the replays, which take minutes."""
    try:
        _write_text("", folder / ".trial")
        (folder / ".trial").unlink()
    except OSError as error:
        raise OSError(f"Cannot write to {folder} ({error.strerror}). Name another folder with --output.") from error


def _write_gradebook(rows: list[dict[str, Any]], path: Path) -> None:
    if path.exists():  # the instructor may have typed marks into it
        path.rename(_free_name(path, "before"))
    write_table(path, rows, COLUMNS)


def _write_text(text: str, path: Path) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def _free_name(path: Path, word: str) -> Path:
    """Such as gradebook-before-1.csv."""
    names = (path.with_stem(f"{path.stem}-{word}-{number}") for number in range(1, 10**6))
    return next(name for name in names if not name.exists())
