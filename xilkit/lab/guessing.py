"""The masks that `spread` has guessed. They are offers, and become feedback only when the learner accepts them."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from xilkit.lab.strip import PAGE, Strip
from xilkit.obtain.feedback import Correction, Feedback
from xilkit.obtain.spreading import PATCH, Spread, painted_images


class Guessing:
    def __init__(self, feedback: Feedback) -> None:
        self.feedback = feedback
        self.job: Iterator[None] | None = None
        self.latest: Spread | None = None
        self._guesses: dict[int, Tensor] = {}
        self._rejected: set[int] = set()

    def begin(self, strip: Strip, seed: int) -> None:
        painted = self.feedback.copy()
        masks = painted.masks("wrong", painted.masked("wrong")[:20])
        if len(masks) and masks.float().mean() < PATCH:  # then a guess that was erased says "there is none here"
            for index in self._rejected.difference(painted.masked("wrong")):
                painted.add(index, wrong=torch.zeros_like(masks[0]))
        painted_images(painted.task, painted)  # so that too few masks are refused at once
        self.job = self._guess(painted, strip, seed)

    def _guess(self, painted: Feedback, strip: Strip, seed: int) -> Iterator[None]:
        found = Spread(painted.task, painted, seed)
        while found.waiting:
            yield
            found.guess_some()
        self.latest = found
        offered = {index: each for index, each in found.items() if each.guessed and index not in self._rejected}
        self._guesses = {index: each.wrong for index, each in offered.items() if each.wrong is not None}
        if found.doubt:
            strip.ask(found.least_sure(PAGE))

    @property
    def is_poor(self) -> bool:
        return self.latest is not None and self.latest.is_poor

    def is_open(self, index: int) -> bool:
        """Whether this image has a guess that is neither accepted nor painted over."""
        now = self.feedback.get(index, Correction())
        return index in self._guesses and (now.wrong is None or (now.guessed and now.wrong is not self._guesses[index]))

    @property
    def open(self) -> list[int]:
        return [index for index in self._guesses if self.is_open(index)]

    def shown(self, index: int) -> Correction:
        """The image's feedback, with its open guess."""
        now = self.feedback.get(index, Correction())
        if not self.is_open(index):
            return now
        guess = self._guesses[index]
        right = None if now.right is None else now.right & ~guess
        return replace(now, wrong=guess, right=right, simulated=True, guessed=True)

    @property
    def warning(self) -> str:
        if self.latest is None:
            return ""
        return self.latest.report if self.is_poor else self.latest.caveat

    def reject(self, index: int) -> None:
        """If this image shows a guess, offer none for it again."""
        if self.shown(index).guessed:
            self._rejected.add(index)
        self._guesses.pop(index, None)

    def forget(self) -> None:
        self.job, self.latest, self._guesses, self._rejected = None, None, {}, set()
