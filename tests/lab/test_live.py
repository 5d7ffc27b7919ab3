"""What the Lab shows as the learner paints: the preview, the what-if, the table and its code."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from lab_commands import masks, painted, send, settle, tick_until
from networks import Collapsing, Residual
from torch import nn

import xilkit as xk
from xilkit.lab.plan import Plan
from xilkit.obtain import oracle


def click_square(lab, task, index):
    return send(lab, "patch", "a", index, "wrong", *task.train.shortcut[index, 0].nonzero()[5].tolist(), [])


def look(lab):
    tick_until(lab, lambda: not lab._progress["previewing"])
    return lab._now


def test_one_click_takes_the_mistakes_away_and_the_preview_is_refit(mnist, fooled):
    lab = xk.Lab(replace(mnist, test=mnist.test[:2]))
    assert sum(each["wrong"] for each in look(lab)["examples"]) == 4 and "30% of new images" in lab._status["prompt"]
    click_square(lab, mnist, 0)
    assert lab.feedback[0].wrong.equal(mnist.train.shortcut[0])
    refit = xk.metrics.accuracy(xk.train(fooled, mnist, lab.feedback, xk.revise.Refit()), mnist.val)
    assert look(lab)["figure"] == f"{refit:.1f}%" and refit > 95 and lab._now["is_preview"]
    assert sum(each["wrong"] for each in lab._now["examples"]) <= 1 and "Press Train" in lab._status["prompt"]
    send(lab, "undo")
    assert look(lab)["title"] == "starting model"


def test_a_newer_stroke_replaces_an_older_preview_and_no_test_image_is_seen(task):
    lab = painted(replace(task, val=task.val[:0]))
    lab._bench.work(0)
    send(lab, "paint", "b", 4, "wrong", [0])
    assert look(lab)["title"] == "Preview with 2 masks" and "200 training images" in lab._now["about"]


def test_where_no_preview_can_be_made_now_shows_the_latest_model(task):
    model = nn.Sequential(nn.Conv2d(1, 10, 5), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    lab = painted(task, model=model)
    assert look(lab)["title"] == "starting model" and "does not end in one" in lab._now["meaning"]
    lab.train(steps=1)
    send(lab, "paint", "b", 4, "wrong", [0])
    assert look(lab)["title"] == "1. Transplant" and not lab._now["is_preview"]


def test_the_what_if_is_the_models_own_answer(task, fooled):
    lab = xk.Lab(task)
    answers = {str(y) for y in xk.metrics.predict(fooled, task.redraw(task.train[[0] * 10])).tolist()}
    assert lab._what_if["text"][:-2] == "With another square here, it says " and lab._what_if["text"][-2] in answers
    send(lab, "paint", "a", 0, "wrong", [14])
    assert lab._what_if["text"] == f"With this part from another class, it still says {task.train.y[0]}."


def test_a_try_waits_only_for_itself(task, monkeypatch):
    lab = painted(task)
    send(lab, "expect", ["RRR"], "", "model", "3")
    settle(lab)
    assert list(lab.runs) == ["starting model"]
    monkeypatch.setattr(Plan, "control_trainer", None)
    for strategy in ("RRR", "CDEP"):  # they share a control
        lab.train(strategy, steps=3)
        assert lab.verdict.kind and "wr_LIME" in lab.table.dropna(axis=1)
    assert lab._table["rows"][-1]["details"] == "the control of runs 1, 2 · 3 steps"


@pytest.mark.parametrize(
    "choices", [(["Transplant"], "", "model", "2"), (["CE", "RRR"], "0.5", "scratch", "2", "lesson"), (["Refit"],)]
)
def test_the_copied_python_repeats_a_row_even_after_more_painting_and_reopening(choices, task):
    lab = painted(task)
    send(lab, "begin", *choices)
    name = list(lab.table.index)[1]
    send(lab, "paint", "b", 4, "wrong", [7])
    lab, names = xk.Lab(task, file="work.xilkit"), {}
    exec(lab._table["rows"][1]["python"], names)
    torch.testing.assert_close(names["run"].model.state_dict(), lab.runs[name].model.state_dict(), atol=0, rtol=0)
    assert "1 mask of round 1" in lab._table["rows"][1]["details"]


def test_rows_come_newest_first_are_found_by_strategy_and_come_back_after_undo(task):
    lab = painted(task)
    for strategy, steps in [("RRR", 1), ("CE", 2), ("RRR", 1)]:
        newest = lab.train(strategy, steps=steps)
    before = lab.table
    assert [row["name"] for row in lab._table["rows"][:4]] == ["starting model", "3. RRR", "2. CE", "1. RRR"]
    assert lab.runs["RRR"].seconds == newest.seconds
    with pytest.raises(KeyError, match=r"It has: starting model, 1\. RRR"):
        lab.runs["CDEP"]
    send(lab, "remove", lab._table["rows"][2]["id"])
    assert len(lab.runs) == len(before) - 2
    send(lab, "undo")
    assert lab.table.equals(before)


def test_starting_afresh_can_be_undone_and_a_deleted_file_stays_deleted(task):
    lab = painted(task)
    lab.train(steps=1)
    lab.reset()
    assert not masks(lab) and list(lab.runs) == ["starting model"]
    send(lab, "undo")
    assert masks(lab) and "1. Transplant" in lab.runs
    Path("work.xilkit").unlink()
    assert not masks(xk.Lab(task, file="work.xilkit")) and not Path("work.xilkit").exists()


def test_loading_says_what_it_replaced(task):
    painted(task, "theirs.xilkit")
    lab = xk.Lab(task)
    lab.add(oracle(task, [3]))
    lab.load("theirs.xilkit")
    assert "It replaced yours on 1 image; Undo" in lab._status["notice"]


def test_the_paste_test_follows_the_masks(small):
    task = xk.datasets.from_arrays(small.train.x, small.train.y, small.val.x, small.val.y)
    lab = xk.Lab(task, model := xk.models.fooled(small))
    lost = []
    for index in (0, 1):
        lab.add(xk.Feedback(task).add(index, wrong=small.train.shortcut[index]))
        lost.append(lab.table.loc["starting model", "recall_lost"])
        tested = xk.metrics.reliance(model, task, lab.feedback)
        assert lost[-1] == tested.before - tested.after
    assert lost[0] != lost[1]


def test_turning_the_page_comes_back_to_what_was_asked(task):
    lab = xk.Lab(task)
    lab.ask([50, 60])
    send(lab, "select", "manual", 1), send(lab, "select", "manual", 0), send(lab, "step", 1)
    assert [image["index"] for image in lab._strip["images"]] == [50, 60] and lab._marks["index"] == 60


def test_slips_get_a_word_in_the_labs_own_terms(task):
    lab = xk.Lab(task, Residual())
    assert send(lab, "begin", ["RRR"]) == 'Paint what the model should ignore first: RRR needs the "Ignore this" ink.'
    assert "nothing can be added" in send(lab, "begin", ["labels only", "RRR"])
    send(lab, "annotate", 0, None, 0.5)
    assert lab._strip["images"][0]["mark"] == ""
    assert "% of the picture. If you meant less" in send(lab, "fill", "a", 0, "wrong", 27, 14, 14)


def test_a_teacher_chooses_what_shows_and_more_stays_open(task):
    lab = xk.Lab(task, show=["steps"], hide="teacher")
    assert {"steps", "now"} <= set(lab._status["parts"]) and "strength" not in lab._status["parts"]
    send(lab, "more", True)
    parts = xk.Lab(task, hide=["teacher"])._status["parts"]
    assert "strength" in parts and "teacher" not in parts
    with pytest.raises(ValueError, match="Unknown part of the Lab 'stps'"):
        xk.Lab(task, show=["stps"])


def test_a_run_that_collapsed_is_named_and_shows_no_flattering_score(small):
    lab = xk.Lab(replace(small, test=small.val[:12]), preset="lesson")
    lab.add(oracle(small, range(20)))
    with pytest.warns(UserWarning, match="collapsed"):
        lab.train(Collapsing(), steps=60)
    assert lab.verdict.kind == "broken" and lab.table.loc["1. Collapsing", ["flip_rate", "wr_gradient"]].isna().all()
    row = lab._table["rows"][1]
    assert "collapsed" in row["details"] and row["cells"]["flip_rate"]["text"] == "–"


def test_the_lab_goes_on_while_a_run_diverges(task):
    nan = xk.revise.penalty(lambda maps, wrong: maps.sum(dim=(1, 2, 3)) * torch.nan, name="nan")
    lab = painted(task, penalties=[nan])
    send(lab, "begin", ["gradient × nan"], "1", "model", "30")
    while lab._progress["training"]:
        lab._bench.work(0)  # a step at a time, so that the model is drawn while its weights are NaN
        lab._rest_until = 0
        send(lab, "more", False)
    assert "diverged" in lab._status["notice"]
