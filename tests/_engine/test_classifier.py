import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import xilkit as xk
from xilkit._engine.classifier import Classifier
from xilkit._util.randomness import generator


@pytest.mark.parametrize("side", [8, 9])
@pytest.mark.parametrize(
    "pool", [nn.MaxPool2d(2), nn.MaxPool2d(2, 1), nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2, ceil_mode=True)], ids=str
)
def test_answers_are_those_of_pytorchs_own_max_pooling(pool, side):
    x, model = torch.randn(5, 3, side, side, generator=generator(0)), nn.Sequential(pool, nn.Flatten())
    assert Classifier(model, x).logits(x).equal(model(x))


def test_classes_are_matched_by_hugging_faces_names(small, fooled):
    backwards = copy.deepcopy(fooled)
    for weight in backwards.output.parameters():
        weight.data = weight.data.flip(0)
    assert xk.metrics.accuracy(backwards, small.test) < 20
    backwards.config = SimpleNamespace(id2label=dict(enumerate(reversed(small.classes))))
    assert xk.metrics.accuracy(backwards, small.test) == xk.metrics.accuracy(fooled, small.test)
