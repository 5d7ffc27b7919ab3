"""The background test: put each object on a real background of another class, and see how many are then missed."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from xilkit._engine.placing import placed
from xilkit._util.arrays import grown
from xilkit._util.randomness import generator
from xilkit._util.work import Work, drain
from xilkit.documents import as_images
from xilkit.metrics.paste import donors
from xilkit.metrics.predictions import predicting
from xilkit.obtain.feedback import Feedback
from xilkit.task import UNLABELLED, Split, Task

TESTED = 300  # images, at most


@dataclass(frozen=True, repr=False, eq=False)
class BackgroundTest:
    """Balanced accuracies in percent: as photographed (`before`), and on another class's background (`after`).

    control: on another background of the image's own class. If that is low too, the cutting is to blame.
    images:  those on another class's background, (n, C, H, W)
    """

    before: float
    after: float
    control: float
    images: Tensor

    def __repr__(self) -> str:
        return (
            f"balanced accuracy {self.before:.1f}% → {self.after:.1f}% on another class's background "
            f"({len(self.images)} images); another background of its own class gives {self.control:.1f}%"
        )


def background_test(
    model: Any, task: Task, feedback: Feedback | None = None, split: Split | None = None
) -> BackgroundTest:
    """The test images (or `split`), each with another one's background under its own shortcut mask.

    feedback: for a task without masks of its own. The test is then made on the painted training images, which flatters
              a model that has trained on them.

    It fills in a background in another way than `Swap`, so a model cannot pass by having learned Swap's seams.

    Source: ours, not the papers'; after the background challenge of Xiao et al. (2021). Lesson 11.
    """
    return drain(testing_backgrounds(model, task, feedback, task.test if split is None else split))


def testing_backgrounds(model: Any, task: Task, feedback: Feedback | None, split: Split) -> Work[BackgroundTest]:
    some = masked_examples(task, feedback, split)
    model, other, own = placed(model, some.x), moved(some, same_class=False), moved(some, same_class=True)
    accuracies = []
    for each in (some, other, own):
        accuracies.append((yield from predicting(model, each)).balanced_accuracy)
    before, after, control = accuracies
    return BackgroundTest(before, after, control, as_images(other.x))


def masked_examples(task: Task, feedback: Feedback | None, split: Split) -> Split:
    """Labelled images in memory, each with some background and some object."""
    if task.defaults.is_text:
        raise ValueError("A text has no background. Use the paste test.")
    some = split.at_most(TESTED) if feedback is None else donors(task, feedback, split)
    if some.shortcut is not None and len(some):
        masks = some.shortcut[:]
        usable = masks.flatten(1).any(dim=1) & ~masks.flatten(1).all(dim=1) & (some.y != UNLABELLED)
        if len(some.y[usable].unique()) > 1:
            return Split(some.x[:], some.y, masks)[usable]
    raise ValueError("The background test needs masks on the backgrounds of two classes. Pass them as feedback.")


def moved(some: Split, same_class: bool) -> Split:
    """Each image on a random donor's background. An image is its own donor only if there is no other."""
    assert some.shortcut is not None
    fits = (some.y[:, None] == some.y) == same_class
    chances = fits * (1 - 0.999999 * torch.eye(len(some)))
    chosen = torch.multinomial(chances, 1, generator=generator("backgrounds"))[:, 0].tolist()
    x, masks = as_images(some.x), some.shortcut[:]
    return Split(torch.stack([on_background(x[i], masks[i], x[j], masks[j]) for i, j in enumerate(chosen)]), some.y)


def on_background(x: Tensor, mask: Tensor, donor: Tensor, donor_mask: Tensor) -> Tensor:
    """Images (C, H, W), and the masks of their backgrounds (1, H, W) -> x's object on the donor's background.

    Where the donor's object was, the nearest pixel of its background stands in. Pixels on an outline mix both colours,
    so they count as neither the object nor the donor's background.
    """
    from scipy import ndimage

    pure = ~grown(~donor_mask)
    hole = ~(pure if pure.any() else donor_mask)[0].numpy()
    rows, columns = torch.from_numpy(ndimage.distance_transform_edt(hole, return_distances=False, return_indices=True))
    return torch.where(grown(mask), donor[:, rows, columns], x)
