import pytest
import torch

import xilkit as xk
from xilkit._engine.lbfgs import minimise
from xilkit._engine.optimiser import Optimiser, orthogonalised
from xilkit._util.randomness import generator


def test_it_keeps_the_directions_and_evens_out_their_lengths():
    for shape in [(8, 25), (64, 10)]:
        matrix = torch.randn(shape, generator=generator(0))
        left, _, right = torch.linalg.svd(matrix, full_matrices=False)
        inner = left.T @ orthogonalised(matrix) @ right.T
        torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-4, rtol=0)
        assert 0.6 < inner.diag().min() <= inner.diag().max() < 1.25


def test_a_quick_run_resumes_to_the_same_weights(small, fooled):
    arguments = fooled, small, xk.obtain.oracle(small, [0]), xk.revise.Transplant(vary=True)
    whole, first, second = (xk.Trainer(*arguments, steps=6, preset="quick") for _ in range(3))
    for _ in zip(range(3), first, strict=False):
        pass
    second.restore(first.checkpoint())
    assert len(list(whole)) == 6 and len(list(second)) == 3
    torch.testing.assert_close(whole.finish().model.state_dict(), second.finish().model.state_dict(), atol=0, rtol=0)


def test_a_large_network_is_left_to_adam(small):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 500), torch.nn.Linear(500, 10))
    assert not xk.Trainer(model, small, preset="quick").optimizer.by_muon


@pytest.mark.parametrize("momentum", [None, 0.9])
def test_adam_and_sgd_equal_pytorchs_classes(momentum):
    ours, theirs = (torch.randn(5, 3, generator=generator(0)).requires_grad_() for _ in range(2))
    optimiser = Optimiser([ours], momentum)
    reference = torch.optim.SGD([theirs], 0.1, momentum) if momentum else torch.optim.Adam([theirs], 0.1)
    for _ in range(5):
        optimiser.zero_grad()
        reference.zero_grad()
        (ours.sin().sum() + theirs.sin().sum()).backward()
        optimiser.step(0.1)
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_minimise_finds_the_least_squares_solution():
    x, y = torch.randn(20, 3, generator=generator(0)), torch.randn(20, 2, generator=generator(1))
    weight, bias = torch.zeros(3, 2, requires_grad=True), torch.zeros(2, requires_grad=True)
    minimise(lambda: (x @ weight + bias - y).square().sum(), [weight, bias], 50)
    expected = torch.linalg.lstsq(torch.cat([x, torch.ones(20, 1)], dim=1), y).solution
    torch.testing.assert_close(torch.cat([weight, bias[None]]), expected, atol=2e-3, rtol=0)
