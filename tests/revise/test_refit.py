from dataclasses import replace

import pytest
import torch
import torchvision
from networks import Residual, double, snapshot
from torch import nn

import xilkit as xk
from xilkit._util.randomness import generator, seeded
from xilkit.kinds import PHOTOGRAPHS, SMALL_IMAGES
from xilkit.obtain import oracle
from xilkit.revise import RRR, Refit, Transplant, refit


def changed(before, run):
    after = run.model.state_dict()
    return {name.rpartition(".")[0] for name, tensor in before.state_dict().items() if not tensor.equal(after[name])}


def test_the_hidden_layer_is_a_literal_least_squares_solution(small, fooled):
    task, model = replace(small, train=small.train[:150]), double(fooled)  # so that each image gets ten copies
    feedback = oracle(task, [0])
    run = xk.train(model, task, feedback, Refit(7, vary=False))
    x = task.train.x.double()
    with torch.no_grad():
        h = model[:7](x)
        d = model[:7](torch.where(feedback[0].wrong, x[0], x)) - h
        weight, mean, n = model.hidden.weight, h.mean(dim=0), len(h) ** 0.5
        ridge = (refit.RIDGE * h.var(dim=0, correction=0).mean()).sqrt() * torch.eye(784).double()
        # Three blocks of equations: keep the outputs, ignore the paste, and stay near W.
        left = torch.cat([(h - mean) / n, 7**0.5 * d / n, ridge])
        wanted = torch.cat([(h - mean) @ weight.T / n, torch.zeros(150, 64), ridge @ weight.T])
        solution = torch.linalg.lstsq(left, wanted, driver="gels").solution.T
        torch.testing.assert_close(run.model.hidden.weight, solution, atol=1e-6, rtol=0)
        torch.testing.assert_close(run.model.hidden(mean), model.hidden(mean))


def test_it_gives_a_seeded_run_and_leaves_all_else_alone(small, fooled):
    before, state = snapshot(fooled), torch.get_rng_state()
    with torch.inference_mode():
        first, second, other = (xk.train(fooled, small, oracle(small, [0]), Refit(), seed=seed) for seed in (0, 0, 1))
    assert snapshot(fooled) == before and torch.get_rng_state().equal(state)
    assert (first.status, first.steps, changed(fooled, first)) == ("finished", 0, {"hidden", "output"})
    assert not changed(first.model, second) and changed(first.model, other) and "val_accuracy" in first.history


def test_its_control_needs_no_masks_and_ignores_them(small, fooled):
    with_masks, without = (xk.train(fooled, small, each, Refit(0)) for each in (oracle(small, [0]), None))
    assert changed(fooled, without) == {"output"} and not changed(with_masks.model, without)


def test_in_a_sum_it_comes_before_the_steps(small, fooled):
    still = xk.Preset(learning_rate=0, steps=2)
    alone, both = (xk.train(fooled, small, oracle(small, [0]), s, preset=still) for s in (Refit(), RRR() + Refit()))
    assert both.steps == 2 and not changed(alone.model, both)


class Skipping(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.side, self.last = nn.Linear(784, 20), nn.Linear(20, 20), nn.Linear(20, 10)

    def forward(self, x):
        h = self.first(x.flatten(1)).tanh()
        return self.last(h + self.side(h)).log_softmax(dim=1)


def grey(network):
    return nn.Sequential(nn.Conv2d(1, 3, 1), network)


@pytest.mark.parametrize(
    ("make", "layers"),
    [
        (lambda task: Residual("view", norm=True), {"output"}),
        (xk.models.mlp, {"hidden1", "output"}),
        (lambda task: Skipping(), {"last"}),
        (lambda task: nn.Sequential(nn.Flatten(), nn.Linear(784, 9, False), nn.GELU(), nn.Linear(9, 10)), {"1", "3"}),
        (
            lambda task: grey(torchvision.models.VisionTransformer(28, 14, 1, 2, 16, 16, num_classes=10)),
            {"1.heads.head"},
        ),
    ],
)
def test_any_model_that_ends_in_a_linear_layer(make, layers, small):
    with seeded(0):
        model = make(small)
    assert changed(model, xk.train(model, small, oracle(small, [0]), Refit())) == layers


@pytest.mark.parametrize(
    "model",
    [
        nn.Sequential(nn.Conv2d(1, 10, 28), nn.Flatten()),
        nn.Sequential(nn.Flatten(), nn.Linear(784, 10), nn.PReLU()),
        nn.Sequential(nn.Flatten(), nn.Linear(784, 10), nn.Linear(10, 10).requires_grad_(False)),
    ],
)
def test_another_model_is_told_so(model, small):
    with pytest.raises(ValueError, match=r"Refit needs.*nn.Linear.*Transplant works"):
        xk.train(model, small, oracle(small, [0]), Refit())


def test_one_varied_mask_stands_for_every_corner_and_shade(small):
    index = int((small.train.y == 9).nonzero()[0])  # the darkest square
    square = small.train.shortcut[index]
    sloppy = square & square.roll((1, 1), (1, 2))
    with seeded(0):
        donors, masks = SMALL_IMAGES.varied(small.train.x[[index] * 400], sloppy.expand(400, -1, -1, -1))
    corners = small.train.shortcut.unique(dim=0)
    covered = (masks[:, None] | ~corners).flatten(2).all(dim=2)
    assert sloppy.sum() == 9 and (covered.sum(dim=1) == 1).all() and covered.sum(dim=0).min() > 70
    shades = (donors * corners[covered.int().argmax(dim=1)]).sum(dim=(1, 2, 3)) / 16
    assert shades.histc(10, 0, 1).min() > 20


def test_a_photographs_patch_also_changes_its_colour():
    x = torch.rand(1, 3, 1, 1, generator=generator(0)).expand(200, 3, 70, 70)
    with seeded(0):
        colours = PHOTOGRAPHS.varied(x, torch.ones(200, 1, 70, 70, dtype=torch.bool))[0][:, :, 0, 0]
    assert 70 < (colours == x[0, :, 0, 0]).all(dim=1).sum() < 130 and len(colours.argmax(dim=1).unique()) == 3


def test_transplant_adds_the_copies_cross_entropy(small, fooled):
    task, mask = replace(small, train=small.train[[0] * 4]), small.train.object[1]
    feedback = xk.Feedback(task).add(0, wrong=mask)
    x, y = task.train.x[:1], task.train.y[:1]
    run = xk.train(fooled, task, feedback, Transplant(vary=False), steps=1)  # a copy of itself: no distance
    expected = nn.functional.cross_entropy(fooled(x), y).item()
    assert run.records[0]["penalty"] == pytest.approx(expected, rel=0.01, abs=1e-6) and expected > 1e-5
