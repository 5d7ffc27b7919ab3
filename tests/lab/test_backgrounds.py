"""Guessed masks, "Never decide by…", and where the sentence points after a failed repair."""

from dataclasses import replace

import pytest
from lab_commands import send, settle, tick_until

import xilkit as xk
from xilkit.obtain import Correction
from xilkit.obtain.spreading import iou


@pytest.fixture
def few(leaves):
    return replace(leaves, train=leaves.train[:40], val=leaves.val[:20], test=leaves.test[:12])


@pytest.fixture
def lab(few):
    lab = xk.Lab(few, xk.models.lesson_cnn(few), file="work.xilkit")
    for index in range(6):
        assert send(lab, "around", "a", index, 24, 24, []) == ""
    assert send(lab, "guess") == "" and lab._progress["guessing"]
    tick_until(lab, lambda: not lab._progress["guessing"])
    return lab


def test_guesses_are_offers_until_they_are_accepted_and_stay_labelled(few, lab):
    first, second = (image["index"] for image in lab._strip["images"][:2])
    assert lab.feedback.describe() == "6 masks" and "The guesses agree" in lab._status["prompt"]
    assert set(lab._marks["mask"]) == {"0", "3"} and lab._marks["open"] == 34
    assert {image["mark"] for image in lab._strip["images"]} == {"guessed"}

    send(lab, "accept", first)
    assert lab.feedback.describe() == "7 masks" and lab._marks["index"] == second
    guess = lab._marks["mask"]
    send(lab, "paint", "b", second, "erase", [guess.index("3")])
    assert lab._marks["mask"] == guess.replace("3", "0", 1).replace("3", "1")
    send(lab, "accept_all")
    assert lab.feedback.describe() == "8 masks, 32 machine-made masks" and not lab._marks["open"]
    assert iou(lab.feedback.masks("wrong", range(40)), few.train.shortcut).mean() > 0.85
    assert send(lab, "select", "painted") == "" and len(lab._strip["images"]) == 8

    lab.save("copy.xilkit")
    assert xk.Lab(few, xk.models.mlp(few), file="copy.xilkit").feedback.describe() == lab.feedback.describe()
    send(lab, "undo")
    assert lab.feedback.describe() == "8 masks" and lab._marks["open"] == 32


def test_a_cleared_guess_does_not_come_back_and_one_mask_is_too_few(lab):
    send(lab, "clear", lab._marks["index"])
    assert set(lab._marks["mask"]) == {"0"} and lab._marks["open"] == 33
    send(lab, "guess")
    tick_until(lab, lambda: not lab._progress["guessing"])
    send(lab, "accept_all")
    assert lab.feedback.describe() == "6 masks, 33 machine-made masks"
    send(lab, "drop_guesses")
    assert lab.feedback.describe() == "6 masks"
    send(lab, "reset")
    assert not lab._marks["open"] and "at least 2 images" in send(lab, "guess")


def test_between_two_notebooks_painting_beats_a_guess_and_no_painted_ink_is_lost(few, lab):
    entry, mask = lab._bench.autosave.ledger.entry, few.train.shortcut[9]
    guess, painted = entry(9, Correction(mask, ~mask, None, 1, True, True)), entry(9, Correction(mask & mask.flip(1)))
    for joined in (guess.joined(painted), painted.joined(guess)):
        both = joined.correction(few)
        assert both.wrong.equal(mask & mask.flip(1)) and both.right.equal(~mask) and not both.guessed


def test_mark_the_object_with_any_tool_and_take_the_rest(task):
    lab = xk.Lab(task)
    assert "Mark the object first" in send(lab, "take_the_rest", 0)
    send(lab, "paint", "a", 0, "wrong", [5, 6])
    send(lab, "take_the_rest", 0)
    assert (~lab.feedback[0].wrong).flatten().nonzero()[:, 0].tolist() == [5, 6]


def test_the_large_figure_is_the_other_background(few, lab):
    assert [column["key"] for column in lab._setup["columns"] if column["large"]] == ["other_background"]
    assert lab._setup["named"][0]["name"] == "Swap" and "guess" in lab._status["parts"]
    lab.train("RRR", steps=2)
    assert lab.verdict.kind != "repaired"
    assert "another class's background" in lab._what_if["text"]
    in_a_cell = xk.compare({"start": lab.runs["starting model"]}, few).table.iloc[0]
    assert in_a_cell["other_background"] == lab.table.loc["starting model", "other_background"]


def test_never_decide_by_colour_shows_the_change_and_a_preview_and_needs_no_mask(mnist):
    plain = mnist.without_decoy()
    plain = replace(plain, train=plain.train[:1500], val=plain.val[:200], test=plain.test[:4])
    tinted = xk.datasets.with_shortcut(plain, "tint")
    lab = xk.Lab(tinted, xk.train(xk.models.lesson_cnn(tinted), tinted, steps=80))
    assert "Never decide by colour" in [each["text"] for each in lab._setup["named"]]
    send(lab, "expect", ["Invariance (colour)"])
    assert len(set(lab._change["urls"])) == 5
    tick_until(lab, lambda: lab._now["is_preview"])
    assert lab._now["title"] == "Preview without colour"
    assert lab._bench.now.answers.accuracy > lab._bench.now.answers.before + 30
    assert send(lab, "begin", ["Invariance (colour)"], "", "model", 3) == settle(lab) == ""
    assert "strategy = xk.revise.Invariance('colour')" in lab._table["rows"][1]["python"]
    send(lab, "expect", ["Transplant"])
    assert lab._change == {"urls": []}
