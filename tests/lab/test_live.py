"""What the Lab shows as the learner paints: the preview, the what-if, the table and its code."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from lab_commands import begin, choose, masks, painted, send, settle, tick_until
from networks import Collapsing, Residual
from torch import nn

import xilkit as xk
from xilkit.lab.plan import Plan
from xilkit.obtain import oracle
from xilkit.plots.pictures import data_url, overlay
from xilkit.widgets import base


def click_square(lab, task, index):
    return send(lab, "patch", "a", index, "wrong", *task.train.shortcut[index, 0].nonzero()[5].tolist(), [])


def look(lab):
    tick_until(lab, lambda: not lab._progress["previewing"])
    return lab._now


def test_one_click_takes_the_mistakes_away_and_the_preview_is_close_to_refit(mnist, fooled):
    lab = xk.Lab(mnist)
    wrong = [each["text"] for each in look(lab)["examples"] if each["wrong"]]
    assert len(wrong) == 2 and all(re.fullmatch(r"says \d, is \d", text) for text in wrong)
    assert "many images wrong" in lab._status["prompt"]
    click_square(lab, mnist, 0)
    assert lab.feedback[0].wrong.equal(mnist.train.shortcut[0])
    refit = xk.metrics.accuracy(xk.train(fooled, mnist, lab.feedback, xk.revise.Refit()), mnist.val)
    assert float(look(lab)["figure"][:-1]) == pytest.approx(refit, abs=1) and refit > 95 and lab._now["is_preview"]
    assert sum(each["wrong"] for each in lab._now["examples"]) <= 1 and "Press Train" in lab._status["prompt"]
    send(lab, "undo")
    assert look(lab)["title"] == "The starting model"


def test_a_newer_stroke_replaces_an_older_preview(task):
    lab = painted(task)
    lab._bench.work(0)
    send(lab, "paint", "b", 4, "wrong", [0])
    assert look(lab)["title"] == "Preview with 2 masks" and "40 validation images" in lab._now["about"]


def test_a_model_has_one_accuracy_on_the_screen(task, fooled):
    lab = painted(task)
    run = lab.train(steps=3)
    settle(lab)
    accuracy = f"{xk.metrics.accuracy(run, task.val):.1f}%"
    assert lab._now["figure"] == lab._table["rows"][1]["cells"]["val_accuracy"] == accuracy
    assert f"It gets {accuracy} of 40 images" in lab._table["sentence"] or "too few" in lab._table["sentence"]
    assert f"{lab._progress['records'][-1]['val_accuracy']:.1f}%" == accuracy
    assert lab.table.loc["1. Transplant", "test_accuracy"] == xk.metrics.accuracy(run, task.test)


def test_where_no_preview_can_be_made_now_shows_the_latest_model(task):
    model = nn.Sequential(nn.Conv2d(1, 10, 5), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    lab = painted(task, model=model)
    assert look(lab)["title"] == "The starting model"
    lab.train(steps=1)
    send(lab, "paint", "b", 4, "wrong", [0])
    assert look(lab)["title"] == "Run 1" and not lab._now["is_preview"]


def test_each_stroke_is_told_from_a_miss_even_on_the_darkest_square(mnist):
    lab = xk.Lab(mnist)

    def relies(index):
        send(lab, "show", index), tick_until(lab, lambda: "relies" in lab._what_if)
        return lab._what_if["relies"]

    for index in range(7):
        click_square(lab, mnist, index)
        assert relies(index)
    assert 9 in mnist.train.y[:7]
    for index, place in enumerate([(24, 14), (14, 2), (24, 8), (2, 14)], start=7):
        send(lab, "patch", "a", index, "wrong", *place, [])
        assert not relies(index) and "may not use" in lab._status["prompt"]


def test_the_maps_are_side_by_side_and_any_explainer_can_be_swapped_in(task, fooled):
    lab = xk.Lab(task)
    click_square(lab, task, 0)
    run = lab.train("RRR", steps=2)
    send(lab, "explain_with", 2, "occlusion"), settle(lab)
    explainers, x = [xk.explain.input_gradient, xk.explain.gradcam, xk.explain.occlusion], task.train.x[:1]
    for model, row, scores in zip((fooled, run), lab._maps["rows"], lab._marks["wr"], strict=True):
        maps = [each(model, x) for each in explainers]
        drawn = [data_url(overlay(x[0], map[0], sign)) for map, sign in zip(maps, (-1, 1, 1), strict=True)]
        assert [cell["url"] for cell in row["cells"]] == drawn
        assert scores == [f"wr {xk.metrics.wr(map, task.train.shortcut[:1]):.0f}" for map in maps]
    bars = lab._table["rows"][1]["bars"]
    assert [(bar["explainer"], bar["own"]) for bar in bars if "wr" in bar] == [
        ("gradient", True),
        *((name, False) for name in ("GradCAM", "LIME", "occlusion")),
    ]
    send(lab, "view", lab._table["rows"][2]["id"]), settle(lab)
    assert lab._maps["rows"][1]["name"] == "The run with no feedback"


def test_orange_is_for_the_answer_under_the_gradient_too(mnist, fooled):
    x = mnist.train.x[:20]
    towards = xk.explain.input_gradient.sign * xk.explain.input_gradient(fooled, x).sign()
    before, after = (fooled(images).log_softmax(dim=1) for images in (x, x + 1e-3 * towards))
    leads = [each.gather(1, before.argmax(dim=1, keepdim=True))[:, 0] - each.mean(dim=1) for each in (before, after)]
    assert (leads[1] > leads[0]).all()


def test_settings_that_are_out_of_sight_are_named_and_each_run_keeps_its_verdict(task):
    lab = painted(task)
    begin(lab, ["RRR", "CE"], "0.5", "model", "2"), settle(lab)
    assert lab._choices["unusual"] == "plus CE, strength λ = 0.5, 2 steps"
    send(lab, "choose_usual")
    assert (lab._choices["terms"], lab._choices["unusual"]) == (["RRR"], "")
    lab.train(steps=2), settle(lab)
    start, newer, older, *_ = lab._table["rows"]
    assert "strength λ: 0.09" in newer["details"] and "strength λ: 0.5" in older["details"]
    assert newer["verdict"] and older["verdict"] and not start["verdict"]
    send(lab, "view", older["id"])
    assert lab._table["sentence"].startswith("Run 1. ")


def test_runs_from_another_file_get_numbers_of_their_own(task):
    painted(task, "theirs.xilkit").train("CE", steps=1)
    lab = painted(task)
    lab.train(steps=1), lab.load("theirs.xilkit")
    assert {"1. Transplant", "2. CE"} <= set(lab.runs)


def test_on_colab_work_goes_to_drive_or_is_said_not_to_be_kept(task, monkeypatch, tmp_path):
    monkeypatch.setattr(base, "ON_COLAB", True)
    monkeypatch.setattr(base, "DRIVE", drive := tmp_path / "drive" / "MyDrive")
    assert "Colab does not keep this" in painted(task, "early.xilkit")._status["file"]
    drive.mkdir(parents=True)
    assert painted(task)._status["file"] == "Saves to work.xilkit" and (drive / "xilkit" / "work.xilkit").exists()
    assert masks(xk.Lab(task, file="early.xilkit"))  # what was begun before is not left behind


def test_a_try_waits_only_for_itself(task, monkeypatch):
    lab = painted(task)
    choose(lab, ["RRR"], "", "model", "3")
    settle(lab)
    assert list(lab.runs) == ["starting model"]
    monkeypatch.setattr(Plan, "control_trainer", None)
    for strategy in ("RRR", "CDEP"):  # they share a control
        lab.train(strategy, steps=3)
        assert lab.verdict.kind and "wr_LIME" in lab.table.dropna(axis=1)
    assert lab._table["rows"][-1]["details"] == "to compare with runs 1, 2 · 3 steps"


@pytest.mark.parametrize(
    "choices", [(["Transplant"], "", "model", "2"), (["CE", "RRR"], "0.5", "scratch", "2", "lesson"), (["Refit"],)]
)
def test_the_copied_python_repeats_a_row_even_after_more_painting_and_reopening(choices, task):
    lab = painted(task)
    begin(lab, *choices)
    name = list(lab.table.index)[1]
    send(lab, "paint", "b", 4, "wrong", [7])
    lab, names = xk.Lab(task, file="work.xilkit"), {}
    exec(lab._table["rows"][1]["python"], names)
    torch.testing.assert_close(names["run"].model.state_dict(), lab.runs[name].model.state_dict(), atol=0, rtol=0)
    assert "1 mask (since changed)" in lab._table["rows"][1]["details"]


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
    assert begin(lab, ["RRR"]) == "RRR needs masks. First mark what the model should ignore."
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
    settle(lab)
    row = lab._table["rows"][1]
    assert "collapsed" in row["details"] and row["cells"]["flip_rate"] == "–"


def test_the_lab_goes_on_while_a_run_diverges(task):
    nan = xk.revise.penalty(lambda maps, wrong: maps.sum(dim=(1, 2, 3)) * torch.nan, name="nan")
    lab = painted(task, penalties=[nan])
    begin(lab, ["gradient × nan"], "1", "model", "30")
    while lab._progress["training"]:
        lab._bench.work(0)  # a step at a time, so that the model is drawn while its weights are NaN
        send(lab, "more", False)
    assert "diverged" in lab._status["notice"]
