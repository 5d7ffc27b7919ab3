"""Training mode and evaluation mode."""

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from xilkit._engine.classifier import Classifier
from xilkit._util.randomness import seeded


def start_training(module: nn.Module) -> None:
    """Training mode, except that a frozen BatchNorm layer also keeps its statistics."""
    module.train()
    for layer in module.modules():
        if isinstance(layer, _NormBase) and layer.affine and not layer.weight.requires_grad:
            layer.eval()


def is_steady(model: Classifier, sample: Tensor) -> bool:
    """Whether both modes compute the same. If so, one pass can serve the answer and the explanation."""
    start_training(model.module)
    random_or_batch_dependent = (_NormBase, nn.modules.dropout._DropoutNd)
    if any(isinstance(layer, random_or_batch_dependent) and layer.training for layer in model.module.modules()):
        return False
    x = model.place(sample[:4])
    with seeded("steady", device=model.device), torch.no_grad():  # F.dropout leaves no layer to find
        return torch.equal(model(x), model.logits(x))
