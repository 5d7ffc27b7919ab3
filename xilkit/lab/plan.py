"""What the learner has chosen under Revise, and the trainers for that run and for its control."""

from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from xilkit._util.checks import one_of, whole_number
from xilkit.lab.menu import LABELS_ONLY, Menu, as_strength
from xilkit.obtain.feedback import Feedback
from xilkit.revise import Invariance, Refit, Strategy
from xilkit.revise.strategy import parts_of
from xilkit.task import Task
from xilkit.training import Trainer
from xilkit.training.presets import Preset, as_preset

STARTS = {"model": "the starting model", "scratch": "scratch"}
PRESETS = ("quick", "lesson")
REFIT = "refit"  # the optimiser of a run without gradient steps


@dataclass(frozen=True, kw_only=True)
class Plan:
    strategy: Strategy | None
    terms: list[str]  # its names in the menu; none if it was passed from Python
    strength: float | None
    vary: bool
    start: str
    preset: str
    steps: int
    settings: Preset

    @classmethod
    def of(
        cls, feedback: Feedback, menu: Menu, chosen: Any, strength: Any, start: str, steps: Any, preset: str, vary: bool
    ) -> "Plan":
        """From what was typed. `chosen` is a list of the menu's names, or a Strategy."""
        terms = chosen if isinstance(chosen, list) else []
        if LABELS_ONLY in terms and len(terms) > 1:
            raise ValueError(f'"{LABELS_ONLY}" leaves out your masks, so nothing can be added to it.')
        strategy = menu.strategy(terms, strength, vary) if isinstance(chosen, list) else chosen
        if not isinstance(strategy, Strategy | None):
            raise TypeError(f"Expected a strategy such as xk.revise.RRR(), with its brackets, not {strategy!r}.")
        changes = [part.preset_changes(feedback) for part in parts_of(strategy)]
        settings = as_preset(one_of("preset", preset, PRESETS), feedback.task.kind, changes)
        if steps is None or not str(steps).strip():
            steps = menu.steps if preset == "lesson" else settings.steps
        steps = whole_number("Steps", int(steps) if str(steps).strip().isdecimal() else steps, 1, 1_000_000)
        if strategy and all(part.update == "weights" for part in strategy.parts):
            steps = 0
        return cls(
            strategy=strategy,
            terms=terms,
            strength=as_strength(strength),
            vary=not feedback.task.kind.is_text and any(getattr(part, "vary", False) for part in parts_of(strategy)),
            start=one_of("start", start, STARTS),
            preset=preset,
            steps=steps,
            settings=settings,
        )

    def usable(self, feedback: Feedback) -> Feedback:
        """A copy of what this run learns from, or an error in the Lab's own words."""
        if self.strategy is None:
            feedback = feedback.without_masks()
            if not feedback:
                raise ValueError("No label has been corrected. Change one under More, or choose a strategy for masks.")
        with_masks = [part for part in parts_of(self.strategy) if part.mask != "none"]
        for part in with_masks:
            if not feedback.masked(part.mask):
                what, ink = ("ignore", "Ignore this") if part.mask == "wrong" else ("look at", "Look here")
                raise ValueError(f'Paint what the model should {what} first: {part.name} needs the "{ink}" ink.')
        return feedback.copy() if with_masks else feedback.without_masks()

    @property
    def optimiser(self) -> str:
        """Strategies whose settings differ only where feedback is concerned share a control."""
        if self.preset == "lesson" or not self.steps:
            return "" if self.steps else REFIT
        settings = vars(replace(self.settings, steps=1, annotated=0))
        return ", ".join(f"{name} {value}" for name, value in settings.items() if value)

    @property
    def changes(self) -> list[Invariance]:
        return [part for part in parts_of(self.strategy) if isinstance(part, Invariance)]

    def trainer(self, model: nn.Module, feedback: Feedback, seed: int) -> Trainer:
        return Trainer(model, feedback.task, feedback, self.strategy, seed=seed, steps=self.steps, preset=self.preset)

    def control_trainer(self, model: nn.Module, task: Task, seed: int) -> Trainer:
        """The same with no feedback. With no steps, it is Refit's control."""
        settings = self.settings.gentler_if_large([weight for weight in model.parameters() if weight.requires_grad])
        return Trainer(
            model, task, None, None if self.steps else Refit(0), seed=seed, steps=self.steps, preset=settings
        )
