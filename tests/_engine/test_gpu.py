"""A GPU against the CPU. TF32 is off here, so the tolerances are those of float32.

Without CUDA, test_devices.py runs this file on a pretend device.
"""

import gc
import os
import weakref
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from lab_commands import send, settle
from networks import STRATEGIES

import xilkit as xk
from xilkit._engine.classifier import Classifier
from xilkit.experiments import worker
from xilkit.experiments.plans import base
from xilkit.experiments.store import Store

pytestmark = pytest.mark.gpu
DEVICE = os.environ.get("XILKIT_TEST_DEVICE", "cuda")
WITHOUT_RANDOMNESS = ["RRR", "RRR-G", "RBR", "CDEP", "HINT"]  # the others draw from the device's own generator
only_real = pytest.mark.skipif(DEVICE != "cuda", reason="needs real kernels")


@pytest.fixture(autouse=True)
def by_default_on_the_device(own_folders, monkeypatch):
    monkeypatch.setenv("XILKIT_DEVICE", DEVICE)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture
def passes(monkeypatch):
    """The kinds of device on which any model has been run."""
    seen, run = set(), Classifier._run

    def noting(self, *arguments):
        seen.add(self.device.type)
        return run(self, *arguments)

    monkeypatch.setattr(Classifier, "_run", noting)
    return seen


@contextmanager
def never_waiting():
    if DEVICE == "cuda":
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
    else:
        from pretend_device import waits

        waits.clear()
        yield
        assert not waits


@pytest.fixture
def texts(tmp_path):
    lines = [f"It runs for {n} hours. A {word} film. The end.,{word}" for n in range(30) for word in ("fine", "dull")]
    (tmp_path / "texts.csv").write_text("\n".join(["text,label", *lines]))
    task = xk.datasets.from_texts(tmp_path / "texts.csv")
    return task, xk.Feedback(task).add(0, wrong=[0], right=[1]).add(1, wrong=[2], right=[1])


@pytest.mark.parametrize(
    "name",
    ["input_gradient", "gradcam", "lime", "influence", "contextual_decomposition", "integrated_gradients", "occlusion"],
)
def test_maps_agree(name, mnist, fooled, passes):
    explain, x = getattr(xk.explain, name), mnist.test.x[:8]
    there = explain(fooled, x)
    assert passes <= {DEVICE} and there.is_cpu and fooled.output.weight.is_cpu
    here = explain(xk.Run(fooled, device=torch.device("cpu")), x)
    assert (there - here).norm() < 0.05 * here.norm()


def test_scores_selectors_and_the_paste_test_run_where_training_does(small, fooled, passes):
    painted = xk.obtain.oracle(small, range(4))
    runs = {"before": fooled, "after": xk.train(fooled, small, painted, xk.revise.Refit())}
    xk.compare(runs, small), xk.metrics.paste_test(fooled, small, painted)
    xk.select.uncertain(fooled, small, 3), xk.select.clusters(fooled, small, 3)
    assert passes == {DEVICE} and runs["after"].model.output.weight.is_cpu

    passes.clear()
    xk.compare({"asked for": xk.train(fooled, small, steps=1, device="cpu")}, small)
    assert passes == {"cpu"}


def test_what_only_works_on_the_cpu_is_still_scored(small, fooled):
    class WithAConstant(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x * torch.ones(28, 28))

    own = xk.explain.explainer(lambda trace: trace.x * torch.ones(28, 28), name="own")
    by_object = xk.explain.gradcam.using(layer=fooled.conv1)
    with pytest.warns(UserWarning, match="scored on the CPU"):
        assert xk.metrics.accuracy(WithAConstant(*fooled), small.val) == xk.metrics.accuracy(fooled, small.val)
    assert {"wr_own", "wr_GradCAM"} <= set(xk.compare({"fooled": fooled}, small, [own, by_object]).table)


@pytest.mark.parametrize("name", WITHOUT_RANDOMNESS)
def test_the_first_loss_and_its_gradient_agree(name, mnist, fooled):
    taught = xk.obtain.oracle(mnist, range(16)), STRATEGIES[name]()
    here, there = (xk.train(fooled, mnist, *taught, steps=1, device=device).records[0] for device in ("cpu", DEVICE))
    assert there["cross_entropy"] == pytest.approx(here["cross_entropy"], rel=1e-3)
    assert there["penalty"] == pytest.approx(here["penalty"], rel=0.05)
    assert there["strength"] == pytest.approx(here["strength"], rel=0.05)  # an automatic one is made from the gradient


@only_real
@pytest.mark.parametrize("cuda_graph", [False, True])
def test_the_repair_agrees_within_two_points(cuda_graph, mnist, fooled):
    taught = xk.obtain.oracle(mnist, range(5)), xk.revise.Transplant()
    here = xk.train(fooled, mnist, *taught, device="cpu")
    there = xk.train(fooled, mnist, *taught, cuda_graph=cuda_graph)
    assert xk.metrics.accuracy(there, mnist.test) == pytest.approx(xk.metrics.accuracy(here, mnist.test), abs=2)


