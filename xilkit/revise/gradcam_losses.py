"""Losses on GradCAM. `layer`, `constant_weights` and `signed` are options of `xk.explain.gradcam`."""

from typing import Any, ClassVar

from xilkit.explain import gradcam
from xilkit.revise.base import Loss
from xilkit.revise.penalties import Penalty, energy, mismatch, scaled_squared


class OnGradCAM(Loss):
    penalty: Penalty

    def __init__(
        self,
        strength: float | None = None,
        *,
        layer: str | None = None,
        constant_weights: bool = False,
        signed: bool = False,
        **options: Any,
    ) -> None:
        if not isinstance(layer, str | None):
            raise TypeError('Give the layer by its name, such as "conv1": training works on a copy of the model.')
        cam = gradcam.using(layer=layer, constant_weights=constant_weights, signed=signed)
        super().__init__(cam, self.penalty, strength, name=self.name, **options)
        self.to_pixels = layer is not None


class RRRG(OnGradCAM):
    """RRR on GradCAM (Schramowski et al., 2020): P = Σ (M Ĉ)²."""

    name, penalty = "RRR-G", scaled_squared
    default_balance = 64.0
    paper_strength: ClassVar = {"decoy_mnist": 1.0, "decoy_fashion_mnist": 1.0}


class HINT(OnGradCAM):
    """Human Importance-aware Network Tuning (Selvaraju et al., 2019), as in the typology: P = Σ (Ĉ − R)²."""

    name, penalty = "HINT", mismatch
    default_balance = 8.0
    # The paper's λ multiplies a mean over the 8×8 map; ours multiplies the sum.
    paper_strength: ClassVar = {"decoy_mnist": 1000 / 64, "decoy_fashion_mnist": 0.1 / 64}

    def published_strength(self, task_name: str) -> float | None:
        # That λ belongs to the signed map. With the ReLU it drives all maps to zero, and nothing is learned.
        return super().published_strength(task_name) if self.explainer.options["signed"] else None


class Energy(OnGradCAM):
    """The energy loss (Rao et al., 2023): P = 1 − Σ R C / Σ C."""

    name, penalty = "Energy", energy
    default_balance = 8.0
