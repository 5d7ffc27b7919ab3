"""Explainers that are one or two derivatives."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch.nn.functional as F
from torch import Tensor

from xilkit.explain.base import explainer
from xilkit.explain.trace import Trace


@explainer(name="gradient")
def input_gradient(trace: Trace) -> Tensor:
    """g = ∇ₓ Σₖ log pₖ, (N, C, H, W). The typology's "IG", which is not integrated gradients.

    It sums over all classes, so `y` plays no part. For a confident model it points against the gradient of
    the predicted logit: read its magnitude, and be wary of its sign.
    """
    return trace.gradient(trace.logits.log_softmax(dim=1))


@explainer
def influence(trace: Trace) -> Tensor:
    """h = ∇ₓ Σᵢ ∂ℓ/∂θᵢ, (N, C, H, W): how a pixel changes the image's pull on the weights.

    ℓ is the image's own cross-entropy. This is an influence function with the identity for its Hessian.
    """
    with all_weights(trace) as weights:
        loss = F.cross_entropy(trace.logits, trace.y, reduction="none")
        pull = trace.gradients(loss, weights, keep_graph=True)
    return trace.gradient(sum((part.sum() for part in pull), start=loss.new_zeros(())))


@contextmanager
def all_weights(trace: Trace) -> Iterator[list[Tensor]]:
    """θ includes frozen weights, so that freezing does not change an explanation; but not in training, where
    nothing pulls on them, and they would take most of the time."""
    weights: list[Tensor] = [weight for weight in trace.model.module.parameters() if weight.is_floating_point()]
    weights = [weight for weight in weights if weight.requires_grad or not trace.training]
    frozen = [weight for weight in weights if not weight.requires_grad]
    try:
        for weight in frozen:
            weight.requires_grad_(True)
        if frozen:
            trace.run()
        yield weights
    finally:
        for weight in frozen:
            weight.requires_grad_(False)
