"""The route that the paper's long runs take gives the gradients of PyTorch's own layers."""

import pytest

import xilkit as xk
from xilkit.experiments.authors import FORMS
from xilkit.experiments.plans import base
from xilkit.experiments.route import fastest_route, uses_numba
from xilkit.revise.catalogue import PUBLISHED, STRATEGIES


def gradients(method, sparse):
    """Of one step, on real digits: their blank patches and tied blocks are the hard cases."""
    task, settings = xk.datasets.decoy_mnist(), base("paper", "mnist", method, 1, None)
    taught = ()
    if method != "Vanilla":
        # An automatic λ, so that the penalty's gradient counts at least as much as the cross-entropy's.
        taught = xk.obtain.oracle(task, range(8)), STRATEGIES[method](**FORMS.get(method, {}))
    preset = xk.Preset(batch_size=16, annotated=8, steps=1)
    trainer = xk.Trainer(settings.model(task), task, *taught, preset=preset, device="cpu")
    assert uses_numba(settings, trainer.device) == sparse
    with fastest_route(settings, trainer):
        next(iter(trainer))
    assert all(strength.value > 0 for strength in trainer.objective.strengths)
    return [weight.grad for weight in trainer.weights]


@pytest.mark.parametrize("method", ["Vanilla", *PUBLISHED])
def test_each_published_method_gets_the_gradients_that_pytorch_gives(method, monkeypatch):
    ours = gradients(method, sparse=True)
    monkeypatch.setenv("XILKIT_KERNELS", "off")
    for mine, theirs in zip(ours, gradients(method, sparse=False), strict=True):
        assert (mine - theirs).norm() < 1e-4 * theirs.norm()
