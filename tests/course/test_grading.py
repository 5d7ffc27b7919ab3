import csv
import json
import os
import shutil
import zipfile
from contextlib import nullcontext
from functools import cache
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import xilkit as xk
from xilkit import cli
from xilkit.course import grading, hand_ins, mysteries
from xilkit.datasets import shortcuts

pytestmark = pytest.mark.filterwarnings("ignore:For the repair point")
SAMPLE = Path(__file__).parents[1] / "samples" / "hand-in-v1.json"
IN_THE_CLASS = ("stripe", "square", "tint", "texture")


def student_with(kind, prefix="s"):
    return next(case for n in count() if (case := xk.course.mystery(f"{prefix}{n}"))._kind == kind)


def careful(case, images=12):
    """One true mask for each class first, as a student who has understood would paint."""
    train, feedback = case._truth.train, xk.Feedback(case.task)
    marked = train.shortcut.flatten(1).any(dim=1)
    by_class = [(marked & (train.y == label)).nonzero()[:3, 0].tolist() for label in range(10)]
    for index in [each[n] for n in range(3) for each in by_class if each][:images]:
        feedback.add(index, wrong=train.shortcut[index])
    return feedback


def test_an_id_gives_one_mystery_however_it_is_typed_and_a_course_another():
    assert xk.course.mystery(" S123 ") == xk.course.mystery("s123") != xk.course.mystery("s123", "spring")
    assert xk.course.mystery(123) == xk.course.mystery("123")
    assert {xk.course.mystery(f"s{n}")._kind for n in range(60)} == set(shortcuts.KINDS)
    with pytest.raises(ValueError, match="1 to 100 characters"):
        xk.course.mystery(" ")


@pytest.mark.parametrize("kind", shortcuts.KINDS)
def test_the_mark_follows_the_label_in_training_only_and_is_not_given_away(kind):
    case = student_with(kind)
    digits = torch.full((10, 3, 28, 28), 0).index_fill(2, torch.tensor([14]), 255)
    style = shortcuts.Style(case._style)
    first, second = (shortcuts.KINDS[kind](digits, torch.arange(10).roll(by), style) for by in (0, 1))
    changed = (first[0] != second[0]).any(dim=1, keepdim=True)
    assert changed.any() == (kind != "none") and not (changed & ~first[1] & ~second[1]).any()
    assert (
        case.task.shape == (3, 28, 28) and case.task.train.shortcut is None and kind not in repr(case) + repr(case.task)
    )


def assert_fooled_and_painted_away_if_it_can_be(case):
    before, after = case.accuracy(case.model), case.accuracy(case.repair(careful(case)))
    assert before > 95 if case._kind == "none" else before < 85
    assert after < 50 if case._kind == "tint" else after > 90


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in shortcuts.KINDS if kind not in IN_THE_CLASS])
def test_each_shortcut_fools_and_only_those_with_a_place_of_their_own_are_painted_away(kind):
    assert_fooled_and_painted_away_if_it_can_be(student_with(kind))


def test_a_hand_in_is_checked_before_it_is_saved():
    case = student_with("square")
    for arguments, options, message in [
        ((careful(case, 13), "square"), {}, "13 images have masks, and the budget is 12"),
        ((careful(case), "sqare"), {}, "Choose from: square, stripe"),
        ((careful(case), "square"), {"strategy": "RR"}, "Unknown strategy"),
        ((careful(student_with("stripe")), "square"), {}, "about other images"),
    ]:
        with pytest.raises(ValueError, match=message):
            case.hand_in(*arguments, **options)
    assert not list(Path().glob("*.json"))
    names = {(c := xk.course.mystery(name)).hand_in(xk.Feedback(c.task), "None") for name in ("../a b", "../a/b")}
    assert len(names) == 2 and all(path.parent == Path() for path in names)


def test_a_student_is_warned_of_the_slips_that_cost_a_point():
    with pytest.warns(UserWarning, match="your own id"):
        nobody = xk.course.mystery("your id")
    with pytest.raises(ValueError, match="your own id"):
        nobody.hand_in(xk.Feedback(nobody.task), "none")
    case = student_with("square")
    with pytest.warns(UserWarning, match="'square' takes masks, and you have none"):
        assert case.hand_in(xk.Feedback(case.task), "square").exists()


def test_the_sample_of_version_1_still_opens_and_fits_its_mystery():
    work = hand_ins.read(SAMPLE)
    case = xk.course.mystery(work.student, work.course, assignment=None)
    assert (work.kind, work.exercises, work.images) == (case._kind, {"01.1": "passed"}, case.task.fingerprint)
    assert all(c.wrong.equal(case._truth.train.shortcut[index]) for index, c in work.unpacked().items())
    assert len(work.corrections) == 10


