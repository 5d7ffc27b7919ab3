"""Each kind of sentence, from a real run of that kind."""

from functools import cache

import numpy as np
import pytest
import torch
from networks import Collapsing, shop_network

import xilkit as xk
from xilkit._util.randomness import seeded
from xilkit.obtain import oracle
from xilkit.revise import CE, RRRG, Refit, Transplant

pytestmark = pytest.mark.slow


@cache
def digits():
    task = xk.datasets.decoy_mnist()
    return task, xk.models.fooled(task), xk.train(xk.models.fooled(task), task, None, Refit(0))


def compared(feedback, strategy, **options):
    task, fooled, control = digits()
    runs = {"before": fooled, "control": control, "mine": xk.train(fooled, task, feedback, strategy, **options)}
    return xk.compare(runs, task, [xk.explain.gradcam], split="val")


def test_repaired(mnist):
    result = compared(oracle(mnist, [0]), Refit())
    mine, control = (result.table.loc[name] for name in ("mine", "control"))
    assert result.verdict.kind == "repaired" and str(result.verdict) in repr(result)
    assert f"gets {mine['val_accuracy']:.1f}% of 1,000 images right" in repr(result)
    assert f"against {control['val_accuracy']:.1f}% for “control”" in repr(result)
    assert xk.metrics.verdict(mine, control, mnist).kind == "repaired"


def test_partly_from_a_strategy_that_needs_more_masks(mnist):
    result = compared(oracle(mnist, range(30)), CE())
    flips = result.table["flip_rate"]
    assert result.verdict.kind == "partly" and 5 < flips.iloc[-1] < 0.8 * flips.iloc[0]


def test_a_clean_map_on_a_model_that_still_cheats(mnist):
    said = compared(oracle(mnist), RRRG(balance=1), steps=150, preset="lesson").verdict
    assert said.kind == "still cheats" and "GradCAM" in said.text


def test_nothing_from_a_mask_on_the_background(mnist):
    assert compared(oracle(mnist, [0], quality="arbitrary"), Refit()).verdict.kind == "nothing"


def test_broken_by_a_mask_on_everything(mnist):
    assert compared(xk.Feedback(mnist).add(0, wrong=torch.ones(28, 28)), Refit(1e4)).verdict.kind == "broken"


def test_a_collapse_is_named_and_gets_no_flattering_score(mnist):
    with pytest.warns(UserWarning, match="collapsed"):
        result = compared(oracle(mnist, range(20)), Collapsing(), steps=60)
    assert result.verdict.kind == "broken" and "mine (collapsed)" in result._repr_html_()
    assert result.table.loc["mine", ["flip_rate", "wr_GradCAM"]].isna().all()


def test_the_shop_is_repaired_at_an_expected_loss(shop):
    task, plain, badges = shop
    lab = xk.Lab(task, plain)
    lab.add(badges)
    lab.train()
    assert lab.verdict.kind == "expected loss"
    assert xk.compare(lab.runs, task, []).verdict.kind == "expected loss"
    mine, control = (lab.table.loc[name] for name in ("1. Transplant", "no feedback, same steps"))
    assert mine["test_accuracy"] > 70 and mine["recall_pasted"] > control["recall_pasted"] + 50


@pytest.mark.parametrize("strategy", [Transplant(), xk.revise.PGDEx()], ids=str)
def test_with_no_options_a_penalty_does_not_collapse_a_network_with_batchnorm(strategy, shop):
    task, plain, badges = shop
    assert xk.metrics.balanced_accuracy(xk.train(plain, task, badges, strategy), task.test) > 70


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    task = xk.datasets.from_folder(xk.datasets.example_folder(tmp_path_factory.mktemp("shop")), size=128)
    with seeded(0):
        plain = xk.train(shop_network(), task)
    badges = xk.Feedback(task)
    for index, image in enumerate(task.train.x):
        red = (image[0] - image[1] > 0.5).nonzero()
        if len(red) and len(badges) < 8:
            badges.add(index, wrong=xk.obtain.patch_at(image, *red.float().mean(dim=0).long().tolist()))
    return task, plain, badges


