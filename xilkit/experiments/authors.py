"""The paper's preset follows `main_MNIST.py`, the script that Friedrich et al. released (tag v1.0).

Where that script and their paper disagree, as they do on several λ, this file follows the script.
"""

from collections import OrderedDict
from dataclasses import replace
from typing import Any

from torch import nn

from xilkit.datasets.decoy import DecoyTask
from xilkit.explain import gradcam, input_gradient, lime
from xilkit.models import paper_cnn
from xilkit.task import Task

BATCH, WHITE = 256, 255

# λ as the script has it.
STRENGTHS = {
    "mnist": {"RRR": 10, "RRR-G": 1, "RBR": 1e5, "CDEP": 1e6, "HINT": 100},
    "fashion_mnist": {"RRR": 10, "RRR-G": 10, "RBR": 1e6, "CDEP": 2e6, "HINT": 1e-5},
}
# Their penalties are sums over the batch, except CDEP's, and ours are means. Their pixels run to 255 and ours to 1,
# which changes each gradient that is taken by a pixel. RBR has two of those, and one is of the batch's mean loss.
TO_OUR_UNITS = {"RRR": BATCH / WHITE**2, "RRR-G": BATCH, "RBR": 1 / BATCH / WHITE**4, "CDEP": 1, "HINT": BATCH}
FORMS: dict[str, dict[str, Any]] = {
    "RRR-G": {"signed": True, "constant_weights": True, "predicted": True, "bilinear": True},
    "HINT": {"signed": True, "constant_weights": True, "nearest": True},
    "CDEP": {"sigmoid": True, "relu": "own"},
    "CE": {"fill": "noise", "copies": 1},
}
# What else decides a result, and so belongs in its record: see `network` and `as_taught`.
CONDITIONS: dict[str, dict[str, Any]] = {"CDEP": {"relu_first": True}, "HINT": {"object_above": 1}}
# Each explainer, and the number of test images on which its wr is taken. They use all 10,000 for LIME too.
EXPLAINERS = {
    input_gradient: 10_000,
    gradcam.using(nearest=True): 10_000,
    lime.using(segments="quickshift", samples=1000): 1000,
}


def options(dataset: str, method: str) -> dict[str, Any]:
    """The arguments that give a strategy the script's form and λ."""
    form = FORMS.get(method, {})
    return form | {"strength": STRENGTHS[dataset][method] * TO_OUR_UNITS[method]} if method in TO_OUR_UNITS else form


def network(task: Task, method: str, seed: int) -> nn.Sequential:
    """Their ReLU comes before the pooling. The other order is faster, and only CDEP's rules can tell the two apart."""
    model = paper_cnn(task, seed, white=WHITE)
    if method != "CDEP":
        return model
    layers = dict(model.named_children())
    first = ["scale", "conv1", "relu1", "pool1", "conv2", "relu2", "pool2"]
    return nn.Sequential(OrderedDict({name: layers[name] for name in first} | layers))


def as_taught(task: DecoyTask, method: str) -> DecoyTask:
    """HINT is told to look at each pixel that was above 1 of 255 before the square was drawn, even under the square."""
    if method != "HINT":
        return task
    above = task.originals[0] > CONDITIONS["HINT"]["object_above"]
    return replace(task, train=replace(task.train, object=above, shortcut=None))
