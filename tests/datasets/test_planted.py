from dataclasses import replace

import pytest
import torch

import xilkit as xk
from xilkit._util.lazy_images import LazyImages
from xilkit.datasets import Split, Task, with_shortcut
from xilkit.datasets.shortcuts import PAINTABLE


def photographs(classes=3, channels=3, size=(70, 90), count=12):
    split = Split(0.1 * torch.rand(count, channels, *size), torch.arange(count) % classes)
    return Task("own", tuple(map(str, range(classes))), split, split[:0], split)


@pytest.mark.parametrize("kind", PAINTABLE)
@pytest.mark.parametrize("task", [photographs(), photographs(2, 1, (12, 9))], ids=["colour", "tiny grey"])
def test_each_kind_lies_under_its_mask_on_any_images_and_can_be_redrawn(kind, task):
    planted = with_shortcut(task, kind)
    train, twin = planted.train, planted.without_decoy()
    assert train.x.shape == task.train.x.shape and train.suggests.equal(train.y) and twin.train.x is task.train.x
    changed = (train.x != task.train.x).any(dim=1, keepdim=True)
    assert changed.any() and not (changed & ~train.shortcut).any()
    differs = (planted.redraw(train) != train.x).flatten(1).any(dim=1)
    assert differs.all() or (kind == "one class" and differs.any())
    assert planted.redraw(train[[5, 2]]).equal(planted.redraw(train)[[5, 2]])
    xk.obtain.oracle(planted).check_fits(twin)


@pytest.mark.parametrize("follows", [0, 0.5, 0.8, 1])
def test_it_follows_the_label_on_that_share_of_training_images_and_is_random_elsewhere(follows, mnist):
    task = with_shortcut(mnist.without_decoy(), "stripe", follows=follows)
    for split, share in ((task.train, follows), (task.val, 0), (task.test, 0)):
        assert (split.suggests == split.y).float().mean().item() == pytest.approx(share + (1 - share) / 10, abs=0.025)


def test_a_seed_gives_one_task_and_images_that_are_not_in_memory_give_the_same():
    task = photographs()
    x = LazyImages(lambda row: task.train.x[row], torch.arange(12), (3, 70, 90))
    lazy, usual = (
        with_shortcut(each, "square", follows=0.5) for each in (replace(task, train=Split(x, task.train.y)), task)
    )
    assert isinstance(lazy.train.x, LazyImages) and lazy.train.x[:].equal(usual.train.x)
    assert lazy.train.shortcut[:].equal(usual.train.shortcut) and lazy.redraw(lazy.train).equal(
        usual.redraw(usual.train)
    )
    assert usual.fingerprint == with_shortcut(task, "square", follows=0.5).fingerprint
    assert usual.fingerprint != with_shortcut(task, "square", follows=0.5, seed=1).fingerprint


def test_a_function_draws_its_own_and_the_flip_rate_sees_who_reads_it():
    def dot(x, suggests):
        x[torch.arange(len(x)), :, 0, suggests] = 1
        return x

    class ReadsTheDot(torch.nn.Module):
        def forward(self, x):
            return x[:, 0, 0, :3]

    task = with_shortcut(photographs(), dot)
    assert task.name == "own with dot" and task.train.shortcut.sum() == 12 and task.without_decoy().train.x.max() < 1
    assert xk.metrics.accuracy(ReadsTheDot(), task.train) == xk.metrics.flip_rate(ReadsTheDot(), task) == 100


@pytest.mark.parametrize(
    ("task", "kind", "options", "message"),
    [
        (photographs(), "strip", {}, "Choose from: square, stripe"),
        (photographs(), "stripe", {"follows": 80}, "follows"),
        (photographs(11), "texture", {}, "10 classes apart, not 11"),
        (photographs(), lambda x, y: None, {}, "must return images"),
        (photographs(), lambda x, y: x + 1, {}, "from 0 to 1"),
        (photographs(), lambda x, y: (x, y), {}, "masks must have the shape"),
    ],
)
def test_what_cannot_be_planted_is_refused(task, kind, options, message):
    with pytest.raises(ValueError, match=message):
        with_shortcut(task, kind, **options)


def test_a_second_shortcut_keeps_the_first_and_each_has_its_own_scores(mnist):
    clean = mnist.without_decoy()
    once = xk.datasets.with_shortcut(clean, "square")
    twice = xk.datasets.with_shortcut(once, "stripe")
    square, stripe = (twice.only(name) for name in twice.shortcuts)
    assert twice.shortcuts == ("square", "stripe") and twice.without_decoy().train.x.equal(clean.train.x)
    assert twice.train.shortcut.equal(square.train.shortcut | stripe.train.shortcut)
    assert not ((twice.train.x != clean.train.x) & ~twice.train.shortcut).any()
    assert square.test.suggests.equal(once.test.suggests)
    assert 0.07 < (square.test.suggests == stripe.test.suggests).float().mean() < 0.13
    for each in (square, stripe):
        moved = each.redraw(each.test[:50]) != each.test.x[:50]
        assert moved.flatten(1).any(dim=1).all() and not (moved & ~each.test.shortcut[:50]).any()

    reader = xk.train(xk.models.mlp(once), xk.datasets.with_shortcut(once, "stripe", follows=0), steps=200)
    row = xk.compare({"reader": reader}, twice, []).table.iloc[0]
    assert (
        row["flip_rate: square"] > 2 * row["flip_rate: stripe"]
        and row["reliance: square"] > row["reliance: stripe"] + 3
    )


def test_a_decoy_stays_under_a_planted_shortcut(small):
    both = xk.datasets.with_shortcut(xk.datasets.decoy_mnist(), "stripe")
    assert both.shortcuts == ("original", "stripe") and (both.train.shortcut[:200] | ~small.train.shortcut).all()
