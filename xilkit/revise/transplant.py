"""Transplant: copy-paste augmentation with a consistency loss. It is not in the papers."""

from typing import Any, ClassVar

from torch import Tensor

from xilkit import carry
from xilkit._util.checks import whole_number
from xilkit.carry import Marked
from xilkit.documents import Batch
from xilkit.revise.step import Step, TrainingData
from xilkit.revise.strategy import Strategy


class Transplant(Strategy):
    """Copy-paste augmentation with a consistency loss: pasting what is marked onto an example must not move its logits.

    Let x be any example, x′ the same with a marked patch pasted on, and z the logits. The penalty is
    P = ‖z(x′) − z(x)‖² + the cross-entropy of x′. The first term asks that the patch changes nothing. The second keeps
    the model from achieving that by giving every example the same logits.

    vary:   shade, grow and mirror each patch first, so that the model also unlearns forms that you did not paint
    copies: how many examples of each batch get a patch
    `strength`, `balance` and `clip` set λ, the weight of P in the loss; see `Strategy`.

    Source: copy-paste augmentation and logit pairing. It is not in the two papers. Lesson 04.
    """

    title, order = "copy and paste", 1
    about = (
        "It pastes what you marked onto all classes, so that this part gives no class away. "
        "It is an extra, beside the published methods in this menu."
    )
    reads = ("images", "tables", "text")
    draws_masks = True
    tuned: ClassVar = {
        "small": {"strength": 0.09, "copies": 12},
        "leaves": {"strength": 0.07, "copies": 12},
        "photo": {"strength": 2.0, "copies": 12},
        "text": {"strength": 2.0, "copies": 8},
        "table": {"strength": 5.0},
    }
    training: ClassVar = {
        "small": {"steps": 150, "batch_size": 80, "annotated": 1, "muon": 0.14},
        "photo": {"steps": 100, "annotated": 1},
        "table": {"steps": 400, "annotated": 1},
    }

    def __init__(
        self, strength: float | None = None, *, vary: bool = True, copies: int | None = None, **options: Any
    ) -> None:
        super().__init__(strength, **options)
        self.vary, self.copies = bool(vary), None if copies is None else whole_number("copies", copies, 1)

    def penalty(self, step: Step) -> Tensor:
        some = slice(self.copies)
        pasted, certainty = with_patches(step.x[some], step.data, self.vary)
        logits = step.model(pasted)
        moved = (logits - step.logits[some]).square().sum(dim=1)
        return (certainty * moved).mean() + certainty.mean() * step.cross_entropy(logits, step.y[some], certainty)


def with_patches(x: Batch, data: TrainingData, vary: bool) -> tuple[Batch, Tensor]:
    """x′ for each of x (N, C, H, W), and its teacher's certainty (N,)."""
    donors, certainty = data.donors(len(x))
    if vary:
        donors = Marked(*data.kind.varied(*donors))
    return carry.patch(Marked(x), donors), certainty
