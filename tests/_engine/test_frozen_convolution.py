import pytest
import torch
from torch import nn

import xilkit as xk
from xilkit._engine.classifier import Classifier


@pytest.mark.parametrize(
    "options",
    [{}, {"stride": 2, "padding": 1, "bias": False}, {"dilation": 2, "groups": 2}, {"padding": "same"}],
    ids=str,
)
def test_a_loss_on_the_input_gradient_has_pytorchs_own_derivative_through_frozen_layers(options):
    frozen = nn.Sequential(nn.Conv2d(2, 4, 3, **options), nn.Tanh()).requires_grad_(False)
    model = nn.Sequential(frozen, nn.Conv2d(4, 3, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()).double()
    x = torch.rand(5, 2, 10, 11, dtype=torch.float64, requires_grad=True)
    trace = xk.explain.Trace(Classifier(model, x), x, training=True)
    assert trace.model.cache, "or else the quicker way is not taken"
    ours = trace.gradient(trace.logits.square())
    (theirs,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
    torch.testing.assert_close(ours, theirs)
    found, expected = (torch.autograd.grad(each.square().sum(), model[1].weight)[0] for each in (ours, theirs))
    assert expected.any()
    torch.testing.assert_close(found, expected, atol=0, rtol=1e-6)
