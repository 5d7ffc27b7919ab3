"""An instructor's own assignment and exercises, the rules, and the exported sheet."""

import json
from contextlib import nullcontext
from functools import cache
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import xilkit as xk
from xilkit import cli
from xilkit._readers.gradebooks import Gradebook
from xilkit.course import assignments, grading, mysteries, rules
from xilkit.course.rehearsal import careful
from xilkit.datasets.shortcuts import KINDS

pytestmark = pytest.mark.filterwarnings("ignore:For the repair point")
SAMPLES = Path(__file__).parents[1] / "samples"
OWN = (SAMPLES / "assignment-v1.toml").read_text(encoding="utf-8")
CANVAS = (
    "Student,ID,SIS User ID,Section,Essay (7),Mystery model (8)\r\n"
    "    Points Possible,,,,10.00,5.00\r\n"
    '"Ä, One",1,S1,"A",9.50,\r\n'
    '"B, Two",2,s2,A,"",1.00\r\n'
    '"C, Three",3,s3,"A",7,\r\n'
)


@cache
def student_with(kind, assignment="lesson 10"):
    return next(case for n in count() if (case := xk.course.mystery(f"s{n}", assignment=assignment))._kind == kind)


def written(text, name="own.toml", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(grading, "processes", lambda workers: nullcontext(SimpleNamespace(map=map)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_assignment_is_the_same_however_it_is_saved(encoding):
    typed = OWN.replace("\n", "\r\n").replace("fashion_mnist", "Fashion-MNIST").replace('"stripe"', '"Stripe "')
    typed = typed.replace("..#..", "    ..#..")
    assert assignments.read(written(typed, encoding=encoding)) == assignments.read(SAMPLES / "assignment-v1.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threshold = 75", "threshold = 75%", "not a TOML file.*no % sign"),
        ('"clothes"', "“clothes”", "straight"),
        ("threshold = 75", "", "'threshold' is missing"),
        ("budget", "bugdet", "'bugdet' is not a setting"),
        ("threshold = 75", "threshold = 0.75e3", "'threshold' should be less than or equal to 100"),
        ('"stripe"', '"strip"', "unknown kind 'strip'. Choose from: square"),
        ('"anchor", ', "", "no student would get the drawing 'anchor'"),
        ("#####", "####", "rows of equal length"),
        ("#####", "# # #", "with no spaces"),
        ("fashion_mnist", "cifar", "or a folder beside it, not 'cifar'"),
        ('"clothes"', '"lesson 10"', "Choose another"),
        ("name =", "# " + "x" * 100_000 + "\nname =", "the limit is 0.1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_in_an_assignment_is_named(old, new, message):
    with pytest.raises(ValueError, match=message):
        xk.course.mystery("s1", assignment=written(OWN.replace(old, new)))


def test_a_folder_beside_the_file_serves_as_data(monkeypatch, in_this_process):
    monkeypatch.setattr(mysteries, "FOOLING", 2)
    xk.datasets.example_folder("course/shop", 40)
    file = written('name = "shop"\ndata = "shop"\nsize = 18\nkinds = ["square"]\nthreshold = 0', "course/shop.toml")
    case = xk.course.mystery("s1", assignment=file)
    assert len(case.task.classes) == 2 and case.task.shape[1] * case.task.shape[2] % 8  # so the masks' bits are padded
    case.hand_in(careful(case)[0], "square", strategy="Refit", folder="class")
    assert xk.course.grade("class", assignment=file).rows[0]["points"] == 2
    with pytest.raises(ValueError, match=r"for the assignment 'shop'\. Pass that file as --assignment"):
        xk.course.grade("class")


def aim_of(case, mask):
    true = case._truth.train.shortcut
    return rules.aim(mask.expand(12, 1, 28, 28), true[:12], true.any(dim=0))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "tint"])
def test_masks_painted_blind_miss_the_mark_and_sloppy_ones_do_not(kind):
    case = student_with(kind)
    for width in (2, 3, 4, 5, 6, 8):
        inner = (torch.arange(28) >= width) & (torch.arange(28) < 28 - width)
        assert aim_of(case, ~(inner[:, None] & inner)) < rules.AIMED > aim_of(case, ~inner[:, None] & ~inner)
    assert aim_of(case, ~case._assignment.images.train.object[:12]) < rules.AIMED
    true = case._truth.train.shortcut[:12]
    assert aim_of(case, F.max_pool2d(true.float(), 7, 1, 3).bool()) >= rules.AIMED


@pytest.mark.slow
def test_the_trial_is_the_grade_and_neither_a_frame_nor_a_guess_earns_the_repair(in_this_process, monkeypatch):
    monkeypatch.setattr(
        grading, "mystery_of", lambda student, *_: next(case for case in cases if case.student == student)
    )
    stripe, tint, none = cases = [student_with(kind) for kind in ("stripe", "tint", "none")]
    frame, nothing = xk.Feedback(stripe.task), xk.Feedback(tint.task)
    for index in range(12):
        frame.add(index, wrong=F.pad(torch.zeros(20, 20), (4, 4, 4, 4), value=1))
    blind = stripe.trial(frame, "stripe")
    assert blind.after > 90 and blind.repair == 0 and "of what you painted is on the mark" in repr(blind)
    assert tint.trial(nothing, "tint").repair == none.trial(xk.Feedback(none.task), "none").repair == 0

    feedback, _ = careful(stripe)
    trial = stripe.trial(feedback, "square")
    stripe.hand_in(feedback, "square", folder="class")
    none.hand_in(careful(none)[0], "none", folder="class")
    rows = {row["student"]: row for row in xk.course.grade("class").rows}
    assert (trial.points, trial.after) == (1, rows[stripe.student]["accuracy_after"])
    assert (rows[stripe.student]["points"], rows[none.student]["points"]) == (1, 2)

    lab = xk.Lab(stripe)
    lab.add(feedback)
    assert round(stripe.accuracy(lab.train()), 1) == trial.after and "(12 of 12 masks)" in lab._status["prompt"]


def test_version_1_keeps_its_rules_and_version_2_opens(in_this_process, monkeypatch):
    monkeypatch.setattr(mysteries, "FOOLING", 2)
    monkeypatch.setattr(xk.revise.Transplant, "training", {"small": {"steps": 2}})
    case = next(case for n in count() if (case := xk.course.mystery(f"s{n}", assignment=None))._kind == "none")
    path = case.hand_in(xk.Feedback(case.task), "none", folder="class")
    assert xk.course.grade("class").rows[0]["points"] == 1
    old = {
        key: value
        for key, value in json.loads(path.read_text()).items()
        if key not in ("assignment", "shape", "classes")
    }
    path.write_text(json.dumps(old | {"version": 1}))
    assert xk.course.grade("class").rows[0]["points"] == 2

    with pytest.raises(ValueError, match="version 1 has no assignments"):
        grading.hand_ins.read(
            written((SAMPLES / "hand-in-v2.json").read_text().replace('"version": 2', '"version": 1'))
        )
    work = grading.hand_ins.read(SAMPLES / "hand-in-v2.json")
    case = xk.course.mystery(work.student, work.course, assignment=SAMPLES / "assignment-v1.toml")
    assert (work.version, work.kind, work.images) == (2, case._kind, case.task.fingerprint)
    assert work.corrections and all(c.wrong.equal(case._truth.train.shortcut[i]) for i, c in work.unpacked().items())


def test_the_rules_are_the_assignments_and_a_trial_keeps_the_diagnosis_secret(monkeypatch):
    monkeypatch.setattr(mysteries, "FOOLING", 2)
    case = xk.course.mystery("s1", assignment=written(OWN))
    assert all(part in case.rules for part in ("worth 2", "worth 3", "75%", "at most 8 images", "`anchor`"))
    trials = {repr(case.trial(careful(case)[0], kind, strategy="Refit")) for kind in case.kinds}
    assert len(trials) == 1 and "Diagnosis: not shown" in trials.pop()


def test_a_new_mystery_has_lesson_10s_rules_and_its_trial_takes_the_labs_run(monkeypatch):
    monkeypatch.setattr(mysteries, "FOOLING", 2)
    case = xk.course.mystery("s1", "spring")
    assert case == xk.course.mystery("s1", "spring", assignment="lesson 10")
    lab = xk.Lab(case, show="all")
    assert "suspects" not in lab._status["parts"] and not lab._bench.audits
    lab.add(xk.Feedback(case.task).add(0, wrong=torch.ones(28, 28)))
    for strategy in ("Refit", "CE"):
        lab.train(strategy, steps=1)
    handed_in = [case.hand_in(lab.feedback, "square", strategy=name).read_text() for name in (None, "1. Refit", "RRR")]
    assert [json.loads(text)["strategy"] for text in handed_in] == ["CE", "Refit", "RRR"]
    assert case.trial(lab.feedback, "square", strategy="1. Refit").after == round(case.accuracy(lab.runs["Refit"]), 1)


def filled(text, points, column="mystery", encoding="utf-8", out_of=None, held=()):
    content, said = Gradebook(written(text, "sheet.csv", encoding), column, out_of).fill(points, 5, held)
    Path("out.csv").write_bytes(content)
    return Path("out.csv").read_bytes().decode(encoding), "\n".join(said)


@pytest.mark.filterwarnings("ignore:.*which is a guess")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_canvas_sheet_gets_its_column_and_keeps_all_else(encoding):
    text, said = filled(CANVAS, {"s1": 5, "s2": 2.5, "s9": 0}, encoding=encoding)
    assert text == CANVAS.replace('S1,"A"', "S1,A").replace("9.50,", "9.50,5").replace('A,"",1.00', "A,,2.5")
    assert Path("out.csv").read_bytes()[:3] == Path("sheet.csv").read_bytes()[:3]
    for part in ("by 'SIS User ID'", "Not in the sheet, so not filled in: s9", "s2 had 1.00", "left as they were: 1"):
        assert part in said
    assert "scaled" not in said


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_row_without_a_mark_stays_as_it_was_written(end):
    sheet = f'Name\tID\tMystery{end}Ann\ts1\t{end}"Bo" Li\ts2\t'
    assert filled(sheet, {"s1": 5})[0] == sheet.replace("s1\t", "s1\t5")


def test_marks_are_scaled_to_the_columns_maximum():
    text, said = filled(CANVAS.replace("5.00", "20.00"), {"s1": 4})
    assert "A,9.50,16" in text and "scaled to the column's 20" in said
    assert filled("Id,Student,Mystery\n,Points Possible,20\n7,A,\n", {"7": 4})[0].endswith("7,A,16\n")
    moodle = "ID number,Assignment: Mystery (Real)\n7,-\n"
    assert filled(moodle, {"7": 2}, out_of=100)[0] == moodle.replace("7,-", "7,40")
    with pytest.raises(ValueError, match="--out-of"):
        filled(moodle, {"7": 2})


def test_an_excused_student_another_courses_hand_in_and_a_total_are_left_alone():
    sheet = "Id,Mystery (7),Mystery Current Score\na,EX,1\nb,,1\nc,,1\n"
    text, said = filled(sheet, dict.fromkeys("abc", 2), held={"b"})
    assert text == sheet.replace("c,,", "c,2,") and "a has EX" in said and "another course, so not filled in: b" in said
    with pytest.raises(ValueError, match="no column 'current score' that takes marks"):
        filled(sheet, {"a": 2}, column="current score")


def test_an_id_is_found_without_its_zeros_and_named_in_another_column():
    sheet = "Marks for Mystery\r\nId;Login;Mystery\r\n7123;ada;\r\n8;bo;\r\n9;cy@uni.example;\r\n"
    text, said = filled(sheet, {"007123": 1, "8": 2, "cy": 3})
    assert text == sheet.replace("ada;", "ada;1").replace("bo;", "bo;2")
    assert "cy (but line 5, of 9, has cy@uni.example under 'Login')" in said


def test_a_workbook_is_filled_in_as_csv():
    pd.DataFrame({"Id": ["=a", "b"], "Mystery": None}).to_excel("sheet.xlsx", index=False)
    content, _ = Gradebook("sheet.xlsx", "Mystery").fill({"b": 2}, 5)
    assert content.decode("utf-8-sig").splitlines()[-1] == "b,2"


def test_a_moodle_sheet_has_translated_headings_and_an_id_that_stands_twice_is_left():
    moodle = "Vorname;ID-Nummer;Aufgabe: Mystery (Punkte);Zuletzt\nA;7;-;1\nB;8;-;1\nC;8;-;1"
    text, said = filled(moodle, {"7": 2, "8": 1}, out_of=5)
    assert text == moodle.replace("7;-", "7;2") and "more than once, so not filled in: 8" in said


def test_a_sheet_keeps_its_decimal_commas_and_a_shifted_row_is_refused():
    assert filled("Id;Quiz;Mystery\na;7,50;\n", {"a": 1.5})[0] == "Id;Quiz;Mystery\na;7,50;1,5\n"
    with pytest.raises(ValueError, match="line 2 has more cells"):
        filled("Id,Section,Quiz,Mystery\na,Lab A, Tue,7,\n", {"a": 2})


def test_a_wrong_sheet_or_column_is_refused_before_any_replay(monkeypatch, capsys):
    monkeypatch.delattr(grading, "processes")
    Path("class").mkdir()
    Path("class/one.json").write_bytes((SAMPLES / "hand-in-v1.json").read_bytes())
    sheet = ["--sheet", written(CANVAS, "class/sheet.csv")]
    for options, message in [
        ([*sheet, "--column", "Mystery"], "has any of the students' ids, such as 'sample-9'"),
        ([*sheet, "--column", "Quiz"], "no column 'Quiz' that takes marks. It has: 'Student', 'ID'"),
        ([*sheet, "--column", "y"], "several columns like 'y'"),
        (sheet, "Give both"),
    ]:
        assert cli.main(["grade", "class", *options]) == 2 and message in capsys.readouterr().err


def test_an_exercise_of_ones_own_has_a_check_a_hint_and_a_solution(monkeypatch):
    monkeypatch.setattr("xilkit.course.exercise._added", {})

    def area(masks):
        return masks.sum(dim=(1, 2, 3))

    def inputs(draw):
        return (draw.masks(draw.images()),)

    xk.course.add_exercise("A.1", area, inputs, "Sum.", {"One for each image.": lambda masks: masks.sum()})
    assert xk.course.check("A.1", lambda masks: masks.flatten(1).sum(1))
    assert xk.course.check("A.1", torch.sum).message == "One for each image."
    assert "Sum." in xk.course.hint("A.1") and "def area(masks):" in xk.course.solution("A.1")
    for arguments, message in [
        (("01.1", area, inputs, ""), "an id of its own"),
        (("A.2", area, lambda draw: draw.images(), ""), "must return a tuple"),
        (("A.2", lambda masks: torch.rand(()), inputs, ""), "does not pass its own check"),
        (("A.2", area, inputs, "", {"Wrong.": area}), "would be told: passed"),
    ]:
        with pytest.raises(ValueError, match=message):
            xk.course.add_exercise(*arguments)


def test_an_assignment_can_allow_the_audit(monkeypatch):
    monkeypatch.setattr(mysteries, "FOOLING", 2)
    written(f"audit = true\n{OWN}")
    assert "suspects" in xk.Lab(xk.course.mystery("s1", assignment="own.toml"))._status["parts"]
