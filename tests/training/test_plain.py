"""The fast trainer against training/plain.py, and that against PyTorch alone."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from networks import snapshot

import xilkit as xk
from xilkit.obtain import oracle
from xilkit.revise import CDEP, HINT, RBR, RRR, RRRG, Energy
from xilkit.training import train_plainly


@pytest.fixture
def task(small):
    """So few images that each batch holds all of them, whoever draws it."""
    return replace(small, train=small.train[:12])


def test_the_plain_loop_equals_plain_pytorch(task):
    model = xk.models.lesson_cnn(task)
    before, state = snapshot(model), torch.get_rng_state()
    trained = train_plainly(model, task, oracle(task), RRR(), 0.3, steps=3, learning_rate=1e-3)
    assert snapshot(model) == before and torch.get_rng_state().equal(state)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(3):
        x = task.train.x.clone().requires_grad_()
        logits = model(x)
        (gradient,) = torch.autograd.grad(logits.log_softmax(dim=1).sum(), x, create_graph=True)
        optimizer.zero_grad()
        (F.cross_entropy(logits, task.train.y) + 0.3 * ((gradient * task.train.shortcut) ** 2).sum() / 12).backward()
        optimizer.step()
    torch.testing.assert_close(trained.state_dict(), model.state_dict(), atol=5e-5, rtol=0)


@pytest.mark.parametrize("make", [RRR, RBR, RRRG, HINT, Energy, CDEP])
def test_the_fast_trainer_equals_the_plain_loop(make, task, both_ways):
    task = replace(task, train=replace(task.train, x=task.train.x.double()))
    model, feedback = xk.models.lesson_cnn(task).double(), oracle(task, range(5), quality="wide")
    plain, unrevised = (train_plainly(model, task, feedback, make(), strength, steps=3) for strength in (0.25, 0))
    fast = xk.train(model, task, feedback, make(0.25), preset=xk.Preset(steps=3, decay=False)).model
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), atol=1e-7, rtol=0)
    assert (fast.conv1.weight - unrevised.conv1.weight).abs().max() > 1e-6
