"""Edits to feedback, one stroke at a time, with undo."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace

import torch

from xilkit._util.checks import one_of
from xilkit.documents import as_images
from xilkit.obtain.feedback import KINDS, Correction, Feedback
from xilkit.obtain.regions import region_at


class Painting:
    def __init__(self, feedback: Feedback) -> None:
        self.feedback = feedback
        self.history: deque[dict[int, Correction | None]] = deque(maxlen=500)

    def stroke(self, index: int, ink: str, pixels: Iterable[int]) -> None:
        """`ink` is "wrong", "right" or "erase", and covers any other. A pixel is row × width + column."""
        one_of("ink", ink, [*KINDS, "erase"])
        _, height, width = self.feedback.task.shape
        places = torch.tensor(list(pixels), dtype=torch.long)
        if ((places < 0) | (places >= height * width)).any():
            raise ValueError(f"A stroke must stay inside the image's {height}×{width} pixels.")
        stroke = torch.zeros(height * width, dtype=torch.bool).index_fill(0, places, True).view(1, height, width)
        old, masks = self.feedback.get(index, Correction()), {}
        for kind in KINDS:
            mask = torch.zeros_like(stroke) if getattr(old, kind) is None else getattr(old, kind)
            mask = mask | stroke if kind == ink else mask & ~stroke
            masks[kind] = mask if mask.any() else None
        # A simulated mask that was touched up is still, in part, not the learner's.
        simulated = old.simulated and any(getattr(old, kind) is not None for kind in KINDS)
        self.change({index: replace(old, wrong=masks["wrong"], right=masks["right"], simulated=simulated)})

    def fill(self, index: int, ink: str, row: int, column: int, reach: float) -> None:
        region = region_at(as_images(self.feedback.task.train.x[index]), row, column, reach)
        self.stroke(index, ink, region.flatten().nonzero()[:, 0].tolist())

    def change(self, corrections: Mapping[int, Correction | None]) -> None:
        """One step that can be undone. None removes an image's feedback."""
        self.history.append({index: self.feedback.get(index) for index in corrections})
        self._apply(corrections)

    def undo(self) -> int | None:
        """Returns an image that it changed."""
        before = self.history.pop() if self.history else {}
        self._apply(before)
        return next(iter(before), None)

    def _apply(self, corrections: Mapping[int, Correction | None]) -> None:
        for index, c in corrections.items():
            if c is None or (c.wrong is None and c.right is None and c.label is None and c.certainty == 1):
                self.feedback.remove(index)
            else:
                self.feedback.update({index: c})