@pytest.mark.parametrize("preset", ["lesson", "quick"])
@pytest.mark.parametrize("name", STRATEGIES)
def test_no_step_waits_for_the_host(name, preset, mnist, fooled):
    strategy = STRATEGIES[name]()
    steps = iter(xk.Trainer(fooled, mnist, xk.obtain.oracle(mnist, range(20)), strategy, preset=preset))
    next(steps)
    with never_waiting():
        assert [next(steps).steps for _ in range(11)][-1] == 12


@pytest.mark.parametrize("change", ["colour", "brightness", "mirror"])
def test_no_step_that_changes_images_waits_for_the_host(change, small):
    tinted = replace(small, train=replace(small.train, x=small.train.x * torch.tensor([1, 0.5, 0]).view(3, 1, 1)))
    tinted = replace(tinted, val=tinted.train[:0])
    strategy = xk.revise.Swap(turn=True) + xk.revise.Invariance(change)
    steps = iter(xk.Trainer(xk.models.lesson_cnn(tinted), tinted, xk.obtain.oracle(tinted), strategy))
    next(steps)
    with never_waiting():
        assert next(steps).steps == 2


@pytest.mark.skipif(DEVICE == "cuda", reason="PyTorch's own check also counts the upload of each batch")
def test_no_step_on_rationales_waits_for_the_host(texts):
    task, marked = texts
    steps = iter(xk.Trainer(xk.models.ra_cnn(task, embeddings=None), task, marked, xk.revise.Rationales()))
    next(steps)
    with never_waiting():
        assert next(steps).steps == 2


@pytest.mark.parametrize("name", ["Rationales", "Transplant", "CE"])
def test_text_is_revised_and_scored_there(name, texts, passes):
    task, marked = texts
    run = xk.train(xk.models.ra_cnn(task, embeddings=None), task, marked, getattr(xk.revise, name)(), steps=30)
    assert xk.compare({name: run}, task).table.loc[name, "test_accuracy"] >= 50 and passes == {DEVICE}


def test_the_labs_main_job_runs_there(small, passes):
    lab = xk.Lab(small, file="work.xilkit")
    row, column = small.train.shortcut[0, 0].nonzero()[0].tolist()
    assert send(lab, "patch", "a", 0, "wrong", row, column) == settle(lab) == ""
    assert lab._now["is_preview"] and float(lab._now["figure"].rstrip("%")) > 80
    for strategy in ("Transplant", "RRR", "Refit"):
        assert lab.train(strategy, steps=5).device.type == DEVICE and settle(lab) == ""
    assert send(lab, "select", "uncertain") == ""
    assert lab.table["wr_LIME"].notna().all() and lab.verdict and passes == {DEVICE}


def test_a_finished_trainer_holds_nothing_there(small, fooled):
    task = replace(small, train=replace(small.train, x=small.train.x.clone()))
    gc.disable()
    try:
        trainer = xk.Trainer(fooled, task, xk.obtain.oracle(task, [0]), xk.revise.RRR(), steps=2)
        images = weakref.ref(trainer.data.x)
        list(trainer)
        assert trainer.finish() is trainer.finish() and images() is None
        assert all(tensor.is_cpu for state in trainer.optimizer.state for tensor in state.values())
    finally:
        gc.enable()


def test_a_sweep_scores_there_too(passes):
    result = worker.carry_out(base("lesson", "mnist", "RRR", 0, 3), Store("results"), None, explain=True)
    assert "wr_LIME" in result.get("scores", result) and passes == {DEVICE}


def test_an_audit_runs_on_the_device_and_finds_the_same_cards(mnist, passes, monkeypatch):
    model = xk.models.fooled(mnist)
    found = xk.audit(model, mnist)
    assert passes == {torch.device(DEVICE).type}
    monkeypatch.setenv("XILKIT_DEVICE", "cpu")
    expected = {card.name: pytest.approx(card.reliance, abs=1) for card in xk.audit(model, mnist)}
    assert {card.name: card.reliance for card in found} == expected and len(found) > 1


@pytest.mark.parametrize("strategy", ["Transplant", "RRR", "CE", "Refit"])
def test_a_table_is_trained_on_and_explained_there(strategy, passes):
    task = xk.datasets.titanic()
    feedback, made = xk.Feedback(task).ignore("boat"), getattr(xk.revise, strategy)()
    run = xk.train(xk.train(xk.models.mlp(task), task, steps=40), task, feedback, made, steps=3)
    result = xk.compare({"run": run}, task, images=2)
    assert result.table["wr_gradient"].notna().all() and passes == {torch.device(DEVICE).type}
