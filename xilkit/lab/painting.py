"""Edits to feedback, one stroke at a time, with undo."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import torch

from xilkit._util.checks import one_of
from xilkit.documents import as_images
from xilkit.kinds import SMALL_IMAGES
from xilkit.lab.guessing import Guessing
from xilkit.lab.ledger import says_nothing
from xilkit.obtain.feedback import KINDS, Correction, Feedback
from xilkit.obtain.regions import background_around, flat_boxes, patch_at, region_at


class Painting:
    def __init__(self, feedback: Feedback) -> None:
        self.feedback, self.guessing = feedback, Guessing(feedback)
        self.history: deque[Callable[[], int | None]] = deque(maxlen=500)  # each takes one change back

    def stroke(self, index: int, ink: str, pixels: Iterable[int]) -> None:
        """`ink` is "wrong", "right" or "erase", and covers any other. A pixel is row × width + column."""
        one_of("ink", ink, [*KINDS, "erase"])
        _, height, width = self.feedback.task.shape
        places = torch.tensor(list(pixels), dtype=torch.long)
        if ((places < 0) | (places >= height * width)).any():
            raise ValueError(f"A stroke must stay inside the image's {height}×{width} pixels.")
        stroke = torch.zeros(height * width, dtype=torch.bool).index_fill(0, places, True).view(1, height, width)
        old, masks = self.guessing.shown(index), {}
        for kind in KINDS:
            mask = torch.zeros_like(stroke) if getattr(old, kind) is None else getattr(old, kind)
            mask = mask | stroke if kind == ink else mask & ~stroke
            masks[kind] = mask if mask.any() else None
        self._set(index, old, masks["wrong"], masks["right"])

    def _set(self, index: int, old: Correction, wrong: torch.Tensor | None, right: torch.Tensor | None) -> None:
        # A simulated mask that was touched up is still, in part, not the learner's. A guess that they have checked is.
        simulated = old.simulated and not old.guessed and any(getattr(old, kind) is not None for kind in KINDS)
        if wrong is None:
            self.guessing.reject(index)
        self.change({index: replace(old, wrong=wrong, right=right, simulated=simulated, guessed=False)})

    def around(self, index: int, row: int, column: int, dragged: list[int]) -> None:
        """Ignore all but the object under a click. A further click or a drag adds to it; a guess is replaced."""
        old = self.guessing.shown(index)
        mask = background_around(as_images(self.feedback.task.train.x[index]), row, column)
        mask.view(-1)[[pixel for pixel in dragged if 0 <= pixel < mask.numel()]] = False
        if old.wrong is not None and not old.guessed and old.wrong.float().mean() > 0.1:
            mask &= old.wrong
        if old.right is not None:
            mask &= ~old.right
        self._set(index, old, mask if mask.any() else None, old.right)

    def take_the_rest(self, index: int) -> None:
        """What is marked, in either ink, is the object: ignore all else."""
        old = self.guessing.shown(index)
        marked = [mask for mask in (old.wrong, old.right) if mask is not None]
        if not marked:
            raise ValueError("Mark the object first, with any tool. This then takes the rest of the picture.")
        rest = ~torch.stack(marked).any(dim=0)
        self._set(index, old, rest if rest.any() else None, old.right)

    def accept(self, index: int) -> None:
        old = self.guessing.shown(index)
        if old.guessed:
            self._set(index, old, old.wrong, old.right)

    def drop_guesses(self) -> None:
        """Those that were accepted all at once, and the open ones."""
        self.guessing.forget()
        guessed = {index: each for index, each in self.feedback.items() if each.guessed}
        self.change({i: replace(each, wrong=None, simulated=False, guessed=False) for i, each in guessed.items()})

    def accept_all(self) -> None:
        if waiting := self.guessing.open:
            self.change({index: self.guessing.shown(index) for index in waiting})

    def fill(self, index: int, ink: str, row: int, column: int, reach: float) -> float:
        """Returns the share of the picture that it took."""
        region = region_at(as_images(self.feedback.task.train.x[index]), row, column, reach)
        self.stroke(index, ink, _pixels(region))
        return region.float().mean().item()

    def patch(self, index: int, ink: str, row: int, column: int, dragged: list[int]) -> None:
        """A click takes the whole patch under it. A drag takes its own pixels, and the patches that it meets."""
        task = self.feedback.task
        image, (_, height, width) = as_images(task.train.x[index]), task.shape
        if dragged and task.kind is SMALL_IMAGES:
            mask = flat_boxes(image, [divmod(pixel, width) for pixel in dragged if 0 <= pixel < height * width])
        else:
            mask = patch_at(image, row, column)
        self.stroke(index, ink, [*dragged, *_pixels(mask)])

    def change(self, corrections: Mapping[int, Correction | None]) -> None:
        """One step that can be undone. None removes an image's feedback."""
        before = {index: self.feedback.get(index) for index in corrections}
        self.apply(corrections)
        self.history.append(partial(self._go_back, before, {index: self.feedback.get(index) for index in before}))

    def undo(self) -> int | None:
        """Returns an image that it changed, if any."""
        return self.history.pop()() if self.history else None

    def _go_back(self, before: dict[int, Correction | None], after: dict[int, Correction | None]) -> int | None:
        """An image that another notebook has painted on since is left alone."""
        self.apply({index: before[index] for index in before if self.feedback.get(index) is after[index]})
        return next(iter(before), None)

    def apply(self, corrections: Mapping[int, Correction | None]) -> None:
        for index, correction in corrections.items():
            if correction is None or says_nothing(correction):
                self.feedback.remove(index)
            else:
                self.feedback.update({index: correction})


def covers(new: Correction | None, old: Correction) -> bool:
    """Whether `new` says all that `old` does."""
    if new is None or old.label not in (None, new.label):
        return False
    pairs = [(getattr(old, kind), getattr(new, kind)) for kind in KINDS if getattr(old, kind) is not None]
    return all(ours is not None and not (was & ~ours).any() for was, ours in pairs)


def _pixels(mask: torch.Tensor) -> list[int]:
    return mask.flatten().nonzero()[:, 0].tolist()
