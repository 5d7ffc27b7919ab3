"""A GPU against the CPU. TF32 is off here, so the tolerances are those of float32."""

import pytest
import torch

import xilkit as xk
from xilkit.revise.catalogue import STRATEGIES

pytestmark = pytest.mark.gpu
WITHOUT_RANDOMNESS = ["RRR", "RRR-G", "RBR", "CDEP", "HINT"]  # the others draw from the device's own generator


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize("explain", [xk.explain.input_gradient, xk.explain.gradcam, xk.explain.lime])
def test_maps_agree(explain, mnist, fooled):
    x = mnist.test.x[:32]
    on_cpu, on_gpu = explain(fooled, x), explain(fooled.cuda(), x)
    assert (on_gpu - on_cpu).norm() < 0.05 * on_cpu.norm()


@pytest.mark.parametrize("name", WITHOUT_RANDOMNESS)
def test_the_first_loss_agrees(name, mnist, fooled):
    taught = xk.obtain.oracle(mnist, range(16)), STRATEGIES[name]()
    on_cpu, on_gpu = (xk.train(fooled, mnist, *taught, steps=1, device=device).records[0] for device in ("cpu", "cuda"))
    assert on_gpu["cross_entropy"] == pytest.approx(on_cpu["cross_entropy"], rel=1e-3)
    assert on_gpu["penalty"] == pytest.approx(on_cpu["penalty"], rel=0.05)


@pytest.mark.parametrize("cuda_graph", [False, True])
def test_the_repair_agrees_within_two_points(cuda_graph, mnist, fooled):
    taught = xk.obtain.oracle(mnist, range(5)), xk.revise.Transplant()
    on_cpu, on_gpu = (
        xk.train(fooled, mnist, *taught),
        xk.train(fooled, mnist, *taught, device="cuda", cuda_graph=cuda_graph),
    )
    assert xk.metrics.accuracy(on_gpu, mnist.test) == pytest.approx(xk.metrics.accuracy(on_cpu, mnist.test), abs=2)


@pytest.mark.parametrize("name", STRATEGIES)
def test_no_step_waits_for_the_host(name, mnist, fooled):
    steps = iter(xk.Trainer(fooled, mnist, xk.obtain.oracle(mnist, range(20)), STRATEGIES[name](), device="cuda"))
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert [next(steps).steps for _ in range(20)][-1] == 21
    finally:
        torch.cuda.set_sync_debug_mode("default")
