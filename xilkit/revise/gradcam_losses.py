"""RRR-G, HINT and Energy: three penalties on GradCAM's map C, scaled to Ĉ = C / (max C + ε)."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch.nn.functional as F
from torch import Tensor

from xilkit.explain import gradcam
from xilkit.revise.loss import Loss
from xilkit.revise.penalties import Penalty, penalty
from xilkit.revise.rrr import BATCH

EPSILON = 1e-6
PIXELS = (1, 2, 3)


def scaled(maps: Tensor) -> Tensor:
    """ê = |e| / (max |e| + ε): (N, C, h, w) -> (N, 1, h, w), from 0 to 1."""
    size = maps.abs().sum(dim=1, keepdim=True)
    return size / (size.amax(dim=PIXELS, keepdim=True) + EPSILON)


@penalty(name="scaled squared")
def scaled_squared(maps: Tensor, wrong: Tensor) -> Tensor:
    """Σ (M ê)². Shrinking the whole map does not lower it. Source: RRR-G. Lesson 03."""
    return (wrong * scaled(maps)).square().sum(dim=PIXELS)


@penalty(mask="right")
def mismatch(maps: Tensor, right: Tensor) -> Tensor:
    """Σ (ê − R)²: the map should be 1 on all of the mask, and 0 elsewhere. Source: HINT. Lesson 03."""
    return (scaled(maps) - right).square().sum(dim=PIXELS)


@penalty(mask="right")
def energy(maps: Tensor, right: Tensor) -> Tensor:
    """1 − Σ R ê / Σ ê: the map should stay inside the mask, and need not fill it. Source: Energy. Lesson 03."""
    size = scaled(maps)
    return 1 - (right * size).sum(dim=PIXELS) / (size.sum(dim=PIXELS) + EPSILON)


class OnGradCAM(Loss):
    penalty: Penalty

    def __init__(
        self,
        strength: float | None = None,
        *,
        layer: str | None = None,
        constant_weights: bool = False,
        signed: bool = False,
        layout: str | None = None,
        nearest: bool = False,
        predicted: bool = False,
        bilinear: bool = False,
        **options: Any,
    ) -> None:
        if not isinstance(layer, str | None):
            raise TypeError('Give the layer by its name, such as "conv1": training works on a copy of the model.')
        cam = gradcam.using(layer=layer, constant_weights=constant_weights, signed=signed)
        if layout:
            cam = cam.using(layout=layout)
        if nearest:  # the map is enlarged, so the mask is not shrunk
            cam = cam.using(nearest=True)
        if predicted:
            cam = cam.using(predicted=True)
        penalty = replace(self.penalty, shrink=partial(F.interpolate, mode="bilinear")) if bilinear else self.penalty
        super().__init__(cam, penalty, strength, name=self.name, **options)


class RRRG(OnGradCAM):
    """RRR on GradCAM: P = Σ (M Ĉ)², with the "ignore this" mask M shrunk to the size of the map.

    bilinear: shrink M by interpolation, as the code of Friedrich et al. does. That can lose marked pixels.
    `strength`, `balance` and `clip` set λ. The other arguments go to `xk.explain.gradcam`.

    Source: Schramowski et al. (2020). Lesson 03.
    """

    name = "RRR-G"
    penalty = scaled_squared
    default_balance = 64.0
    paper_strength: ClassVar = {"decoy_mnist": 1.0, "decoy_fashion_mnist": 1.0}

    def published_strength(self, task_name: str) -> float | None:
        # The authors' code, which has the signed map, sums over the batch. Ours takes the mean.
        strength = super().published_strength(task_name)
        return strength * BATCH if strength and self.explainer.options["signed"] else strength


class HINT(OnGradCAM):
    """Human Importance-aware Network Tuning: P = Σ (Ĉ − R)², where R is the "look here" mask. Arguments as `RRRG`.

    Source: Selvaraju et al. (2019), in the form that Friedrich et al. give it. Lesson 03.
    """

    name = "HINT"
    penalty = mismatch
    default_balance = 8.0
    # The paper's λ multiplies a mean over the 8×8 map; ours multiplies the sum.
    paper_strength: ClassVar = {"decoy_mnist": 1000 / 64, "decoy_fashion_mnist": 0.1 / 64}

    def published_strength(self, task_name: str) -> float | None:
        # That λ belongs to the signed map. With the ReLU it drives all maps to zero, and nothing is learned.
        strength = super().published_strength(task_name) if self.explainer.options["signed"] else None
        return strength * 8**2 / 28**2 if strength and self.explainer.options.get("nearest") else strength


class Energy(OnGradCAM):
    """P = 1 − Σ R C / Σ C: the share of the map that lies outside the "look here" mask R. Arguments as `RRRG`.

    Source: Rao et al. (2023); it is not in the typology. Lesson 03.
    """

    name = "Energy"
    penalty = energy
    default_balance = 8.0