def edited(name, **changes):
    Path("class").mkdir(exist_ok=True)
    Path("class", name).write_text(json.dumps(json.loads(SAMPLE.read_bytes()) | changes))


ONE = {"index": 0, "label": None, "certainty": 1, "simulated": False, "wrong": None, "right": None}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"saved": 10**400}, "'saved' should be a finite number"),
        ({"strength": float("inf")}, "'strength' should be a finite number"),
        ({"corrections": [ONE | {"certainty": 10**400}]}, "'corrections.0.certainty' should be a finite number"),
        ({"corrections": [ONE | {"label": 10}]}, "label must be a whole number from 0 to 9"),
        ({"corrections": [ONE | {"wrong": "AAAA"}]}, "a mask or label does not fit"),
        ({"corrections": [{}] * 200_000}, "'corrections' should have at most 10000 items"),
        ({"notes": 10**400}, "'notes' should be a valid string"),
    ],
)
def test_a_damaged_hand_in_is_named_with_the_cause_and_stops_no_other(changes, cause):
    edited("good.json", notes="half a character: \ud83d")
    edited("odd.json", student="odd", **changes)
    found, (problem,) = grading._collect(Path("class"), "")
    ((good,),) = found.values()
    assert good.work.notes == "half a character: ?" and "odd.json: it is damaged" in problem and cause in problem


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(grading, "processes", lambda workers: nullcontext(SimpleNamespace(map=map)))


@pytest.fixture
def few_steps(monkeypatch, in_this_process):
    monkeypatch.setattr(mysteries, "FOOLING", 2)
    monkeypatch.setattr(xk.revise.Transplant, "training", {"small": {"steps": 2}})


@pytest.mark.parametrize(
    ("older", "later", "advice"), [("", "spring", "with that name as --course"), ("spring", "", "without --course")]
)
def test_the_row_says_so_when_a_later_hand_in_does_not_count(few_steps, older, later, advice):
    edited("older.json", course=older, saved=1, images="0")
    edited("later.json", course=later, saved=2, images="0")
    grades = xk.course.grade("class", course=older)
    (row,) = csv.DictReader(Path("class/grades/gradebook.csv").read_text("utf-8-sig").splitlines())
    assert row["file"].endswith("older.json") and row["remark"] in repr(grades)
    assert f"later.json, was not counted: it is for the course {later!r}" in row["remark"] and advice in row["remark"]
    (row,) = xk.course.grade("class", course=later).rows
    assert row["file"].endswith("later.json") and "not counted" not in row["remark"]


@pytest.mark.parametrize("name", ["gradebook.csv", "summary.html", "problems.txt"])
def test_the_results_are_kept_when_a_file_is_open_elsewhere(few_steps, monkeypatch, name):
    def as_on_windows(move):
        def moved(source, target):
            if name in (Path(source).name, Path(target).name):
                raise PermissionError(13, "The file is being used by another process")
            move(source, target)

        return moved

    edited("work.json", images="0")
    xk.course.grade("class")
    held = Path("class/grades", name)
    expected = held.read_bytes()
    held.write_bytes(b"typed in")
    for move in ("rename", "replace"):
        monkeypatch.setattr(os, move, as_on_windows(getattr(os, move)))
    for number in (1, 2):
        grades, new = xk.course.grade("class"), held.with_stem(f"{held.stem}-new-{number}")
        assert (held.read_bytes(), new.read_bytes(), grades.problems) == (b"typed in", expected, [])
        assert f"{name} could not be replaced" in repr(grades) and new.name in repr(grades)


def test_a_folder_that_cannot_be_written_is_refused_before_any_replay(monkeypatch):
    monkeypatch.delattr(grading, "processes")
    edited("work.json")
    with pytest.raises(OSError, match="grades"):
        xk.course.grade("class", output="class/work.json/grades")


def test_the_students_run_and_the_replay_use_the_cpu_whatever_the_machine_says(few_steps, monkeypatch):
    edited("work.json")
    (on_cpu,) = xk.course.grade("class").rows
    monkeypatch.setenv("XILKIT_DEVICE", "absent")  # so that anything which asks for the default device fails
    case = xk.course.mystery(on_cpu["student"], hand_ins.read(SAMPLE).course, assignment=None)
    feedback = xk.Feedback(case.task).update(hand_ins.read(SAMPLE).unpacked())
    assert round(case.accuracy(case.repair(feedback)), 1) == on_cpu["accuracy_after"]
    assert xk.course.grade("class").rows == [on_cpu]


