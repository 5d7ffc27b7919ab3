"""The experiments of Friedrich et al., each as the runs that it needs."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from xilkit._util.devices import one_thread
from xilkit.datasets import decoy_mnist
from xilkit.experiments import authors
from xilkit.experiments.settings import BASELINES, DATASETS, ISIC, STRATEGIES, Settings
from xilkit.models import lesson_cnn
from xilkit.obtain import oracle
from xilkit.revise import Strategy
from xilkit.revise.strategy import parts_of
from xilkit.training import train

METHODS = (*BASELINES, *STRATEGIES)
SIGMOID = "CDEP (sigmoid)"  # the authors' form, as a method of its own
CONTROL = "No feedback"  # as many further steps as a revision has
STICKERS = 10
QUALITIES = ("correct", "incomplete", "arbitrary", "empty")
MASKS = {"lesson": (1, 2, 5, 20, 100, 1000, None), "paper": (25, 50, 100, 200, 400, 800, 1600, 5000, 10_000)}
# λ is 10 to these powers. The lesson's pixels run to 1, not 255, so its useful λ begin lower than the paper's.
POWERS = {"lesson": (-4, -3, -2, -1, 0, 1, 2, 4, 6), "paper": range(-2, 7)}
SEEDS = {"lesson": (0, 1, 2, 3, 4), "paper": (1, 10, 100, 1000, 10_000)}


@dataclass(frozen=True)
class Experiment:
    title: str
    variable: str | None
    methods: tuple[str, ...] = METHODS[1:]
    # With the lesson preset. The experiments with a variable have hundreds of runs, so each is shorter.
    seeds: int = 3
    steps: int | None = 250  # None: the preset's own
    datasets: tuple[str, ...] = tuple(DATASETS)
    explained: bool = False  # whether its maps are scored


EXPERIMENTS = {
    "main": Experiment("Accuracy and wr", None, METHODS, seeds=5, steps=None, explained=True),
    "robustness": Experiment("Feedback robustness", "quality", (*METHODS[1:], SIGMOID)),
    "efficiency": Experiment("Interaction efficiency", "masks"),
    "switch": Experiment("Switching feedback on late", None),
    "strength": Experiment("The λ sweep", "strength"),
    "isic": Experiment(
        "Skin lesions", None, ("Vanilla", CONTROL, *STRATEGIES), steps=None, datasets=(ISIC,), explained=True
    ),
}


class Entry(NamedTuple):
    """A run, under its name in the table and its value of the experiment's variable."""

    method: str
    value: Any
    settings: Settings


def plan(
    name: str, preset: str, datasets: Iterable[str], methods: Any, seeds: Iterable[int], lengths: Any, **images: Any
) -> list[Entry]:
    """An experiment's runs for each combination of these. ISIC's also need the `images` and `folder` of Settings."""
    if name == "robustness" and methods:  # gains are measured against Vanilla
        methods = dict.fromkeys(["Vanilla", *methods])
    if preset == "paper":  # it revises no trained model, and its CDEP already has the sigmoid
        methods = [each for each in methods if each != CONTROL and (each != SIGMOID or "CDEP" not in methods)]
    return [
        Entry(getattr(method, "name", method), value, replace(settings, **images))
        for dataset, seed, method, length in product(datasets, seeds, methods, lengths)
        for value, settings in _variants(name, base(preset, dataset, method, seed, length)).items()
    ]


def base(preset: str, dataset: str, method: str | Strategy, seed: int, length: int | None) -> Settings:
    """The paper's preset has each method in its authors' form, since the published λ belongs to that.

    The lesson's gives all of the published losses an automatic λ, so that one rule holds for them all.
    """
    if isinstance(method, Strategy):
        return Settings(preset, dataset, method.name, seed, {"fingerprint": fingerprint(method)}, length, own=method)
    options = authors.FORMS["CDEP"] if method == SIGMOID else {}
    method = "CDEP" if method == SIGMOID else method
    if preset == "paper" and dataset != ISIC:  # it gives no λ for ISIC
        options = authors.options(dataset, method)
    elif method in authors.TO_OUR_UNITS:
        options = options | {"balance": STRATEGIES[method].default_balance}
    return Settings(preset, dataset, method, seed, options, length)


def _variants(name: str, run: Settings) -> dict[Any, Settings]:
    """The runs for each value of the variable. A method that the variable cannot change has one run for them all."""
    is_taught = run.method != "Vanilla"
    match name:
        case "robustness":
            return {quality: replace(run, quality=quality) if is_taught else run for quality in QUALITIES}
        case "efficiency":
            return {masks or 10_000: replace(run, masks=masks) if is_taught else run for masks in MASKS[run.preset]}
        case "strength":
            has_one = any(part.has_penalty for part in parts_of(run.strategy()))
            values = [10.0**power for power in POWERS[run.preset]]
            return {each: replace(run, options=run.options | {"strength": each}) if has_one else run for each in values}
        case "switch":
            return {None: replace(run, late=True)}
        case "isic" if run.method == CONTROL:
            return {None: replace(run, method="Vanilla", late=True)}
        case "isic" if run.preset == "lesson" and is_taught:  # the paper gives every mask, from the first step
            return {None: replace(run, masks=STICKERS, late=True)}
    return {None: run}


@one_thread()
def fingerprint(strategy: Strategy) -> str:
    """A strategy's code can read any variable, so it is known by what it does: by the weights after a few steps."""
    task = decoy_mnist()
    task = replace(task, train=task.train[:64], val=task.val[:0])
    model = train(lesson_cnn(task), task, oracle(task), strategy, steps=4, device="cpu").model
    return hashlib.sha256(b"".join(weight.detach().numpy().tobytes() for weight in model.parameters())).hexdigest()[:16]
