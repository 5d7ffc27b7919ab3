"""What the Lab offers by name: the library's own parts, and whatever the learner brings."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from xilkit import explain, revise, select
from xilkit._util.checks import number, one_of
from xilkit.explain.base import as_explainers
from xilkit.revise.catalogue import STRATEGIES
from xilkit.revise.loss import LossStrategy
from xilkit.revise.strategy import Strategy, sum_of
from xilkit.task import Task

SELECTORS: dict[str, select.Selector] = {
    "random": select.random,
    "uncertain": select.uncertain,
    "clusters": select.clusters,
}
PENALTIES = (revise.squared, revise.scaled_squared, revise.mismatch, revise.energy)
LABELS_ONLY = "labels only"
ADVICE = {
    LABELS_ONLY: "Trains on the labels that you corrected, and leaves out your masks.",
    "Transplant": "Pastes what you marked onto other examples; the answer must not change.",
    "RRR": "Penalises the input gradient where you marked.",
    "RRR-G": "Penalises GradCAM where you marked.",
    "RBR": "Penalises influence × gradient where you marked. The slowest.",
    "CDEP": "Penalises the part of the logits that comes from where you marked.",
    "HINT": 'Rewards GradCAM for filling your "look here" masks.',
    "CE": "Adds copies of your examples, with what you marked changed or left out.",
    "Rationales": 'Teaches the model to weigh sentences like your "look here" ones.',
    "Energy": 'Rewards GradCAM for staying inside your "look here" masks.',
}


class Menu:
    def __init__(
        self, task: Task, explainers: Iterable[Any], penalties: Iterable[Any], strategies: Iterable[Strategy]
    ) -> None:
        defaults = task.defaults
        self.steps = defaults.lab_steps
        self.scored = as_explainers(dict.fromkeys([*explain.named(*defaults.explainers), *explainers]))
        shown = as_explainers(dict.fromkeys([*self.scored, *explain.named(*defaults.lab_explainers)]))
        self.explainers = {explainer.name: explainer for explainer in shown}
        known: dict[str, Callable[[], Strategy]] = {**STRATEGIES, "Rationales": revise.Rationales}
        self.named = {name: known[name] for name in defaults.lab_strategies}
        if task.train.shortcut is not None:  # the first is the default
            self.named = {"Transplant": known["Transplant"]} | self.named
        for strategy in strategies:
            if not isinstance(strategy, Strategy):
                raise TypeError(f"Expected a strategy such as xk.revise.RRR(), with its brackets, not {strategy!r}.")
            name = strategy.name
            while name in self.named:
                name += " (yours)"
            self.named[name] = partial(copy.copy, strategy)
        self.pairs: dict[str, Callable[[], Strategy]] = {
            f"{explainer.name} × {penalty.name}": partial(revise.Loss, explainer, penalty)
            for explainer in shown
            for penalty in map(revise.penalty, (*PENALTIES, *penalties))
        }

    def strategy(self, names: Iterable[str], strength: float | str | None = None) -> Strategy | None:
        """The sum of the named strategies, or None for labels only. A strength fixes λ for each of their loss terms."""
        makers = self.named | self.pairs
        names = [name for name in names if name != LABELS_ONLY]
        if not names:
            return None
        parts = [copy.copy(part) for name in names for part in makers[one_of("strategy", name, makers)]().parts]
        if isinstance(strength, str):
            strength = None if strength.strip().lower() in ("", "auto") else strength
        if strength is not None:
            terms = [part for part in parts if isinstance(part, LossStrategy)]
            if not terms:
                raise ValueError(f"{parts[0].name} changes the data and has no λ. Leave the strength empty.")
            for term in terms:
                term.strength = number("The strength λ (such as 0.5 or 1e3)", strength)
        return sum_of(parts)
