from dataclasses import replace

import pytest
from lab_commands import send, settle

import xilkit as xk


def cards(lab):
    settle(lab)
    return {card["name"]: card["said"] for card in lab._suspects["cards"]}


def test_what_the_learner_said_of_a_card_is_kept_and_can_be_undone(mnist):
    task = replace(mnist, train=mnist.train[:600], val=mnist.val[:300], test=mnist.test[:2])
    lab = xk.Lab(task, xk.models.fooled(mnist), file="work.xilkit")
    square, digit = "a plain patch in a corner", "the shape in the middle"
    assert cards(lab) == {square: "", digit: ""}
    send(lab, "judge", digit, False)
    send(lab, "judge", square, True)
    assert cards(lab) == {square: "wrong", digit: "fine"} and lab._now["is_preview"]
    assert len(lab.feedback) > 10 and all(each.guessed for each in lab.feedback.values())

    again = xk.Lab(task, xk.models.fooled(mnist), file="copy.xilkit")
    again.load("work.xilkit")
    assert cards(again) == {square: "wrong", digit: "fine"}
    send(lab, "undo")
    assert cards(lab) == {square: "", digit: "fine"} and not lab.feedback
    assert "card" in send(lab, "judge", "no such thing", True)


def test_a_rejected_colour_is_kept_and_chooses_the_strategy(mnist):
    tinted = xk.datasets.with_shortcut(mnist.without_decoy(), "tint")
    task = replace(tinted, train=tinted.train[:600], val=tinted.val[:100], test=tinted.test[:2])
    model = xk.train(xk.models.lesson_cnn(task), task, steps=40)
    lab = xk.Lab(task, model, file="work.xilkit")
    assert "the colour" in cards(lab)
    send(lab, "judge", "the colour", True)
    lab = xk.Lab(task, model, file="work.xilkit")
    assert lab.feedback.ignored == {"colour"} and isinstance(lab.train(steps=2).method, xk.revise.Invariance)
    live = lab.feedback.ignore("brightness")
    assert live.ignored == lab.feedback.ignored == {"colour", "brightness"}
    with pytest.raises(AttributeError):  # rather than a change that the Lab never hears of
        live.ignored -= {"colour"}


def test_a_hidden_panel_audits_nothing(task):
    lab = xk.Lab(task, hide="suspects")
    assert cards(lab) == {} and "suspects" not in lab._status["parts"]
