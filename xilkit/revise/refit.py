"""Refit: a repair without gradient steps through the network. It is not in the papers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xilkit._engine.classifier import Classifier, as_module, batches
from xilkit._engine.last_layers import LastLayers
from xilkit._engine.lbfgs import minimise
from xilkit._util.randomness import generator, seeded
from xilkit.documents import Batch
from xilkit.revise.step import TrainingData
from xilkit.revise.strategy import Strategy
from xilkit.revise.transplant import with_patches
from xilkit.task import UNLABELLED, Task

RIDGE = 1e-3  # ε, as a share of the mean variance of h
LAST_LAYER_SHARE = 0.01  # of λ
CONTROL = "Refit, λ = 0"


@dataclass(frozen=True)
class Features:
    """All that the masks do not change. The Lab works it out once, and previews each stroke from it."""

    rows: Tensor  # (N,): a sample of the training images
    h: Tensor  # (N, D): their inputs to the first layer that is refitted

    @cached_property
    def mean(self) -> Tensor:
        return self.h.mean(dim=0)

    @cached_property
    def covariance(self) -> Tensor:
        centred = self.h - self.mean
        return centred.T @ centred / len(centred)


class Refit(Strategy):
    """Refit only the model's last linear layers, so that they ignore what is marked. It takes a fraction of a second.

    Let h be the input of a hidden linear layer with weights W, and μ its mean. Pasting a marked patch onto an example
    changes h by d. The new weights W′ minimise E‖(W′ − W)(h − μ)‖² + λ E‖W′d‖², where E is the mean over examples. The
    first term keeps the layer's outputs, and the second makes it ignore d. Then the last layer is fitted again, by
    logistic regression with the same penalty. Refit cannot add a feature that the model never learned.

    strength: λ. With 0 the masks play no part, which gives the control.
    vary:     grow, mirror and shade each patch, as `Transplant` can

    Source: its relatives are ClArC and last-layer refitting (DFR). It is not in the two papers. Lesson 06.
    """

    title, order = "the preview", 2
    about = "Refits only the last layers, so that they ignore what you marked. It is not in the two papers."
    update = "weights"
    draws_masks = True
    reads = ("images", "tables", "text")  # xilkit's own text models do not end in a linear layer, but yours may
    tuned: ClassVar = {"photo": {"images": 800, "copies": 120}}
    images: int | None = None  # that its layers are fitted to; 8,000 at most
    copies: int | None = None  # that it pastes onto; 1,500 at most
    iterations: int | None = None  # of L-BFGS; 30 at most
    strength: float

    def __init__(self, strength: float = 100.0, *, vary: bool = True) -> None:
        super().__init__(strength)
        self.vary = bool(vary)
        if not self.strength:
            self.name, self.mask = CONTROL, "none"

    @classmethod
    def offered(cls, task: Task, model: Any = None) -> list[Strategy]:
        is_our_text_model = task.kind.is_text and (model is None or hasattr(as_module(model), "read"))
        return [] if is_our_text_model else [cls()]

    def prepare(self, model: Classifier, data: TrainingData) -> None:
        rows, layers = self.sample(data), LastLayers(model, data.x[:3])
        h = [layers.inputs(data.x[rows[some]], recurring=True) for some in batches(data.x, len(rows))]
        self.fit(layers, data, Features(rows, torch.cat(h)))

    def sample(self, data: TrainingData) -> Tensor:
        labelled = (data.y != UNLABELLED).nonzero()[:, 0]
        order = torch.randperm(len(labelled), generator=generator(data.seed, "refit")).to(labelled.device)
        return labelled[order[: self.images or 8000]]

    def carried(self, x: Batch, data: TrainingData) -> tuple[Batch, Tensor]:
        """x′ for each of x (N, C, H, W), and its teacher's certainty (N,)."""
        return with_patches(x, data, self.vary)

    def fit(self, layers: LastLayers, data: TrainingData, features: Features) -> None:
        """Change the model's weights."""
        h = features.h
        source = torch.arange(self.copies or 1500, device=h.device) % len(h)
        changed, scale = h[source], h.new_zeros(len(source), 1)
        for some in batches(data.x, len(source)) if self.strength else ():
            with seeded(data.seed, "refit", some.start, device=h.device):
                x, certainty = self.carried(data.x[features.rows[source[some]]], data)
            changed[some], scale[some, 0] = layers.inputs(x), certainty.sqrt()
        if layers.first is not layers.last and self.strength:
            make_blind(layers.first, features, (changed - h[source]) * scale, self.strength)
        h, changed = layers.last_inputs(h), layers.last_inputs(changed)
        self._fit_last_layer(layers, h, data.y[features.rows], data.class_weight, (changed - h[source]) * scale)

    def _fit_last_layer(self, layers: LastLayers, h: Tensor, y: Tensor, class_weight: Tensor | None, d: Tensor) -> None:
        """Minimise the cross-entropy + λ/100 × E‖W d‖² by L-BFGS."""
        weights = [weight for weight in layers.last.parameters() if weight.requires_grad]
        class_weight = None if class_weight is None else class_weight.to(h.dtype)

        def loss() -> Tensor:
            penalty = (d @ layers.last.weight.T).square().sum(dim=1).mean()
            logits = layers.model.as_logits(layers.last(h)).T[None]  # (1, K, N): with few classes, that is faster
            return F.cross_entropy(logits, y[None], class_weight) + LAST_LAYER_SHARE * self.strength * penalty

        minimise(loss, weights, self.iterations or 30)


@torch.no_grad()
def make_blind(layer: nn.Linear, features: Features, d: Tensor, strength: float) -> None:
    """W′ = W (C + εI) (C + λS + εI)⁻¹ and b′ = b + (W − W′) μ, for d (n, D).

    μ is the mean of h, C its covariance, and S the second moment of d.
    """
    mean, covariance = features.mean, features.covariance.clone()
    if layer.bias is None:  # nothing can make up for a shift of the mean, so it has to be kept too
        covariance += mean.outer(mean)
    covariance.diagonal().add_(RIDGE * covariance.diagonal().mean() + 1e-12)
    moment = d.T @ d / len(d)
    weight = torch.linalg.solve(covariance + strength * moment, covariance @ layer.weight.T).T
    if layer.bias is not None:
        layer.bias.add_((layer.weight - weight) @ mean)
    layer.weight.copy_(weight)
