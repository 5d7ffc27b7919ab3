"""How long, how fast and in which batches to train."""

from dataclasses import dataclass

from xilkit._util.checks import number, one_of, whole_number
from xilkit.defaults import Defaults

DECAY_SHARE = 0.3


@dataclass(frozen=True)
class Preset:
    """Settings for the optimiser. Change one with `dataclasses.replace`.

    steps, epochs: the default length, in one of the two units
    decay:         lower the learning rate linearly to 0, over the last 30% of the steps
    annotated:     up to this many annotated images join every batch, since five masks among 10,000 images
                   would hardly ever be drawn. With 0, a batch's penalty is on the ones that it happens to hold.
    published:     use the paper's λ where it has one and the strategy sets none
    class_weights: weigh each class by the inverse of its frequency, so that a rare one counts as much
    momentum:      use SGD with this momentum, in place of Adam
    """

    learning_rate: float = 5e-3
    batch_size: int = 64
    steps: int | None = 500
    epochs: int | None = None
    decay: bool = True
    annotated: int = 16
    published: bool = False
    class_weights: bool = False
    momentum: float | None = None

    def __post_init__(self) -> None:
        number("learning_rate", self.learning_rate)
        whole_number("batch_size", self.batch_size, 1)
        whole_number("annotated", self.annotated)
        number("momentum", self.momentum or 0, most=1)
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("A preset needs steps or epochs, and None for the other.")

    def rate_at(self, progress: float) -> float:
        """The learning rate when this share of the steps is done."""
        return self.learning_rate * (min(1, (1 - progress) / DECAY_SHARE) if self.decay else 1)


def as_preset(preset: str | Preset, defaults: Defaults) -> Preset:
    """A name means other settings for each kind of task: see defaults.py."""
    if isinstance(preset, Preset):
        return preset
    return Preset(**defaults.presets[one_of("preset", preset, defaults.presets)])
