"""The fast kernels against PyTorch's own, up to the third derivative."""

from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F

import xilkit as xk
from xilkit._engine.classifier import Classifier
from xilkit._engine.kernels import Kernels
from xilkit._util.randomness import generator


@pytest.mark.parametrize(
    ("channels", "size", "kernel", "options"),
    [
        (1, (12, 12), (5, 5), {}),
        (1, (10, 14), (3, 5), {"padding": (1, 2)}),
        (1, (9, 11), (1, 2), {"padding": 3}),
        (1, (12, 12), (3, 3), {"stride": 2}),
        (1, (12, 12), (3, 3), {"padding": "same"}),
        (4, (13, 12), (3, 3), {"stride": 2, "dilation": 2, "groups": 2, "padding": 1}),
    ],
)
@pytest.mark.parametrize("route", ["cpu", "mps"])  # both are run on the CPU
def test_all_derivatives_agree(route, channels, size, kernel, options):
    def derivatives(mode):
        shapes = [(2, channels, *size), (6, channels // options.get("groups", 1), *kernel), (6,)]
        # Few distinct values, so that max-pooling has many ties.
        inputs = [(torch.randint(3, shape, generator=generator(0)).double() / 4).requires_grad_() for shape in shapes]
        with mode:
            result = [
                F.max_pool2d(F.conv2d(inputs[0].clone(memory_format=torch.channels_last), *inputs[1:], **options), 2)
            ]
        last = result
        for _ in range(3):
            last = torch.autograd.grad(sum((part / 50).sin().sum() for part in last), inputs, create_graph=True)
            result += last
        return result

    torch.testing.assert_close(
        derivatives(Kernels(route, True, True)), derivatives(nullcontext()), rtol=1e-9, atol=1e-18
    )


def test_one_switch_turns_the_kernels_off(monkeypatch, small, fooled):
    def steps_behind_the_logits():
        trace = xk.explain.Trace(Classifier(fooled, small.test.x), small.test.x, training=True)
        waiting, names = [trace.logits.grad_fn], set()
        while waiting:
            node = waiting.pop()
            names.add(type(node))
            waiting += [source for source, _ in node.next_functions if source]
        return {kind._forward_cls.__name__ for kind in names if hasattr(kind, "_forward_cls")}

    assert steps_behind_the_logits() == {"Convolution", "Winners"}
    monkeypatch.setenv("XILKIT_KERNELS", "off")
    assert steps_behind_the_logits() == set()
