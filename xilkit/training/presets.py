"""How long, how fast and in which batches to train."""

from dataclasses import dataclass, replace

from xilkit._util.checks import number, one_of, whole_number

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


_PAPER = Preset(1e-3, 256, steps=None, epochs=50, decay=False, annotated=0, published=True)
# By the kind of task.
PRESETS = {
    "small": {"lesson": Preset(), "paper": _PAPER},
    "photo": {
        "lesson": Preset(1e-3, 24, steps=100, annotated=4, class_weights=True),
        "paper": replace(_PAPER, batch_size=16, class_weights=True, momentum=0.9),
    },
    "text": {"lesson": Preset(3e-3, 16, steps=300, annotated=2)},
}


def as_preset(preset: str | Preset, kind: str) -> Preset:
    return preset if isinstance(preset, Preset) else PRESETS[kind][one_of("preset", preset, PRESETS[kind])]
