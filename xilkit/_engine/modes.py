"""Training mode and evaluation mode, for models with dropout, BatchNorm or frozen layers."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase as Normalisation
from torch.nn.modules.dropout import _DropoutNd as Dropout

from xilkit._util.randomness import seeded


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode for a block; each layer then gets its own mode back."""
    training = [layer for layer in module.modules() if layer.training]
    if training:
        module.eval()
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


@contextmanager
def explaining(module: nn.Module) -> Iterator[None]:
    """Evaluation mode with gradients, even inside the caller's `torch.no_grad()`."""
    with evaluating(module), torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def naming_missing_derivatives() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not re.search("derivative for .* is not implemented|once_differentiable|double backward", str(error), re.I):
            raise
        raise ValueError(
            f"A loss on an explanation needs second derivatives, and one of the model's layers has none ({error}). "
            "CE, Transplant and PGD-Ex need only first ones."
        ) from error


@contextmanager
def penalising(module: nn.Module) -> Iterator[None]:
    """Evaluation mode for a penalty, or dropout would have us explain another model in every step.

    BatchNorm's backward pass reads its statistics again. It gets copies, so that a pass in training mode may follow.
    """
    norms = [layer for layer in module.modules() if isinstance(layer, Normalisation)]
    originals = [(layer, name, buffer) for layer in norms for name, buffer in layer.named_buffers()]
    for layer, name, buffer in originals:
        setattr(layer, name, buffer.clone())
    try:
        with explaining(module):
            yield
    finally:
        for layer, name, buffer in originals:
            setattr(layer, name, buffer)


def start_training(module: nn.Module) -> None:
    """Training mode, except that a frozen BatchNorm layer also keeps its statistics."""
    module.train()
    for layer in module.modules():
        if isinstance(layer, Normalisation) and layer.affine and not layer.weight.requires_grad:
            layer.eval()


@torch.no_grad()
def settle_statistics(module: nn.Module, run: Callable[[Any], Tensor], batches: Iterable[Any]) -> None:
    """Measure BatchNorm's statistics afresh, by a few passes in training mode.

    They lag behind the weights. A penalty sees them in evaluation mode, and can learn to use that lag.
    """
    start_training(module)
    norms = {layer: layer.momentum for layer in module.modules() if isinstance(layer, Normalisation) and layer.training}
    for number, x in enumerate(batches if norms else (), start=1):
        for layer in norms:
            layer.momentum = 1 / number  # which gives the plain mean
        run(x)
    for layer, momentum in norms.items():
        layer.momentum = momentum


def same_in_both_modes(module: nn.Module, logits: Callable[[], Tensor], device: torch.device) -> bool:
    """If so, one pass can serve both the cross-entropy and the explanation. `logits()` runs the model on a sample."""
    start_training(module)
    if any(isinstance(layer, Normalisation | Dropout) and layer.training for layer in module.modules()):
        return False
    with seeded("steady", device=device), torch.no_grad():  # F.dropout leaves no layer to find
        in_training = logits()
        with evaluating(module):
            return torch.equal(in_training, logits())
