"""How long, how fast and in which batches to train."""

from dataclasses import dataclass

from xilkit.checks import number, one_of, whole_number

DECAY_SHARE = 0.3


@dataclass(frozen=True)
class Preset:
    """Settings for Adam. Change one with `dataclasses.replace`.

    steps, epochs: the default length, in one of the two units
    decay:         lower the learning rate linearly to 0, over the last 30% of the steps
    annotated:     up to this many annotated images join every batch, since five masks among 10,000 images
                   would hardly ever be drawn. With 0, a batch's penalty is on the ones that it happens to hold.
    published:     use the paper's λ where it has one and the strategy sets none
    """

    learning_rate: float = 5e-3
    batch_size: int = 64
    steps: int | None = 500
    epochs: int | None = None
    decay: bool = True
    annotated: int = 16
    published: bool = False

    def __post_init__(self) -> None:
        number("learning_rate", self.learning_rate)
        whole_number("batch_size", self.batch_size, 1)
        whole_number("annotated", self.annotated)
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("A preset needs steps or epochs, and None for the other.")

    def rate_at(self, progress: float) -> float:
        """The learning rate when this share of the steps is done."""
        return self.learning_rate * (min(1, (1 - progress) / DECAY_SHARE) if self.decay else 1)


PRESETS = {
    "lesson": Preset(),
    "paper": Preset(1e-3, 256, steps=None, epochs=50, decay=False, annotated=0, published=True),
}


def as_preset(preset: str | Preset) -> Preset:
    return preset if isinstance(preset, Preset) else PRESETS[one_of("preset", preset, PRESETS)]
