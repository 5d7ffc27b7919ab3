"""The loop against PyTorch alone, and the files that one step of it runs."""

import sys
from dataclasses import replace
from pathlib import Path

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
def test_the_trainer_equals_a_loop_of_ones_own(make, task):
    task = replace(task, train=replace(task.train, x=task.train.x.double()))
    model, feedback = xk.models.lesson_cnn(task).double(), oracle(task, range(5), quality="wide")
    trained, unrevised = (train_plainly(model, task, feedback, make(), strength, steps=3) for strength in (0.25, 0))
    optimizer, rows = torch.optim.Adam(model.parameters(), lr=5e-3), [*range(12), *range(5)]
    x, y, masks = (
        task.train.x[rows],
        task.train.y[rows],
        {kind: feedback.masks(kind, rows) for kind in ("wrong", "right")},
    )
    for _ in range(3):
        optimizer.zero_grad()
        (F.cross_entropy(model(x), y) + 0.25 * make()(model, x, y, **masks)).backward()
        optimizer.step()
    torch.testing.assert_close(trained.state_dict(), model.state_dict(), atol=1e-7, rtol=0)
    assert (trained.conv1.weight - unrevised.conv1.weight).abs().max() > 1e-6


def test_one_step_of_rrr_runs_five_files_of_the_core(mnist, fooled):
    """It also passes the base class's two empty hooks, a check of a type, and `_engine` and `_util`."""
    steps, files = iter(xk.Trainer(fooled, mnist, oracle(mnist, range(5)), RRR())), set()
    next(steps)
    sys.setprofile(lambda frame, event, _: files.add(Path(frame.f_code.co_filename)))
    try:
        next(steps)
    finally:
        sys.setprofile(None)
    package = Path(xk.__file__).parent
    ours = {file.relative_to(package).as_posix() for file in files if file.is_relative_to(package)}
    assert {file for file in ours if not file.startswith("_")} - {"revise/strategy.py", "documents.py"} == {
        *("training/trainer.py", "revise/step.py", "revise/rrr.py", "explain/input_gradient.py", "explain/trace.py")
    }
