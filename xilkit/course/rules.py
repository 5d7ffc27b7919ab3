"""Who gets the points. The student's trial and the instructor's replay both end here."""

from dataclasses import dataclass

from torch import Tensor

from xilkit._util.arrays import grown
from xilkit.course.assignments import Assignment
from xilkit.datasets.shortcuts import PAINTABLE

AIMED = 60  # percent of the painted pixels
TOLERANCE = 2  # pixels, on an image of 28


@dataclass(frozen=True, repr=False)
class Grade:
    """What a hand-in earns. `diagnosis` is None in a trial, if the instructor keeps that point secret.

    aim: the share of the "ignore this" pixels that lie on the mark or close by, in percent
    """

    diagnosis: float | None
    repair: float
    most: float
    masks: int
    aim: float
    before: float
    after: float
    why: str  # about the repair point
    message: str = ""  # the run's

    @property
    def points(self) -> float:
        return (self.diagnosis or 0) + self.repair

    def __repr__(self) -> str:
        diagnosis = "not shown, and taken to be right" if self.diagnosis is None else f"{self.diagnosis:g}"
        total = f"{self.points:g} of {self.most:g} points{', without the diagnosis' if self.diagnosis is None else ''}."
        return f"{total}\nDiagnosis: {diagnosis}.\nRepair: {self.repair:g}. {self.why} {self.message}".strip()


def in_words(assignment: Assignment) -> str:
    """As Markdown."""
    points, kinds = assignment.points, assignment.kinds
    lines = [
        f"**Diagnosis, worth {points.diagnosis:g}.** Name the kind: {', '.join(f'`{kind}`' for kind in kinds)}.",
        "",
        f"**Repair, worth {points.repair:g}.** Your run is repeated from your masks, and needs all of these:",
        "",
        f"- at least {assignment.threshold:g}% on the test images;",
        f"- masks on at most {assignment.budget} images;",
        f'- at least {AIMED}% of your "ignore this" pixels on the mark, or within {TOLERANCE} pixels of it.',
        "",
    ]
    if "none" in kinds:
        lines.append("For `none`, name it, and paint the innocent mark: that shows that you found and tested it.")
    if "tint" in kinds:
        lines.append("For `tint`, name it, and reach the accuracy by any strategy. It needs no masks.")
    return "\n".join(lines).strip()


def aim(painted: Tensor, true: Tensor, anywhere: Tensor) -> float:
    """painted and true bool (n, 1, H, W). `anywhere` (1, H, W) stands in for an image that lacks the mark."""
    if not painted.any():
        return 0.0
    true = true | (anywhere & ~true.any(dim=(2, 3), keepdim=True))
    reach = round(TOLERANCE * max(1, min(true.shape[2:]) / 28))
    near = grown(true, reach)
    return 100 * int((painted & near).sum()) / int(painted.sum())


def fault(threshold: float, needs_name: bool, is_named: bool, aim: float | None, after: float) -> str:
    """Why the repair point is not earned, or nothing. `aim` is None where no mask is needed."""
    if after < threshold:
        return f"The run reaches {after:.1f}% on the test images, and needs {threshold:g}%."
    if aim == 0:
        return 'None of your "ignore this" masks is on the mark.'
    if aim is not None and aim < AIMED:
        return f"Only {aim:.0f}% of what you painted is on the mark or close by, and {AIMED}% must be."
    return "This case also needs the right kind." if needs_name and not is_named else ""


def earned_in_version_1(kind: str, is_named: bool, masks: int, after: float) -> bool:
    return bool(masks) and after >= 90 if kind in PAINTABLE else is_named and not masks
