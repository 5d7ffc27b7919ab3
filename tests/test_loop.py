import pytest
import torch
from networks import decoy_reader

import xilkit as xk
from xilkit import select


@pytest.mark.parametrize("selector", [select.random, select.uncertain, select.clusters, select.manual(range(200))])
def test_every_selector_gives_new_images_until_none_are_left(selector, small, fooled):
    chosen = selector(fooled, small, 6, exclude=range(100), seed=1)
    assert len(set(chosen)) == 6 and min(chosen) >= 100
    assert chosen == selector(fooled, small, 6, exclude=range(100), seed=1)
    assert sorted(selector(fooled, small, 6, exclude=range(198))) == [198, 199]
    assert len(selector(fooled, small, 1)) == 1 and selector(fooled, small, 0) == []


def test_uncertain_takes_the_closest_calls(small, fooled):
    top = fooled(small.train.x).softmax(dim=1).topk(2).values
    assert select.uncertain(fooled, small, 3) == (top[:, 0] - top[:, 1]).argsort()[:3].tolist()


def test_clusters_find_one_image_for_each_corner_that_a_model_reads(mnist, fooled):
    @xk.explain.explainer
    def corners(trace):
        return trace.x * mnist.train.shortcut.any(dim=0)

    chosen = select.clusters(fooled, mnist, 4, explainer=corners)
    assert mnist.train.shortcut[chosen].any(dim=0).sum() == 4 * 16
    assert len(set(select.clusters(decoy_reader(), mnist, 4, explainer=lambda model, x: torch.zeros_like(x)))) == 4


def test_the_loop_asks_about_new_images_and_keeps_all_feedback(small, fooled):
    rounds = list(xk.loop.xil(fooled, small, select=select.uncertain, rounds=3, per_round=2, steps=2))
    assert [len(each.feedback) for each in rounds] == [2, 4, 6]
    assert rounds[1].asked == select.uncertain(rounds[0].model, small, 2, rounds[0].asked, seed=2)
    assert rounds[2].run.feedback == "6 simulated masks" and rounds[2].maps.shape == (2, 1, 28, 28)


def test_each_part_can_be_replaced_and_the_teacher_can_pass_or_leave(small, fooled):
    def teacher(task, indices, predictions, maps):
        assert maps.equal(task.train.x[indices]) and predictions.shape == (1,)
        return {5: xk.Feedback(task), 6: xk.obtain.oracle(task, indices), 7: None}[indices[0]]

    parts = {
        "select": select.manual([5, 6, 7]),
        "explain": lambda model, x: x,
        "obtain": teacher,
        "revise": xk.revise.CE(),
    }
    rounds = xk.loop.xil(fooled, small, **parts, rounds=9, per_round=1, steps=1)
    assert [each.run.strategy for each in rounds] == ["none", "CE"]


def test_the_loop_ends_with_a_run_that_did_not_finish(small, fooled):
    with pytest.warns(UserWarning, match="diverged"):
        assert len(list(xk.loop.xil(fooled, small, revise=xk.revise.RRR(1e38), steps=2))) == 1


@pytest.mark.parametrize("revise", [None, xk.revise.RRR()])
def test_the_teacher_labels_the_pool(revise, small, fooled):
    pool = small.hide_labels(2)
    (last,) = xk.loop.xil(fooled, pool, revise=revise, rounds=1, per_round=30, steps=1)
    assert (last.feedback.labels(pool) >= 0).sum() >= 30
    assert last.feedback.labels(pool)[last.asked].equal(small.train.y[last.asked])
