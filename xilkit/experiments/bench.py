"""From an experiment's name to its outcome: plan the runs, make those that are missing, and gather them."""

import copy
from collections.abc import Iterable
from typing import Any

from xilkit._util.checks import one_of, whole_number
from xilkit._util.files import PathLike, bundled
from xilkit.experiments.outcome import Outcome
from xilkit.experiments.plans import EXPERIMENTS, METHODS, QUALITIES, SEEDS, plan
from xilkit.experiments.settings import ISIC, lesions
from xilkit.experiments.store import Store
from xilkit.experiments.sweep import sweep
from xilkit.revise import Strategy

BUNDLED = bundled("data") / "results.jsonl"


def bench(
    name: str,
    *,
    preset: str = "lesson",
    datasets: Iterable[str] | None = None,
    methods: Iterable[str | Strategy] | None = None,
    seeds: int | Iterable[int] | None = None,
    length: int | None = None,
    results: PathLike = "xilkit-results",
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    progress: bool = True,
    folder: PathLike | None = None,
    qualities: Iterable[str] | None = None,
) -> Outcome:
    """Run "main", "robustness", "efficiency", "switch", "strength" or "isic". Stored runs are not repeated.

    preset:    "lesson", which a laptop finishes, or "paper", the published protocol on the full data
    methods:   by name, or strategies of your own, such as `["RRR", RRR() + CE()]`
    seeds:     how many of the preset's seeds, or a list of your own
    length:    epochs with "paper", steps with "lesson", in place of 50 epochs or 250 steps ("main": 500, "isic": 100)
    results:   a folder; or `xk.experiments.BUNDLED`, the stored runs behind docs/benchmarks.md
    workers:   local processes of one thread each; by default one for each core, up to 8
    scheduler: the address of a Dask scheduler, to use in their place
    folder:    for "isic", as in `xk.datasets.isic`
    qualities: for "robustness", only these of "correct", "incomplete", "arbitrary" and "empty"
    """
    experiment = EXPERIMENTS[one_of("experiment", name, EXPERIMENTS)]
    own_seeds = SEEDS[one_of("preset", preset, SEEDS)]
    if (folder is not None and name != ISIC) or (qualities is not None and name != "robustness"):
        raise ValueError('A folder goes with the experiment "isic" only, and qualities with "robustness" only.')
    if seeds is None:
        seeds = experiment.seeds if preset == "lesson" else len(own_seeds)
    if isinstance(seeds, int):
        seeds = own_seeds[: whole_number("The number of seeds", seeds, 1, len(own_seeds))]
    seeds = [whole_number("A seed", seed) for seed in dict.fromkeys(seeds)]
    usual_length = experiment.steps if preset == "lesson" else None
    length = usual_length if length is None else whole_number("length", length, 1)
    datasets = _chosen("data set", datasets, experiment.datasets)
    methods = _named_apart(_chosen("method", methods, experiment.methods))
    images = {}
    if name == ISIC:
        task = lesions(str(folder) if folder else None, preset == "paper")
        images = {"images": task.fingerprint, "folder": str(task.folder) if folder else None}

    wanted = _chosen("quality", qualities, QUALITIES)
    entries = plan(name, preset, datasets, methods, seeds, [length], **images)
    entries = [entry for entry in entries if qualities is None or entry.value in wanted]
    if not entries:
        raise ValueError("There is nothing to run: give at least one data set, method and seed.")
    runs = [entry.settings for entry in entries]
    made = sweep(runs, Store(results), experiment.explained, workers, scheduler, device, progress)
    return Outcome.of(name, entries, made)


def _chosen(what: str, given: Any, valid: tuple[str, ...]) -> list[Any]:
    """One or several, each once; by default all that are valid."""
    if isinstance(given, str | Strategy):
        given = [given]
    unique = dict.fromkeys(valid if given is None else given)
    return [each if isinstance(each, Strategy) else one_of(what, each, valid) for each in unique]


def _named_apart(given: list[str | Strategy]) -> list[str | Strategy]:
    """A strategy of the user's needs a row of its own, even if it is an RRR too."""
    methods, taken = [], set(METHODS)
    for method in map(copy.copy, given):
        if isinstance(method, Strategy):
            while method.name in taken:
                method.name += " (yours)"
            taken.add(method.name)
        methods.append(method)
    return methods
