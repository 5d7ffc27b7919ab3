"""Match a model's outputs to a task's classes: by name where the model has names, and always by number."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from xilkit._engine.classifier import Classifier, as_module
from xilkit.documents import Inputs


def names_of(module: nn.Module) -> list[str]:
    """Training notes them as `class_names`, and Hugging Face's models have `id2label`."""
    labels = getattr(getattr(module, "config", None), "id2label", None) or {}
    return list(getattr(module, "class_names", None) or [labels[number] for number in sorted(labels)])


def matched(model: Any, classes: Sequence[str] | None, sample: Inputs) -> Any:
    """The model itself; or, if it has these classes in another order, a copy with its last layer reordered."""
    if not classes or isinstance(model, Classifier):
        return model
    original = Classifier(model, sample)
    if original.classes != len(classes):
        raise ValueError(
            f"The model has {original.classes:,} outputs, but the task has {len(classes)} classes. "
            "Give it a last layer with one output for each class."
        )
    own, wanted = ([str(name).casefold() for name in names] for names in (names_of(original.module), classes))
    if len(set(own)) != len(classes):
        return model
    renamed = (place for place, name in enumerate(own) if name not in wanted)  # these keep their order
    order = [own.index(name) if name in own else next(renamed) for name in wanted]
    if order == sorted(order):
        return model

    module: Any = copy.deepcopy(as_module(model))
    module.class_names = tuple(classes)
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    for weight in [*module.parameters(recurse=False), *(layers[-1].parameters() if layers else ())]:
        weight.data = weight.data[order] if weight.shape[:1] == (len(order),) else weight.data
    if not torch.allclose(Classifier(module, sample).logits(sample[:2]), original.logits(sample[:2])[:, order], 1e-3):
        raise ValueError(f"The model's classes are {own}, and the task's are {wanted}. Put them in the same order.")
    return module