def row(accuracy, reliance, misled, margin=3, **more):
    accuracies = {
        "test_accuracy": accuracy,
        "balanced_accuracy": accuracy,
        "accuracy_margin": 1,
        "accuracy_count": 2000,
    }
    return (
        accuracies
        | {"reliance": reliance, "reliance_margin": margin, "reliance_count": 9, "recall_pasted": misled}
        | more
    )


@pytest.mark.parametrize(
    ("control", "run", "kind", "words"),
    [
        (row(100, 52, 48), row(97.5, 1, 96), "expected loss", "no longer reacts"),
        (row(99, 52, 47), row(99, 1, 98), "repaired", "Only you can say"),
        (row(99, 0, 99), row(99, 0, 99), "nothing", "cannot show which model is better"),
        (row(99, 72, 27), row(93, 14, 80, 2), "partly", "still does"),
        (row(95, 8, 82), row(92, 6, 87, 2), "nothing", "has not removed"),  # it does better where the cue misleads
        (row(70, 60, 30), row(95, 9, 86, 4), "repaired", "far less to what you marked, but some reliance remains"),
        (row(100, 60, 40), row(95, 9, 86, 12), "expected loss", "some reliance may remain"),
        (row(99, 52, 47), row(98, 25, 73), "partly", "still does"),
        (row(99, 52, 47), row(99, 50, 49), "nothing", "has not removed"),
        (row(99, 1, 98), row(99, 0, 99), "nothing", "nothing to unlearn"),
        (row(99, 2, 97, reliance_lead_lost=45), row(99, 0, 99, reliance_lead_lost=3), "unclear", "did sway"),
        (row(100, 3, 96, reliance_lead_lost=38), row(94, 2, 92, reliance_lead_lost=15), "unclear", "did sway"),
        (row(100, 3, 96, reliance_lead_lost=38), row(94, 2, 92, reliance_lead_lost=36), "broken", "worse"),
        (row(70, 1, 69), row(64, 0, 64), "broken", "worse"),
        (row(97, 40, 57), row(55, 2, 53), "broken", "worse"),  # it has lost the object too
        (row(100, 100, 0, 90), row(100, 0, 100, 90), "unclear", "too few"),
        (row(99, 52, 47), row(99, 1, 98, status="stopped"), "unfinished", "was stopped"),
        (row(99, 52, 47), row(99, 52, 47, status="diverged"), "unfinished", "diverged"),
    ],
)
def test_the_verdict_follows_from_what_was_measured(control, run, kind, words, small):
    said = xk.metrics.verdict(run, control, small)
    assert said.kind == kind and words in said.text
    as_means = ({key: np.array(value)[()] for key, value in each.items()} for each in (run, control))  # as over seeds
    assert xk.metrics.verdict(*as_means, small) == said
    assert run["reliance"] <= 5 or "no longer" not in said.text


def test_a_test_set_that_shares_the_shortcut_does_not_hide_a_repair(mnist):
    planted = xk.datasets.with_shortcut(mnist.without_decoy(), "stripe")
    shared = xk.datasets.Split(planted.train.x, planted.train.y)
    task = xk.datasets.Task("own", planted.classes, shared[:8000], shared[:0], shared[8000:])
    start, feedback = xk.train(xk.models.lesson_cnn(task), task, steps=300), xk.Feedback(task)
    for index in range(10):
        feedback.add(index, wrong=planted.train.shortcut[index])
    run = xk.train(start, task, feedback, Transplant())
    assert xk.metrics.accuracy(run, planted.test) > xk.metrics.accuracy(start, planted.test) + 30
    assert xk.compare({"start": start, "run": run}, task, []).verdict.kind in ("repaired", "expected loss")


def test_half_of_a_shortcut_sways_the_model_and_the_background_does_not(mnist, fooled):
    half, miss = (xk.obtain.oracle(mnist, range(10), quality=quality) for quality in ("incomplete", "arbitrary"))
    assert xk.metrics.reliance(fooled, mnist, half).lead_lost > 15 > xk.metrics.reliance(fooled, mnist, miss).lead_lost
