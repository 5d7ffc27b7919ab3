"""The five experiments of Friedrich et al., each as the runs that it needs for one method, data set and seed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from xilkit.experiments.settings import AUTHORS, BASELINES, Settings
from xilkit.revise.catalogue import PUBLISHED

METHODS = (*BASELINES, *PUBLISHED, "Transplant")
SIGMOID = "CDEP (sigmoid)"  # the authors' form, as a method of its own
QUALITIES = ("correct", "incomplete", "arbitrary", "empty")
MASKS = {"lesson": (5, 100, None), "paper": (25, 50, 100, 200, 400, 800, 1600, 5000, 10_000)}
STRENGTHS = {"lesson": [10.0**power for power in range(-2, 7, 4)], "paper": [10.0**power for power in range(-2, 7)]}
SEEDS = {"lesson": (0, 1, 2, 3, 4), "paper": (1, 10, 100, 1000, 10_000)}

Runs = Iterator[tuple[Any, Settings]]  # each with its value of the variable


@dataclass(frozen=True)
class Experiment:
    title: str
    variable: str | None
    methods: tuple[str, ...]
    runs: Callable[[Settings], Runs]
    # With the lesson preset. The experiments with a variable have hundreds of runs, so each is shorter.
    seeds: int = 3
    steps: int = 250


def base(preset: str, dataset: str, method: str, seed: int, length: int | None) -> Settings:
    """The paper's preset has each method in its authors' form, since the published λ belongs to that."""
    options = AUTHORS.get(method, {}) if preset == "paper" else {}
    if method == SIGMOID:
        method, options = "CDEP", AUTHORS["CDEP"]
    return Settings(preset, dataset, method, seed, tuple(options.items()), length=length)


def _main(run: Settings) -> Runs:
    yield None, run


def _robustness(run: Settings) -> Runs:
    for quality in QUALITIES:
        yield quality, run if run.method == "Vanilla" else replace(run, quality=quality)


def _efficiency(run: Settings) -> Runs:
    for masks in MASKS[run.preset]:
        yield masks or 10_000, run if run.method == "Vanilla" else replace(run, masks=masks)


def _switch(run: Settings) -> Runs:
    yield None, replace(run, late=True)


def _strength(run: Settings) -> Runs:
    for strength in STRENGTHS[run.preset]:
        has_one = run.method not in ("Vanilla", "CE")  # these two stand in the table as flat lines
        yield strength, replace(run, options=(*run.options, ("strength", strength))) if has_one else run


EXPERIMENTS = {
    "main": Experiment("Accuracy and wr", None, METHODS, _main, seeds=5, steps=500),
    "robustness": Experiment("Feedback robustness", "quality", (*METHODS[1:], SIGMOID), _robustness),
    "efficiency": Experiment("Interaction efficiency", "masks", METHODS[1:], _efficiency),
    "switch": Experiment("Switching feedback on late", None, METHODS[1:], _switch),
    "strength": Experiment("The λ sweep", "strength", METHODS[1:], _strength),
}
