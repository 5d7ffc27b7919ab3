"""Grade a folder of hand-ins, by replaying each repair from its masks. Nothing that a student wrote is run."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from xilkit._readers.submissions import Submissions
from xilkit._readers.tables import write_table
from xilkit._util.checks import whole_number
from xilkit._util.devices import one_thread
from xilkit._util.files import PathLike, replacing
from xilkit._util.processes import processes, usable_cores
from xilkit.course import hand_ins, progress, summary
from xilkit.course.hand_ins import HandIn, HandInFile
from xilkit.course.mysteries import REPAIRED, mystery, plain_id
from xilkit.course.shortcuts import PAINTABLE
from xilkit.obtain.feedback import Feedback

GRADEBOOK, SUMMARY, PROBLEMS = "gradebook.csv", "summary.html", "problems.txt"
COLUMNS = (
    *("student", "points", "diagnosis_point", "repair_point", "shortcut", "answer", "masks", "strategy"),
    *("accuracy_before", "accuracy_after", "exercises_passed_self_reported", "exercises_self_reported"),
    *("notes", "remark", "file"),
)


@dataclass(repr=False)
class Grades:
    """rows: the gradebook, one for each student. problems: the files that were not graded, and why."""

    rows: list[dict[str, Any]]
    problems: list[str]
    folder: Path

    def __repr__(self) -> str:
        lines = [f"Graded {len(self.rows)}. Wrote {self.folder / GRADEBOOK} and {self.folder / SUMMARY}."]
        lines += [f"Check {row['student']}: {row['remark']}" for row in self.rows if row["remark"]]
        return "\n".join(lines + [f"Not graded: {problem}" for problem in self.problems])


def grade(folder: PathLike, *, course: str = "", output: PathLike | None = None, workers: int | None = None) -> Grades:
    """Write gradebook.csv, summary.html and problems.txt into `output`: by default `grades`, in or beside `folder`.

    A student gets a point for naming the kind of shortcut, and one for a replay that reaches 90% within the budget.
    Where painting cannot help, or is not needed, the second point is for the right name with no masks.
    """
    source = Path(folder).expanduser()
    home = source if source.is_dir() else source.parent
    target = Path(output).expanduser() if output else home / "grades"
    count = usable_cores() if workers is None else whole_number("workers", workers, 1)
    course = plain_id(course) if course else ""
    latest, problems = _collect(source, course)
    if not latest:
        raise ValueError("\n".join([f"{source} has no hand-in that can be graded.", *problems]))
    target.mkdir(parents=True, exist_ok=True)
    with processes(min(count, len(latest))) as pool:
        rows = list(tqdm(pool.map(_row, *zip(*latest, strict=True)), total=len(latest), unit="hand-in", leave=False))
    for row, (work, _) in zip(rows, latest, strict=True):
        if work.course != course:  # most often a slip, so the instructor decides
            row["remark"] = f"Made for the course {work.course[:100]!r}, not {course!r}. {row['remark']}".strip()
    _keep_earlier(target / GRADEBOOK)
    write_table(target / GRADEBOOK, rows, COLUMNS)
    with replacing(target / SUMMARY) as file:
        file.write(summary.page(rows, [work for work, _ in latest], len(problems)).encode(errors="replace"))
    with replacing(target / PROBLEMS) as file:
        file.write("".join(f"{problem}\n" for problem in problems).encode(errors="replace"))
    return Grades(rows, problems, target)


def _collect(source: Path, course: str) -> tuple[list[tuple[HandIn, str]], list[str]]:
    """Each student's latest hand-in, for this course if they have one, with its file's name; and the others' faults."""
    submissions = Submissions()
    found: dict[str, list[tuple[HandIn, str]]] = {}
    for path, name in submissions.files(source):
        if path.name in (SUMMARY, PROBLEMS) or (path.name.startswith("gradebook") and path.suffix == ".csv"):
            continue
        try:
            work = hand_ins.read(HandInFile.bytes_of(path))
            if work.course:
                plain_id(work.course)
            found.setdefault(plain_id(work.student), []).append((work, name))
        except (ValueError, OSError) as error:
            submissions.problems.append(f"{name}: {str(error).rstrip('.')}.")
    latest = []
    for student in sorted(found):
        *earlier, last = sorted(found[student], key=lambda each: (each[0].course == course, each[0].saved))
        for _, name in earlier:
            submissions.problems.append(f"{name}: {student} handed in more than once, and {last[1]} counts.")
        latest.append(last)
    return latest, submissions.problems


@one_thread()  # or the result would depend on the number of cores
def _row(work: HandIn, file: str) -> dict[str, Any]:
    case = mystery(work.student, work.course)
    right = work.kind == case._kind
    row: dict[str, Any] = {"student": case.student, "shortcut": case._kind, "answer": work.kind, "file": file}
    row |= {"strategy": work.strategy, "notes": work.notes, "diagnosis_point": int(right), "repair_point": 0}
    row["exercises_passed_self_reported"] = sum(state == progress.PASSED for state in work.exercises.values())
    row["exercises_self_reported"] = "; ".join(f"{key} {state}" for key, state in sorted(work.exercises.items()))
    try:
        if work.images != case.task.fingerprint or any(index >= len(case.task.train) for index in work.corrections):
            raise ValueError("Its masks were painted on other images than this id's.")
        feedback = Feedback(case.task).update(work.corrections)
        row |= {"masks": case._masks_in(feedback), "accuracy_before": round(case.accuracy(case.model), 1)}
        with warnings.catch_warnings(action="ignore"):
            run = case.repair(feedback, work.strategy, work.strength)
        after = round(case.accuracy(run), 1)
        row |= {"accuracy_after": after, "remark": run.message}
        if case._kind in PAINTABLE:
            row["repair_point"] = int(bool(row["masks"]) and after >= REPAIRED)
        else:
            row["repair_point"] = int(right and not row["masks"])
    except ValueError as error:
        row["remark"] = f"Not replayed: {error}"
    return row | {"points": int(right) + row["repair_point"]}


def _keep_earlier(gradebook: Path) -> None:
    """The instructor may have typed marks into it."""
    if gradebook.exists():
        names = (gradebook.with_stem(f"{gradebook.stem}-before-{number}") for number in range(1, 10**6))
        gradebook.rename(next(name for name in names if not name.exists()))
