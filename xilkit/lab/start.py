"""The model that a Lab starts from when it is given none."""

import copy

from torch import nn

from xilkit import models
from xilkit._util.randomness import seeded
from xilkit.lab.rows import Row, same_network, weights_of, with_weights
from xilkit.task import Task

TRAINED_HERE = "trained by the Lab"


def default_model(task: Task, seed: int) -> tuple[nn.Module, bool]:
    """The model, and whether it is trained already."""
    if task.name in ("decoy_mnist", "decoy_fashion_mnist"):
        return models.fooled(task), True
    return _untrained(task, seed), False


def trained_earlier(model: nn.Module, saved: list[Row], data: str) -> nn.Module | None:
    """The starting model that a Lab has trained on these very data, if its file has one."""
    for row in saved:
        if row.settings == TRAINED_HERE and row.data in (data, "") and same_network(weights_of(model), row.weights):
            return with_weights(model, row.weights)
    return None


def _untrained(task: Task, seed: int) -> nn.Module:
    name = task.kind.lab_model
    if name == "resnet18" and task.shape[0] != 3:
        name = "lesson_cnn"
    if name == "lesson_cnn" and min(task.shape[1:]) < 4:
        name = "mlp"
    return getattr(models, name)(task, seed)


def with_new_weights(module: nn.Module, seed: int) -> nn.Module:
    """The same network, untrained. Frozen layers stay as they are, since training could not mend them."""
    fresh = copy.deepcopy(module).cpu().eval()
    with seeded(seed, "weights"):
        for layer in fresh.modules():
            reset = getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None)
            if reset and all(weight.requires_grad for weight in layer.parameters()):
                reset()
    return fresh
