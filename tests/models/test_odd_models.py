"""A map is what it is called, and a score is of the right classes; or else the cause is named."""

import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import xilkit as xk


class Wrapped(nn.Module):
    def __init__(self, forward, **layers):
        super().__init__()
        self.layers, self.own_forward = nn.ModuleDict(layers), forward

    def forward(self, x):
        return self.own_forward(self.layers, x)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_gradcam_refuses_convolutions_that_it_cannot_read(fooled, small):
    kernel = torch.randn(10, 1, 28, 28)
    for model in [
        torch.jit.script(fooled),
        nn.Sequential(nn.Flatten(1, 2), nn.Conv1d(28, 4, 3), nn.Flatten(), nn.Linear(104, 10)),
        Wrapped(lambda layers, x: layers.last(F.conv2d(x, kernel).flatten(1)), last=nn.Linear(10, 10)),
    ]:
        with pytest.raises(ValueError, match="GradCAM does not know which layer"):
            xk.explain.gradcam(model, small.test.x)
        assert xk.explain.input_gradient(model, small.test.x).any()


def test_gradcam_refuses_a_layer_that_the_logits_do_not_depend_on(fooled, small):
    model = Wrapped(lambda layers, x: (layers.main(x), layers.side(x))[0], main=fooled, side=nn.Conv2d(1, 2, 3))
    with pytest.raises(ValueError, match="do not depend on the layer"):
        xk.explain.gradcam(model, small.test.x)


@pytest.mark.parametrize("name", ["gradcam", "integrated_gradients", "contextual_decomposition"])
def test_a_last_log_softmax_changes_no_map(name, fooled, small):
    explain, x = getattr(xk.explain, name), small.test.x[:2]
    torch.testing.assert_close(explain(nn.Sequential(*fooled, nn.LogSoftmax(dim=1)), x), explain(fooled, x))


def test_decomposition_does_not_credit_a_segment_with_a_constant_channel(small):
    constant = torch.ones(49, 1, 28, 28)
    model = Wrapped(
        lambda layers, x: layers.last(torch.cat([x, layers.same(constant)[: x.size(0)]], dim=1).flatten(1)),
        same=nn.Identity(),
        last=nn.Linear(2 * 784, 10),
    )
    with pytest.raises(ValueError, match="no rule for cat"):
        xk.explain.contextual_decomposition(model, small.test.x[:1])


def test_the_logarithm_of_a_softmax_is_refused(fooled, small):
    with pytest.raises(ValueError, match="probabilities or their logarithms"):
        xk.explain.gradcam(Wrapped(lambda layers, x: layers.main(x).softmax(1).log(), main=fooled), small.test.x)


def test_a_model_that_is_random_in_evaluation_mode_is_refused(fooled, small):
    state = torch.get_rng_state()
    with pytest.raises(ValueError, match=r"random answers.*F\.dropout"):
        xk.metrics.flip_rate(Wrapped(lambda layers, x: layers.main(F.dropout(x)), main=fooled), small)
    assert torch.get_rng_state().equal(state)


def test_classes_are_matched_by_name_and_a_wrong_count_is_refused(small, fooled):
    run = xk.train(fooled, small, steps=1)
    parts = {part: replace(getattr(small, part), y=9 - getattr(small, part).y) for part in ("train", "val", "test")}
    turned = replace(small, classes=("nine", *small.classes[8::-1]), **parts)  # one of them is renamed too
    expected = xk.metrics.accuracy(run, small.val)
    assert xk.metrics.accuracy(run, turned.val) == expected > 50
    assert xk.compare({"run": run}, turned, [], split="val").table.loc["run", "val_accuracy"] == expected
    assert xk.metrics.accuracy(xk.train(run, turned, steps=0), turned.val) == expected

    wide = nn.Sequential(nn.Flatten(), nn.Linear(784, 1000))
    for call in (xk.train, xk.Lab, lambda *_: xk.metrics.accuracy(wide, small.val)):
        with pytest.raises(ValueError, match="1,000 outputs, but the task has 10 classes"):
            call(*((small, wide) if call is xk.Lab else (wide, small)))


def test_a_labs_runs_follow_a_class_that_is_renamed(small, fooled):
    lab = xk.Lab(small, fooled, file="work.xilkit")
    lab.add(xk.obtain.oracle(small, [0]))
    lab.train("Refit")
    before = lab.table.loc["1. Refit", "test_accuracy"]
    parts = {
        part: replace(getattr(small, part), y=(getattr(small, part).y - 1) % 10) for part in ("train", "val", "test")
    }
    renamed = replace(small, classes=(*small.classes[1:], "zero"), **parts)
    assert xk.Lab(renamed, fooled, file="work.xilkit").table.loc["1. Refit", "test_accuracy"] == before > 50


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_explained_and_revised(dtype, small, fooled):
    half, x = copy.deepcopy(fooled).to(dtype), small.test.x[:1]
    torch.testing.assert_close(xk.explain.lime(half, x), xk.explain.lime(fooled, x), atol=0.03, rtol=0)
    assert xk.metrics.accuracy(xk.train(half, small, xk.obtain.oracle(small, [0]), xk.revise.Refit()), small.val) > 80


def test_a_recurrent_network_runs_without_cudnn(small):
    seen = set()

    def forward(layers, x):
        seen.add(torch.backends.cudnn.enabled)
        return layers.last(layers.rows(x[:, 0])[0][:, -1])

    model = Wrapped(forward, rows=nn.LSTM(28, 8, batch_first=True), last=nn.Linear(8, 10))
    trainer = xk.Trainer(model, small, xk.obtain.oracle(small, [0]), xk.revise.CE(), steps=2)
    seen.clear()
    assert len(list(trainer)) == 2 and seen == {False} and torch.backends.cudnn.enabled


def test_nan_pixels_no_images_and_too_many_samples_are_refused(fooled, small):
    with pytest.raises(ValueError, match="NaN or infinite pixels"):
        xk.explain.gradcam(fooled, small.test.x * torch.nan)
    with pytest.raises(ValueError, match="no images"):
        xk.plots.images(small.test.x[:0])
    with pytest.raises(ValueError, match="The limit is 10,000,000"):
        xk.explain.lime(fooled, small.test.x, samples=100_000, segments=torch.arange(784).view(28, 28))