@pytest.mark.parametrize("strategy", ["RRR", "CE + RRR", "no such"])
def test_no_setting_of_a_hand_in_stops_the_grading(few_steps, strategy):
    edited("work.json", strategy=strategy, strength=1e308)
    (row,) = xk.course.grade("class").rows
    assert row["points"] == 1 and row["remark"]


@pytest.mark.slow
def test_a_hand_in_goes_to_a_worker_process_and_its_row_comes_back():
    edited("other.json", images="0")
    (row,) = xk.course.grade("class").rows
    assert (row["student"], row["points"]) == ("sample-9", 1) and "painted on other images" in row["remark"]


@pytest.mark.slow
def test_a_class_is_graded_and_each_bad_file_is_named(in_this_process, capsys, monkeypatch):
    # So that the models that grading trains also serve the checks at the end.
    monkeypatch.setattr(grading, "mystery_of", cache(grading.mystery_of))
    good, lazy, tinted, greedy = (
        student_with(*each) for each in [("stripe",), ("square",), ("tint", "=1+"), ("texture",)]
    )
    Path("xilkit-progress.json").write_bytes((SAMPLE.parent / "progress-v1.json").read_bytes())
    early = good.hand_in(xk.Feedback(good.task), "none", folder="class/early")
    good.hand_in(careful(good), "Stripe", notes="=cmd|<script>", folder="class")
    lazy.hand_in(xk.Feedback(lazy.task).add(0, wrong=torch.eye(28)), "square", strategy="CE", folder="class")
    with zipfile.ZipFile("class/platform.zip", "w") as archive:
        archive.write(
            tinted.hand_in(xk.Feedback(tinted.task), "tint", strategy="Invariance (colour)"), "someone/work.json"
        )
    work = hand_ins.read(greedy.hand_in(careful(greedy), "texture"))
    work.corrections = hand_ins.packed(dict(careful(greedy, 13)))
    hand_ins.write(work, "class")
    other = xk.course.mystery("forgetful", "last year")
    for case in (other, xk.course.mystery(good.student, "last year")):  # the second is later, but must not count
        case.hand_in(xk.Feedback(case.task), "none", folder="class/other")
    Path("class/cut.json").write_bytes(early.read_bytes()[:-20])
    Path("class/huge.json").write_bytes(b" " * 1_000_001)
    Path("class/newer.json").write_text(json.dumps(json.loads(early.read_bytes()) | {"version": 3}))
    shutil.copy(SAMPLE.parent / "lab-v1.xilkit", "class/<i>.xilkit")
    Path("class/.DS_Store").touch()

    assert cli.main(["grade", "class", "--workers", "1"]) == 0
    said = capsys.readouterr().out
    for problem in (
        "more than once",
        "'last year'",
        "cut.json: it is damaged",
        "limit of 1 MB",
        "newer xilkit",
        "<i>.xilkit",
    ):
        assert problem in said
    with open("class/grades/gradebook.csv", encoding="utf-8-sig") as file:
        rows = {row["student"]: row for row in csv.DictReader(file)}
    points = {good.student: "2", lazy.student: "1", f"'{tinted.student}": "2", greedy.student: "1"}
    assert "Made for the course 'last year', not ''" in rows.pop("forgetful")["remark"]
    assert {student: row["points"] for student, row in rows.items()} == points and said.count("Not graded") == 6
    assert float(rows[good.student]["accuracy_after"]) >= 90 > float(rows[good.student]["accuracy_before"])
    assert (
        rows[good.student]["notes"].startswith("'=") and int(rows[good.student]["exercises_passed_self_reported"]) > 0
    )
    assert "budget is 12" in rows[greedy.student]["remark"]
    page = Path("class/grades/summary.html").read_text(encoding="utf-8")
    assert "Students: 5." in page and "2 with 1" in page and "self-reported" in page and "hand-in.json" not in page
    assert len(Path("class/grades/problems.txt").read_text(encoding="utf-8").splitlines()) == 6
    for case in (lazy, tinted, greedy):  # the gradebook has shown it for the stripe
        assert_fooled_and_painted_away_if_it_can_be(grading.mystery_of(case.student, case.course, None))


def test_an_interrupt_leaves_no_half_trained_mystery(few_steps, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    case = xk.course.mystery("s1")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt), pytest.warns(match="Interrupted"):
        patched.setattr(xk.Trainer, "learn", interrupt)
        case.model  # noqa: B018
    assert case.model.output.weight.equal(xk.course.mystery("s1").model.output.weight)
