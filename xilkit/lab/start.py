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
        if row.settings == TRAINED_HERE and (trained := with_weights(model, row.weights)):
            return trained, True, notice
    return model, False, notice


def _untrained(task: Task, seed: int) -> tuple[nn.Module, str]:
    if task.kind == "text":
        with warnings.catch_warnings(record=True) as offline:
            return models.ra_cnn(task, seed), str(offline[0].message) if offline else ""
    if task.kind == "photo" and task.shape[0] == 3:
        try:
            return models.resnet18(task, seed), ""
        except ConnectionError:
            return models.lesson_cnn(task, seed), "No pretrained weights could be downloaded, so this is a lesson_cnn."
    return (models.lesson_cnn if min(task.shape[1:]) >= 4 else models.mlp)(task, seed), ""
