"""Ordinary models, written as people write them."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

import xilkit as xk
from xilkit._engine.classifier import Classifier
from xilkit._util.devices import CPU
from xilkit._util.randomness import seeded
from xilkit.revise.catalogue import built_in
from xilkit.revise.step import Step
from xilkit.training.batches import training_data

# The strategies that take gradient steps on masked images, by name.
STRATEGIES = {each.name: each for each in built_in() if each.name not in ("Loss", "Refit", "Invariance", "Rationales")}


class Residual(nn.Module):
    """One network in several spellings, all with the same weights."""

    def __init__(self, style="plain", norm=False):
        super().__init__()
        with seeded("residual"):
            self.first, self.second = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1)
            self.output = nn.Linear(4 * 7 * 7, 10)
        self.norm = nn.BatchNorm2d(4) if norm else nn.Identity()
        self.dropout = nn.Dropout() if norm else nn.Identity()
        self.relu, self.style = nn.ReLU(inplace=style == "inplace"), style

    def forward(self, x):
        relu = F.relu if self.style == "functional" else self.relu
        x = F.max_pool2d(relu(self.norm(self.first((x - 0.1) / 0.3))), 2)
        out = self.second(x)
        if self.style == "inplace":
            out += x
        else:
            out = out + x
        out = F.max_pool2d(relu(out), 2)
        return self.output(self.dropout(out.view(out.size(0), -1) if self.style == "view" else out.flatten(1)))


class Collapsing(xk.revise.Strategy):
    """It rewards class 0, whatever the image."""

    strength = 100.0

    def penalty(self, step):
        return -step.logits.log_softmax(dim=1)[:, 0].mean()


def snapshot(model):
    return {
        "state": {name: tensor.tolist() for name, tensor in model.state_dict().items()},
        "modes": [layer.training for layer in model.modules()],
        "hooks": [len(layer._forward_hooks) + len(layer._backward_hooks) for layer in model.modules()],
        "grads": [(weight.requires_grad, weight.grad is None or weight.grad.tolist()) for weight in model.parameters()],
    }


def double(model):
    return copy.deepcopy(model).double()


def decoy_reader(classes=2):
    """A model that reads the top left corner and nothing else."""
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, classes))
    with torch.no_grad():
        model[1].weight.zero_().view(classes, 28, 28)[1, :4, :4] = 0.5
        model[1].bias.copy_(torch.eye(classes)[0])
    return model


def step_on(model, feedback, strategy, rows):
    """The Step that the trainer would make of these training images. Those with masks must come last."""
    data = training_data(feedback.task, feedback, [strategy], xk.Preset(), 0, CPU)
    model, rows = Classifier(model.eval(), data.x), torch.tensor(list(rows))
    strategy.prepare(model, data)
    marked = int((data.mask_row[rows] >= 0).sum())
    return Step(model=model, data=data, rows=rows, x=model.place(data.x[rows]), y=data.y[rows], with_masks=marked)


def shop_network():
    """Lesson 07's."""
    first = [nn.Conv2d(3, 16, 5, stride=4, padding=2), nn.BatchNorm2d(16), nn.ReLU()]
    second = [nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d((6, 8))]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 6 * 8, 2))
