"""A strategy changes the loss or the data. Strategies add up: `RRR() + HINT()`, `CE() + RRR()`."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from torch import Tensor

from xilkit._util.checks import number
from xilkit.explain.base import explainer as as_explainer
from xilkit.obtain.feedback import Feedback
from xilkit.revise.penalties import Penalty, penalty as as_penalty
from xilkit.revise.step import Step, TrainingData
from xilkit.training.presets import Preset


class Strategy:
    """Its attributes place it in the typology of Friedrich et al."""

    name: str
    explanation: str  # what the teacher's feedback corrects
    mask: str = "wrong"  # the kind of mask that it learns from: "wrong" or "right"
    update: str  # "penalty", "reward" or "dataset"
    reads: tuple[str, ...] = ("images",)  # and/or "text"
    to_pixels = True  # whether its explanation reaches back to the image, through any frozen layers

    @property
    def parts(self) -> tuple["Strategy", ...]:
        return (self,)

    def prepared(self, material: TrainingData) -> Self:
        """Called once for each run. A strategy that has something to work out returns a copy that holds it."""
        return self

    def __add__(self, other: "Strategy") -> "Strategy":
        return Sum(*self.parts, *other.parts) if isinstance(other, Strategy) else NotImplemented

    def __repr__(self) -> str:
        return f"<{self.name}>"


class Sum(Strategy):
    def __init__(self, *parts: Strategy) -> None:
        self._parts = parts
        self.name = " + ".join(part.name for part in parts)
        for attribute in ("explanation", "mask", "update"):
            setattr(self, attribute, " + ".join(dict.fromkeys(getattr(part, attribute) for part in parts)))

    @property
    def parts(self) -> tuple[Strategy, ...]:
        return self._parts


def usable(feedback: Feedback, strategy: Strategy | None) -> tuple[Feedback, Strategy | None]:
    """For a teacher who may have found nothing to paint: the parts that have no masks sit out."""
    parts = [part for part in (strategy.parts if strategy else ()) if feedback.masked(part.mask)]
    return (feedback, sum(parts[1:], start=parts[0])) if parts else (feedback.without_masks(), None)


class Augmentation(Strategy):
    """Adds examples to each batch."""

    update = "dataset"

    def examples(self, step: Step) -> tuple[Tensor, Tensor, Tensor]:
        """Images (E, C, H, W), their labels (E,) and their weights (E,)."""
        raise NotImplementedError


class LossStrategy(Strategy):
    """Adds λ P to the cross-entropy, with P the mean penalty of the examples that have feedback.

    strength: λ. By default it is set during training, so that this term's gradient is as long as the
              cross-entropy's.
    balance:  make it that many times as long instead
    clip:     scale λ P down to this value whenever it is larger; the gradient keeps its direction
    """

    default_balance = 1.0
    paper_strength: ClassVar[Mapping[str, float]] = {}  # by task; see docs/methods.md for the units

    def __init__(
        self, strength: float | None = None, *, balance: float | None = None, clip: float | None = None
    ) -> None:
        if strength is not None and balance is not None:
            raise ValueError("Give strength (a fixed λ) or balance (an automatic one), not both.")
        self.strength = None if strength is None else number("strength (λ)", strength)
        self.balance = None if balance is None else number("balance", balance)
        self.clip = None if clip is None else number("clip", clip)
        self.update = "penalty" if self.mask == "wrong" else "reward"

    def balance_on(self, kind: str) -> float:
        """For this kind of task."""
        return self.default_balance if self.balance is None else self.balance

    def published_strength(self, task_name: str) -> float | None:
        return self.paper_strength.get(task_name)

    def fixed_strength(self, preset: Preset, task_name: str) -> float | None:
        """λ, or None if it is automatic."""
        if self.strength is None and self.balance is None and preset.published:
            return self.published_strength(task_name)
        return self.strength

    def per_example(self, step: Step) -> Tensor:
        """(M,): the penalty of each annotated image."""
        raise NotImplementedError

    def value(self, step: Step) -> Tensor:
        """P. An image counts as much as its teacher was certain."""
        weight = step.marks.weight(self.mask)
        return (weight * self.per_example(step)).sum() / (weight > 0).sum().clamp(min=1)

    def applies(self, step: Step) -> bool:
        return len(step.marks) > 0

    def alone(self, step: Step) -> bool:
        """Whether this step goes without the cross-entropy."""
        return False

    def frozen(self, step: Step) -> list[Tensor]:
        """Weights that this step leaves as they are."""
        return []


class Loss(LossStrategy):
    """Any differentiable explainer with any penalty: `Loss(xk.explain.gradcam, xk.revise.energy)`."""

    def __init__(
        self,
        explainer: Callable[..., Tensor],
        penalty: Penalty | Callable[[Tensor, Tensor], Tensor],
        strength: float | None = None,
        *,
        name: str | None = None,
        **options: Any,
    ) -> None:
        self.explainer, self.penalty = as_explainer(explainer), as_penalty(penalty)
        if self.explainer.no_gradient:
            raise ValueError(
                f"No loss can be put on {self.explainer.name}: {self.explainer.no_gradient}. "
                "Look at it and paint, then revise with CE, Transplant or a loss on another explainer."
            )
        self.name = name or f"{self.explainer.name} × {self.penalty.name}"
        self.explanation, self.mask = self.explainer.name, self.penalty.mask
        self.reads = (self.explainer.reads,)
        super().__init__(strength, **options)

    def per_example(self, step: Step) -> Tensor:
        maps = self.explainer.attribute(step.trace)
        if not maps.requires_grad:
            raise ValueError(
                f"No loss can be put on {self.explainer.name}: its maps have no gradient. "
                "Build them with trace.gradient(), without detach(), no_grad() or NumPy."
            )
        if step.is_first and not step.reaches_weights(maps):
            raise ValueError(f"No loss can be put on {self.explainer.name}: its maps do not depend on the weights.")
        return self.penalty(maps, step.marks.mask(self.mask))
