"""Influence: how a pixel changes the image's pull on the weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch.nn.functional as F
from torch import Tensor

from xilkit.explain.base import explainer
from xilkit.explain.trace import Trace


@explainer
def influence(trace: Trace[Tensor]) -> Tensor:
    """h = ∇ₓ Σᵢ ∂ℓ/∂θᵢ, (N, C, H, W), where ℓ is the image's own cross-entropy and θᵢ are the weights.

    This is an influence function with the identity for its Hessian. It has no options.

    Source: Shao et al. (2021), after Koh and Liang (2017). Lesson 03.
    """
    with _all_weights(trace) as weights:
        loss = F.cross_entropy(trace.logits, trace.y, reduction="none")
        pulls = trace.gradients(loss, weights, keep_graph=True)
    return trace.gradient(sum((pull.sum() for pull in pulls), start=loss.new_zeros(())))


@contextmanager
def _all_weights(trace: Trace[Tensor]) -> Iterator[list[Tensor]]:
    """θ includes frozen weights, so that freezing changes no map; but not in training, where nothing pulls on them."""
    weights: list[Tensor] = [weight for weight in trace.model.module.parameters() if weight.is_floating_point()]
    if trace.training:
        weights = [weight for weight in weights if weight.requires_grad]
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
