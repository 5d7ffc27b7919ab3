"""How long, how fast and in which batches to train."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from xilkit._engine.optimiser import Optimiser
from xilkit._util.checks import number, one_of, whole_number
from xilkit.kinds import Kind

MUON_WEIGHTS = 300_000


@dataclass(frozen=True)
class Preset:
    """The length of a run and its optimiser, and never a part of its loss. Change one with `dataclasses.replace`.

    steps, epochs: the default length, in one of the two units
    decay:         lower the learning rate linearly to 0, over the last `decay_share` of the steps
    annotated:     up to this many annotated images join every batch, since five masks among 10,000 images
                   would hardly ever be drawn. With 0, a batch's penalty is on the ones that it happens to hold.
    class_weights: weigh each class by the inverse of its frequency, so that a rare one counts as much
    momentum:      use SGD with this momentum, in place of Adam
    muon:          train the inner layers by Muon, with steps of this size; Adam then has the rest
    """

    learning_rate: float = 5e-3
    batch_size: int = 64
    steps: int | None = 500
    epochs: int | None = None
    decay: bool = True
    annotated: int = 16
    class_weights: bool = False
    momentum: float | None = None
    muon: float | None = None
    decay_share: float = 0.3

    def __post_init__(self) -> None:
        number("learning_rate", self.learning_rate)
        whole_number("batch_size", self.batch_size, 1)
        whole_number("annotated", self.annotated)
        number("momentum", self.momentum or 0, most=1)
        number("muon", self.muon or 0)
        if not number("decay_share", self.decay_share, most=1):
            raise ValueError("decay_share must be above 0. For a constant learning rate, pass decay=False.")
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("A preset needs steps or epochs, and None for the other.")

    def gentler_if_large(self, weights: list[nn.Parameter]) -> "Preset":
        """A large network is probably pretrained, and Muon's long steps would undo that."""
        if self.muon and sum(map(torch.numel, weights)) > MUON_WEIGHTS:
            return replace(self, muon=None, learning_rate=min(self.learning_rate, 1e-3))
        return self

    def optimizer(self, model: nn.Module, weights: list[Tensor]) -> Optimiser:
        if not (self.muon and self.learning_rate):
            return Optimiser(weights, self.momentum)
        layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
        return Optimiser(weights, by_muon=[layer.weight for layer in layers[:-1]], ratio=self.muon / self.learning_rate)


def as_preset(preset: str | Preset, kind: Kind, changes: Sequence[Mapping[str, Any]] = ()) -> Preset:
    """A name means other settings for each kind of task.

    changes: what each part of a strategy changes in "quick". Where the parts differ, the largest value serves them all.
    """
    if isinstance(preset, Preset):
        return preset
    usual = Preset(**kind.presets[one_of("preset", preset, kind.presets)])
    wanted = [vars(usual) | dict(each) for each in changes if preset == "quick"]
    return replace(usual, **{name: max(each[name] for each in wanted) for name in set().union(*changes) if wanted})
