"""A hand-in: one JSON file of masks, settings and answers. It holds no code and no weights."""

import base64
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import AfterValidator, Field, NonNegativeFloat
from torch import Tensor

from xilkit._util.files import PathLike, replacing
from xilkit._util.randomness import derive_seed
from xilkit._util.stored import StoredFile, damaged
from xilkit.lab.numbered import StoredCorrection, stored_correction
from xilkit.obtain.feedback import Correction

MAX_NOTES = 20_000
MAX_CORRECTIONS = 10_000  # a mystery has 5,000 images; describing the faults of many more would take gigabytes
Side = Annotated[int, Field(ge=1, le=1024)]
# JSON can hold half of a Unicode character, which could not be printed.
Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]


class PackedCorrection(StoredCorrection[str]):
    """Its masks are base64 of `numpy.packbits`."""


class HandIn(StoredFile):
    FORMAT, MAX_BYTES = "xilkit-hand-in", 1_000_000  # a real one has about 5,000 bytes
    VERSION = 2

    version: int = VERSION  # of the format, and so of the rules that it is graded by
    student: Text
    course: Text
    images: Text  # the task's fingerprint
    corrections: list[PackedCorrection] = Field(max_length=MAX_CORRECTIONS)
    strategy: Text
    strength: NonNegativeFloat | None
    kind: Text
    notes: Text
    exercises: dict[str, str]
    saved: NonNegativeFloat
    # Version 1 lacks these.
    assignment: Text = ""
    shape: tuple[Side, Side] = (28, 28)
    classes: int = Field(10, ge=1)

    def unpacked(self) -> dict[int, Correction]:
        return {each.index: each.restore(partial(_unpacked, self.shape), self.classes) for each in self.corrections}


def packed(corrections: Mapping[int, Correction]) -> list[PackedCorrection]:
    return [PackedCorrection(**stored_correction(index, each, _packed)) for index, each in sorted(corrections.items())]


def write(work: HandIn, folder: PathLike) -> Path:
    if len(work.notes) > MAX_NOTES:
        raise ValueError(f"The notes have {len(work.notes):,} characters, and the limit is {MAX_NOTES:,}.")
    content = work.encode()
    if len(content) > HandIn.MAX_BYTES:
        raise ValueError("The hand-in would be larger than the limit of 1 MB. Remove some corrected labels.")
    name = "".join(letter if letter.isalnum() or letter in "-@" else "_" for letter in work.student)[:50]
    if name != work.student:  # two ids must not share a file
        name += f"-{derive_seed(ascii(work.student)) % 16**6:06x}"
    path = Path(folder).expanduser() / f"{name}.hand-in.json"
    with replacing(path) as file:
        file.write(content)
    return path


def read(path: PathLike) -> HandIn:
    """A ValueError says what is wrong with it."""
    work = HandIn.parse(HandIn.bytes_of(path), "it")
    if work.version < 2 and work.assignment:
        raise damaged("it", "version 1 has no assignments")
    try:
        work.unpacked()
    except ValueError as error:
        raise damaged("it", f"a mask or label does not fit the images ({str(error)[:100]})") from None
    return work


def _packed(mask: Tensor) -> str:
    return base64.b64encode(np.packbits(mask.numpy()).tobytes()).decode()


def _unpacked(shape: tuple[int, int], text: str) -> Tensor:
    bits = np.frombuffer(base64.b64decode(text, validate=True), np.uint8)
    if len(bits) != math.ceil(math.prod(shape) / 8):
        raise ValueError(f"it does not have {shape[0]}×{shape[1]} pixels")
    return torch.from_numpy(np.unpackbits(bits, count=math.prod(shape)).reshape(1, *shape) > 0)
