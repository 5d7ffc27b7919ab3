"""A correction with its image and its class as numbers, as hand-ins and Lab files of version 1 hold it."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeInt
from torch import Tensor

from xilkit._util.checks import whole_number
from xilkit._util.stored import Fields
from xilkit.obtain.feedback import Correction

Mask = TypeVar("Mask")


class StoredCorrection(Fields, Generic[Mask]):
    """A mask is a row of masks.npy in a Lab file, and text in a hand-in."""

    index: NonNegativeInt
    label: int | None
    certainty: float = Field(ge=0, le=1)
    simulated: Annotated[bool, BeforeValidator(bool)]
    wrong: Mask | None
    right: Mask | None

    def restore(self, unpack: Callable[[Mask], Tensor], classes: int) -> Correction:
        wrong, right = (None if mask is None else unpack(mask) for mask in (self.wrong, self.right))
        label = None if self.label is None else whole_number("label", self.label, 0, classes - 1)
        return Correction(wrong, right, label, self.certainty, self.simulated)


def stored_correction(index: int, correction: Correction, pack: Callable[[Tensor], Any]) -> dict[str, Any]:
    wrong, right = (None if mask is None else pack(mask) for mask in (correction.wrong, correction.right))
    plain = {"label": correction.label, "certainty": correction.certainty, "simulated": correction.simulated}
    return {"index": index, **plain, "wrong": wrong, "right": right}
