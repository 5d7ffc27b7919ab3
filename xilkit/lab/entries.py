"""A correction as a Lab file holds it: with its picture and its class by name, so that it outlives a change of task."""

import base64
import math
import zlib
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor

from xilkit._util.stored import Fields
from xilkit.lab.pictures import Picture
from xilkit.obtain.feedback import KINDS, Correction
from xilkit.task import Task

MAX_PIXELS = 64_000_000


class Entry(Fields):
    """`wrong` and `right` are masks of `shape`, as packed bits that are compressed and written in base64."""

    picture: Picture
    shape: tuple[PositiveInt, PositiveInt]
    is_text: bool
    wrong: str | None
    right: str | None
    label: str | None
    certainty: float = Field(ge=0, le=1)
    simulated: bool
    guessed: bool = False

    @model_validator(mode="after")
    def _is_not_huge(self) -> Self:
        if math.prod(self.shape) > MAX_PIXELS:
            raise ValueError(f"a mask has more than the limit of {MAX_PIXELS:,} pixels")
        return self

    @classmethod
    def of(cls, correction: Correction, picture: Picture, task: Task) -> "Entry":
        return cls(
            picture=picture,
            shape=task.shape[1:],
            is_text=task.kind.is_text,
            wrong=_packed(correction.wrong),
            right=_packed(correction.right),
            label=None if correction.label is None else str(task.classes[correction.label]),
            certainty=correction.certainty,
            simulated=correction.simulated,
            guessed=correction.guessed,
        )

    def correction(self, task: Task) -> Correction:
        """With masks of this task's size. A label that is none of its classes is left out."""
        wrong, right = _apart(*(self._mask(kind, task.shape[1:]) for kind in KINDS))
        classes = list(map(str, task.classes)) if self.label is not None else []
        label = classes.index(self.label) if self.label in classes else None
        return Correction(wrong, right, label, self.certainty, self.simulated, self.guessed)

    def joined(self, other: "Entry") -> "Entry":
        """For two Labs that changed one image without seeing each other: all that either has painted."""
        guess, painted = (self, other) if self.guessed else (other, self)
        if guess.guessed and not painted.guessed and painted.wrong:  # painting beats guessing
            return painted.joined(guess.model_copy(update={"wrong": None, "simulated": False, "guessed": False}))
        masks: list[Tensor | None] = []
        for kind in KINDS:
            ours, theirs = self._mask(kind, self.shape), other._mask(kind, self.shape)
            masks.append(theirs if ours is None else ours if theirs is None else ours | theirs)
        wrong, right = _apart(*masks)
        label = other.label if self.label is None else self.label
        sources = {"simulated": self.simulated or other.simulated, "guessed": self.guessed or other.guessed}
        both = {"wrong": _packed(wrong), "right": _packed(right), "label": label}
        return self.model_copy(update=both | sources)

    def _mask(self, kind: str, shape: tuple[int, int]) -> Tensor | None:
        """bool (1, *shape)"""
        text, pixels = getattr(self, kind), math.prod(self.shape)
        if text is None:
            return None
        packed = zlib.decompressobj().decompress(base64.b64decode(text), math.ceil(pixels / 8) + 1)
        if len(packed) != math.ceil(pixels / 8):
            raise ValueError("a mask does not have its stated size")
        mask = torch.from_numpy(np.unpackbits(np.frombuffer(packed, np.uint8))[:pixels] > 0).view(1, *self.shape)
        if self.shape == shape:
            return mask
        if self.is_text:  # the longest document has changed, and the sentences keep their places
            return F.pad(mask, (0, shape[1] - self.shape[1]))
        covered = F.interpolate(mask[None].float(), shape, mode="bilinear", antialias=True)[0]
        return covered > covered.max() / 2  # so that even a thin stroke remains


def _apart(wrong: Tensor | None, right: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    return wrong, right if wrong is None or right is None else right & ~wrong


def _packed(mask: Tensor | None) -> str | None:
    return None if mask is None else base64.b64encode(zlib.compress(np.packbits(mask.numpy()).tobytes())).decode()
