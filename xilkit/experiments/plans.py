"""The experiments of Friedrich et al., each as the runs that it needs for one method, data set and seed."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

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
# The lesson's pixels run to 1, not 255, so its useful λ begin lower than the paper's.
POWERS = {"lesson": (-4, -3, -2, -1, 0, 1, 2, 4, 6), "paper": range(-2, 7)}
STRENGTHS = {preset: [10.0**power for power in powers] for preset, powers in POWERS.items()}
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
    steps: int | None = 250  # None: the preset's own
    datasets: tuple[str, ...] = tuple(DATASETS)
    explained: bool = False  # whether its maps are scored


def base(preset: str, dataset: str, method: str | Strategy, seed: int, length: int | None) -> Settings:
    """The paper's preset has each method in its authors' form, since the published λ belongs to that.

    The lesson's gives all of the published losses an automatic λ, so that one rule holds for them all.
    """
    if isinstance(method, Strategy):
        own = (("fingerprint", fingerprint(method)),)
        return Settings(preset, dataset, method.name, seed, own, length=length, own=method)
    options = authors.FORMS["CDEP"] if method == SIGMOID else {}
    method = "CDEP" if method == SIGMOID else method
    if preset == "paper" and dataset != ISIC:  # it gives no λ for ISIC
        options = authors.options(dataset, method)
    elif method in authors.TO_OUR_UNITS:
        options = options | {"balance": STRATEGIES[method].default_balance}
    return Settings(preset, dataset, method, seed, tuple(options.items()), length=length)


@one_thread()
def fingerprint(strategy: Strategy) -> str:
    """A strategy's code can read any variable, so it is known by what it does: by the weights after a few steps."""
    task = decoy_mnist()
    task = replace(task, train=task.train[:64], val=task.val[:0])
    model = train(lesson_cnn(task), task, oracle(task), strategy, steps=4, device="cpu").model
    return hashlib.sha256(b"".join(weight.detach().numpy().tobytes() for weight in model.parameters())).hexdigest()[:16]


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
        has_one = any(
            part.has_penalty for part in parts_of(run.strategy())
        )  # the others stand in the table as flat lines
        yield strength, replace(run, options=(*run.options, ("strength", strength))) if has_one else run


def _isic(run: Settings) -> Runs:
    """The paper gives every mask from the first step. The lesson revises the plain model, with a few."""
    if run.preset == "paper" or run.method == "Vanilla":
        if run.method != CONTROL:
            yield None, run
    elif run.method == CONTROL:
        yield None, replace(run, method="Vanilla", late=True)
    else:
        yield None, replace(run, masks=STICKERS, late=True)


EXPERIMENTS = {
    "main": Experiment("Accuracy and wr", None, METHODS, _main, seeds=5, steps=None, explained=True),
    "robustness": Experiment("Feedback robustness", "quality", (*METHODS[1:], SIGMOID), _robustness),
    "efficiency": Experiment("Interaction efficiency", "masks", METHODS[1:], _efficiency),
    "switch": Experiment("Switching feedback on late", None, METHODS[1:], _switch),
    "strength": Experiment("The λ sweep", "strength", METHODS[1:], _strength),
    "isic": Experiment(
        "Skin lesions", None, ("Vanilla", CONTROL, *METHODS[2:]), _isic, steps=None, datasets=(ISIC,), explained=True
    ),
}
