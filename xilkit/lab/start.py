"""The model that a Lab starts from when it is given none."""

import warnings

from torch import nn

from xilkit import models
from xilkit.lab.rows import Row, with_weights
from xilkit.task import Task

TRAINED_HERE = "trained by the Lab"


def default_model(task: Task, seed: int, saved: list[Row]) -> tuple[nn.Module, bool, str]:
    """The model, whether it is trained already, and anything that the learner should know."""
    if task.name in ("decoy_mnist", "decoy_fashion_mnist"):
        return models.fooled(task), True, ""
    model, notice = _untrained(task, seed)
    for row in saved:
        trained = with_weights(model, row.weights) if row.settings == TRAINED_HERE else None
        if trained is not None:
            return trained, True, notice
    return model, False, notice


def _untrained(task: Task, seed: int) -> tuple[nn.Module, str]:
    name = task.defaults.lab_model
    if name == "resnet18" and task.shape[0] != 3:
        name = "lesson_cnn"
    if name == "lesson_cnn" and min(task.shape[1:]) < 4:
        name = "mlp"
    try:
        with warnings.catch_warnings(record=True) as offline:
            model = getattr(models, name)(task, seed)
    except ConnectionError:
        return models.lesson_cnn(task, seed), "No pretrained weights could be downloaded, so this is a lesson_cnn."
    return model, str(offline[0].message) if offline and task.defaults.is_text else ""
