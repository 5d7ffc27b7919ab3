"""Swap and Invariance, and the test of backgrounds."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import xilkit as xk
from xilkit.revise import RRR, Invariance, Swap


class Watched(nn.Module):
    """Notes the batches that it is trained on."""

    seen = []  # noqa: RUF012

    def __init__(self, task):
        super().__init__()
        self.network, self.dropout = xk.models.mlp(task), nn.Dropout(0.01)
        Watched.seen.clear()

    def forward(self, x):
        if self.training and len(x) > 4:
            Watched.seen.append(x.detach().clone())
        return self.dropout(self.network(x))


@pytest.fixture
def papers():
    """Class 0 is a dark box on red, and class 1 a bright one on blue. A box lies left or right."""
    y = torch.arange(40) % 2
    box = torch.zeros(40, 1, 16, 16, dtype=torch.bool)
    box[:20, :, 4:12, 2:8] = box[20:, :, 4:12, 8:14] = True
    paper = torch.tensor([[1.0, 0, 0], [0, 0, 1]])[y].view(-1, 3, 1, 1)
    split = xk.datasets.Split(torch.where(box, (0.25 + 0.5 * y).view(-1, 1, 1, 1), paper), y, ~box, box)
    return xk.datasets.Task("papers", ("dark", "bright"), split, split, split)


def test_swap_keeps_the_object_and_gives_it_any_classs_background_without_that_ones_object(papers):
    xk.train(Watched(papers), papers, xk.obtain.oracle(papers), Swap(), steps=20)
    x = torch.cat(Watched.seen)
    is_box = x[:, 1] > 0
    bright, blue = x[:, 1].amax(dim=(1, 2)) == 0.75, x[:, 2, 0, 0] > 0.5
    assert 0.45 < (bright == blue).float().mean() < 0.65
    assert set(is_box.sum(dim=(1, 2)).tolist()) == {48, 24}  # whole, or without its outline
    assert torch.allclose(x.sum(dim=1)[~is_box], torch.tensor(1.0), atol=1e-4)


def test_swap_comes_before_a_change_that_moves_the_image(papers):
    xk.train(Watched(papers), papers, xk.obtain.oracle(papers), Invariance("mirror") + Swap(), steps=5)
    assert set((torch.cat(Watched.seen)[:, 1] > 0).sum(dim=(1, 2)).tolist()) == {48, 24}


def test_swap_leaves_images_without_a_mask_alone(papers):
    xk.train(Watched(papers), papers, xk.obtain.oracle(papers, [0, 1]), Swap(), steps=5)
    x = torch.cat(Watched.seen)
    on_the_right = x[x[:, 1, 8, 11] > 0]
    assert len(on_the_right) and (on_the_right[:, None] == papers.train.x).flatten(2).all(dim=2).any(dim=1).all()


class Reads(nn.Module):
    def __init__(self, evidence):
        super().__init__()
        self.evidence = evidence

    def forward(self, x):
        return torch.stack([-self.evidence(x), self.evidence(x)], dim=1)


def test_the_background_test_tells_who_reads_the_paper(papers):
    cheat, honest = Reads(lambda x: x[:, 2, 0, 0] - 0.5), Reads(lambda x: x[:, 1].amax(dim=(1, 2)) - 0.5)
    results = [xk.metrics.background_test(model, papers) for model in (cheat, honest)]
    assert [(round(each.before), round(each.after), round(each.control)) for each in results] == [
        (100, 0, 100),
        (100, 100, 100),
    ]
    unknown = replace(papers, test=replace(papers.test, shortcut=None))
    assert xk.metrics.background_test(cheat, unknown, xk.obtain.oracle(papers, range(4))).after == 0
    for feedback in (None, xk.obtain.oracle(papers, [0, 2])):
        with pytest.raises(ValueError, match="backgrounds of two classes"):
            xk.metrics.background_test(cheat, unknown, feedback)


def test_no_trace_of_a_tint_is_left():
    ink = torch.rand(1, 1, 5, 5).expand(2, 3, 5, 5)
    red, cyan = (ink * torch.tensor(hue).view(3, 1, 1) for hue in ([1, 0, 0], [0, 1, 1]))
    changed = []
    for x in (red, cyan):
        torch.manual_seed(0)
        changed.append(Invariance("colour").changed(x))
    assert changed[0].equal(changed[1]) and not changed[0][0].equal(changed[0][1])


def test_any_function_is_a_change_that_repeats_with_the_seed_and_adds_to_others(small):
    def noise(x):
        return x.add_(0.1 * torch.rand_like(x)).clamp(0, 1)  # in place, as people write it

    before, model = small.train.x.clone(), xk.models.lesson_cnn(small)
    first, again = (xk.train(model, small, None, Invariance(noise), steps=3) for _ in range(2))
    assert first.model.output.weight.equal(again.model.output.weight) and small.train.x.equal(before)
    assert not first.model.output.weight.equal(xk.train(model, small, steps=3).model.output.weight)
    assert repr(first) == "Run(Invariance (noise) with no masks, 3 steps, finished)"
    both = Invariance("brightness") + RRR() + xk.revise.CE()
    assert xk.train(model, small, xk.obtain.oracle(small, [0]), both, steps=3).records[0]["penalty"] > 0
    assert xk.revise.typology([Invariance("mirror")]).loc["Obtain"].item() == "no mask"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("colour", "images are grey"),
        ("color", "images are grey"),
        ("size", "Choose from: colour"),
        (lambda x: x, "leaves these images as they are"),
        (lambda x: 2 * x, "between 0 and 1"),
        (lambda x: x[:, 0], r"It gave a Tensor, torch.float32 \(32, 28, 28\)"),
        (lambda x: None, "It gave a NoneType"),
    ],
)
def test_a_change_that_cannot_work_is_refused_before_training(change, message, small, fooled):
    with pytest.raises(ValueError, match=message):
        xk.train(fooled, small, None, Invariance(change))


def test_it_warns_when_the_named_thing_matters(mnist):
    """The class is whether a digit was mirrored."""
    y = torch.arange(200) % 2
    threes = mnist.without_decoy().train
    threes = threes.x[threes.y == 3][:200]
    split = xk.datasets.Split(torch.where(y.view(-1, 1, 1, 1) == 1, threes.flip(3), threes), y)
    task = xk.datasets.Task("threes", ("3", "Ɛ"), split[:140], split[140:], split[140:])
    model = xk.train(xk.models.mlp(task), task, steps=40)
    with pytest.warns(UserWarning, match=r"fell from (100|9\d)% to .*does matter"):
        xk.train(model, task, None, Invariance("mirror"), steps=100)
    assert not xk.train(model, task, None, Invariance("brightness"), steps=100).message
